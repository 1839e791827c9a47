//! One case: both samplers are observed, and each row is judged and labelled.

use std::cell::OnceCell;

use anyhow::Result;
use evidence::verdict::label_rows;
use evidence::{
    CaseFinding, CaseRun, Check, Execution, Failure, FaultKind, Function, PeerRules, Recipe, RowFinding,
    RowOutcome, Rules,
};
use rayon::prelude::*;

use super::observe::{Observation, Observed, OfFunction, observe};
use super::plan::can_call;
use crate::call::Batch;
use crate::cases::Case;
use crate::checks::tolerance::PRECISION_FACTOR;
use crate::checks::{Truth, peers};
use crate::functions;
use crate::pair::Pair;
use crate::sampler::Sampler;

/// One sampler on one row.
#[derive(Default)]
struct Judgement {
    outcome: RowOutcome,
    band: f64,
    strict_band: f64,
    peer_rules: PeerRules,
}

/// What is worked out once for a row, whichever sampler asks first.
#[derive(Default)]
struct Shared<'r> {
    /// For a sampler that leaves the temperature to the harness, and for one that takes it.
    truths: [OnceCell<Option<Truth<'r>>>; 2],
    comparator: OnceCell<Option<usize>>,
}

fn due_functions(sampler: &dyn Sampler, recipe: &Recipe, batch: &Batch) -> Vec<Function> {
    let needs_min_p = batch.params.iter().any(|params| params.min_p > 0.0);
    let is_due = |function: &Function| {
        can_call(sampler.profile().abilities, *function, needs_min_p)
            && (recipe.draws > 0 || !functions::of(*function).takes_draws())
    };
    functions::ALL.into_iter().filter(is_due).collect()
}

pub fn case<S: Sampler + Send>(
    mut samplers: Pair<&mut S>,
    case: &Case,
    seed: u64,
    rules: Rules,
) -> Result<CaseFinding> {
    let whole = case.batch(seed)?;
    let due = due_functions(samplers.candidate, &case.recipe, &whole);
    let mut observe_both = |batch| {
        samplers.as_mut().in_parallel(|sampler| {
            let own: Vec<_> = due_functions(*sampler, &case.recipe, batch)
                .into_iter()
                .filter(|function| due.contains(function))
                .collect();
            Ok((observe(*sampler, batch, &case.recipe, &own)?, sampler.profile().execution == Execution::Cpu))
        })
    };
    let (mut observed, mut rows, defined) =
        (observe_both(&whole)?, (0..whole.rows()).collect::<Vec<_>>(), OnceCell::new());

    // Code on a CPU may refuse a row with no answer by raising. Only a candidate that starts to do so has regressed.
    let raises = |(observed, on_cpu): &(Observed, bool)| {
        let faults = || observed.functions.iter().filter_map(|one| one.observations[0].output.as_ref().err());
        *on_cpu && faults().count() > 0 && faults().all(|fault| fault.kind == FaultKind::Exception)
    };
    let refused = raises(&observed.candidate) && observed.baseline.as_ref().is_none_or(raises) && {
        let healthy: Vec<_> = rows.iter().copied().filter(|&row| whole.is_defined(row)).collect();
        (1..whole.rows()).contains(&healthy.len()) && {
            rows = healthy;
            observed = observe_both(defined.get_or_init(|| whole.select(rows.iter().copied())))?;
            true
        }
    };
    let (batch, observed) = (defined.get().unwrap_or(&whole), observed.map(|(observed, _)| observed));

    let judge = |slot| {
        let shared = Shared::default();
        observed.as_ref().map(|observed| judge_row(observed, slot, rules, &shared))
    };
    let judged: Vec<_> = (0..batch.rows()).into_par_iter().map(judge).collect();
    let mut runs = observed.map(|Observed { trace, outputs_sha256, .. }| CaseRun {
        outputs_sha256,
        trace,
        ..CaseRun::default()
    });
    let mut findings = Vec::new();
    for (slot, row) in judged.into_iter().enumerate() {
        let both_pass =
            row.baseline.iter().chain([&row.candidate]).all(|one| one.outcome.failures.is_empty());
        runs.as_mut().zip(row.as_ref()).map(|(run, judgement)| tally(run, judgement, both_pass));
        if !both_pass {
            findings.push(RowFinding {
                row: rows[slot],
                label: evidence::Label::Passing,
                marginal: false,
                params: batch.params[slot],
                expected_kept: samplegate_reference::cut(
                    batch.row(slot),
                    &batch.params[slot],
                    &rules.semantics,
                )
                .ok()
                .map(|cut| cut.kept()),
                band: row.candidate.band,
                baseline: row.baseline.map(|judgement| judgement.outcome),
                candidate: row.candidate.outcome,
            });
        }
    }
    label_rows(&mut findings, &[]);
    Ok(CaseFinding {
        name: case.name.clone(),
        batch: batch.rows(),
        vocab: batch.vocab,
        inputs_sha256: whole.sha256(),
        baseline: runs.baseline,
        candidate: runs.candidate,
        refused,
        rows: findings,
    })
}

/// One row under one sampler, and which tokens the plain call of `function` kept or drew.
pub fn row(
    sampler: &mut dyn Sampler,
    batch: &Batch,
    row: usize,
    recipe: &Recipe,
    rules: Rules,
    function: Option<Function>,
) -> Result<(RowOutcome, Option<Vec<bool>>)> {
    let due: Vec<_> = due_functions(sampler, recipe, batch)
        .into_iter()
        .filter(|one| function.is_none_or(|only| only == *one))
        .collect();
    anyhow::ensure!(!due.is_empty(), "the sampler cannot take this example, which needs min-p");
    let observed = observe(sampler, batch, recipe, &due)?;
    let plain = observed.functions[0].observations[0].output.as_ref().ok();
    let survivors =
        plain.map(|output| functions::of(due[0]).survivors(batch.vocab, output.row(row, batch.rows())));
    Ok((judge_row(&observed, row, rules, &Shared::default()).outcome, survivors))
}

fn tally(run: &mut CaseRun, judgement: &Judgement, both_pass: bool) {
    let miss = judgement.outcome.miss;
    run.peer_rules.add(judgement.peer_rules);
    if both_pass && miss > 0.0 {
        run.worst_miss = run.worst_miss.max(miss);
        run.band_used = run.band_used.max(miss / judgement.band);
        if miss > PRECISION_FACTOR * judgement.strict_band {
            run.worst_imprecise_miss = run.worst_imprecise_miss.max(miss);
        }
    }
}

fn judge_row<'r>(observed: &'r Observed, row: usize, rules: Rules, shared: &Shared<'r>) -> Judgement {
    let mut judgement = Judgement::default();
    for called in &observed.functions {
        let OfFunction { sent, takes_temperature, function, observations } = called;
        let truth = shared.truths[usize::from(*takes_temperature)]
            .get_or_init(|| Truth::new(sent.row(row), sent.params[row], *takes_temperature, rules));
        for call in observations {
            for slot in (0..call.rows.len()).filter(|&slot| call.rows[slot] == row) {
                for mut failure in judge_slot(called, call, slot, truth.as_ref(), shared, &mut judgement) {
                    failure.function = *function;
                    failure.observed =
                        call.variation.map_or(String::new(), |way| format!("{}, ", way.phrase()))
                            + &failure.observed;
                    let outcome = &mut judgement.outcome;
                    if outcome
                        .failures
                        .iter()
                        .all(|known| (known.function, known.check) != (failure.function, failure.check))
                    {
                        let is_share =
                            matches!(failure.check, Check::Range | Check::Support | Check::Frequency)
                                && outcome.kept.is_none();
                        outcome.harm = outcome.harm.max(if failure.check.is_total() {
                            1.0
                        } else if is_share {
                            failure.excess
                        } else {
                            0.0
                        });
                        outcome.failures.push(failure);
                    }
                }
            }
        }
    }
    judgement
}

fn judge_slot(
    called: &OfFunction,
    call: &Observation,
    slot: usize,
    truth: Option<&Truth>,
    shared: &Shared,
    judgement: &mut Judgement,
) -> Vec<Failure> {
    let (batch, contract) = (&called.sent, functions::of(called.function));
    let answer = match &call.output {
        Ok(output) => output.row(slot, call.rows.len()),
        Err(fault) => {
            judgement.peer_rules = match call.variation {
                None => PeerRules {
                    kept_count: usize::from(!contract.takes_draws()),
                    cosine: 1,
                    total_variation: 1,
                },
                Some(_) => PeerRules::default(),
            };
            return vec![fault.into()];
        }
    };
    if let (Some(variation), Ok(plain)) = (call.variation, &called.observations[0].output) {
        let plain = plain.row(call.rows[slot], batch.rows());
        if answer == plain {
            return Vec::new();
        }
        let mut failures = contract.judge(truth, batch.vocab, answer).failures;
        failures.extend(truth.and_then(|truth| contract.compare(truth, variation, plain, answer)));
        return failures;
    }
    let judged = contract.judge(truth, batch.vocab, answer);
    if let Some((truth, kept)) = truth.zip(judged.kept) {
        (judgement.outcome.kept, judgement.outcome.miss) = (Some(kept), judged.miss);
        (judgement.band, judgement.strict_band) = (truth.band, truth.strict_band);
        let comparator =
            shared.comparator.get_or_init(|| peers::comparator_count(truth.row, &truth.given).ok().flatten());
        judgement
            .peer_rules
            .add(comparator.map(|comparator| peers::by_count(kept, comparator)).unwrap_or_default());
    }
    if let Some(distance) = judged.distance {
        judgement.outcome.harm = distance.total_variation;
        judgement.peer_rules.add(peers::by_distance(distance));
    }
    judged.failures
}
