//! One case: both samplers are observed, and each row is judged and labelled.

use std::cell::OnceCell;

use anyhow::Result;
use rayon::prelude::*;

use super::observe::{Call, Calls, Observed, observe};
use super::plan::can_call;
use super::{Pair, compare};
use crate::cases::{Case, Recipe};
use crate::checks::tolerance::PRECISION_FACTOR;
use crate::checks::{Rules, Truth, drawn, harm, mask, peers};
use crate::sampler::{Batch, Execution, FaultKind, Function, Output, PADDING, Sampler};
use evidence::verdict::label_rows;
use evidence::{CaseFinding, CaseRun, Check, Failure, PeerRules, RowFinding, RowOutcome};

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

fn functions(sampler: &dyn Sampler, recipe: &Recipe, batch: &Batch) -> Vec<Function> {
    let needs_min_p = batch.params.iter().any(|params| params.min_p > 0.0);
    let is_due = |function: &Function| {
        can_call(sampler.profile().abilities, *function, needs_min_p)
            && (*function == Function::Mask || recipe.draws > 0)
    };
    [Function::Mask, Function::Sample].into_iter().filter(is_due).collect()
}

pub fn case<S: Sampler + Send>(
    mut samplers: Pair<&mut S>,
    case: &Case,
    seed: u64,
    rules: Rules,
) -> Result<CaseFinding> {
    let whole = case.batch(seed)?;
    let due = functions(samplers.candidate, &case.recipe, &whole);
    let mut observe_both = |batch| {
        samplers.as_mut().in_parallel(|sampler| {
            let own: Vec<_> = functions(*sampler, &case.recipe, batch)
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
        let faults = || observed.functions.iter().filter_map(|calls| calls.calls[0].output.as_ref().err());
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
    let due: Vec<_> = functions(sampler, recipe, batch)
        .into_iter()
        .filter(|one| function.is_none_or(|only| only == *one))
        .collect();
    anyhow::ensure!(!due.is_empty(), "the sampler cannot take this example, which needs min-p");
    let observed = observe(sampler, batch, recipe, &due)?;
    let survivors = observed.functions[0].calls[0].output.as_ref().ok().map(|output| match output {
        Output::Masked(masked) => masked.0[row * batch.width()..][..batch.vocab]
            .iter()
            .map(|&logit| logit != f32::NEG_INFINITY)
            .collect(),
        Output::Ids(ids) => {
            let drawn: std::collections::HashSet<_> =
                ids[row * recipe.draws..][..recipe.draws].iter().collect();
            (0..batch.vocab as i64).map(|id| drawn.contains(&id)).collect()
        }
    });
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
    for calls in &observed.functions {
        let Calls { sent, takes_temperature, function, .. } = calls;
        let truth = shared.truths[usize::from(*takes_temperature)]
            .get_or_init(|| Truth::new(sent.row(row), sent.params[row], *takes_temperature, rules));
        for call in &calls.calls {
            for slot in (0..call.rows.len()).filter(|&slot| call.rows[slot] == row) {
                for mut failure in judge_slot(calls, call, slot, truth.as_ref(), shared, &mut judgement) {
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
    calls: &Calls,
    call: &Call,
    slot: usize,
    truth: Option<&Truth>,
    shared: &Shared,
    judgement: &mut Judgement,
) -> Vec<Failure> {
    let (batch, row) = (&calls.sent, call.rows[slot]);
    match (&call.output, &calls.calls[0].output) {
        (Err(fault), _) => {
            judgement.peer_rules = PeerRules {
                kept_count: usize::from(calls.function == Function::Mask),
                cosine: 1,
                total_variation: 1,
            };
            if call.variation.is_some() {
                judgement.peer_rules = PeerRules::default();
            }
            vec![fault.into()]
        }
        (Ok(Output::Masked(masked)), Ok(Output::Masked(plain))) => {
            let (output, padding) = masked.0[slot * batch.width()..][..batch.width()].split_at(batch.vocab);
            let written = padding.iter().position(|&value| value != PADDING);
            let overrun = |at| {
                Failure::new(
                    Check::Bounds,
                    "writes to the padding",
                    "untouched padding",
                    format!("element {} is {:?}", batch.vocab + at, padding[at]),
                    1.0,
                )
            };
            let mut failures: Vec<_> = written.map(overrun).into_iter().collect();
            let plain = &plain.0[row * batch.width()..][..batch.vocab];
            match (truth, call.variation) {
                (Some(truth), None) => failures.extend(judge_plain_mask(truth, output, shared, judgement)),
                (Some(truth), Some(variation))
                    if bytemuck::cast_slice::<_, u32>(output) != bytemuck::cast_slice::<_, u32>(plain) =>
                {
                    failures.extend(mask::judge(truth, output).failures);
                    failures.extend(compare::masks(truth, variation, plain, output));
                }
                _ => {}
            }
            failures
        }
        (Ok(Output::Ids(ids)), Ok(Output::Ids(plain))) => {
            let draws = ids.len() / call.rows.len();
            let (ids, plain) = (&ids[slot * draws..][..draws], &plain[row * draws..][..draws]);
            match (truth, call.variation) {
                (None, _) => drawn::range(batch.vocab, ids).into_iter().collect(),
                (Some(_), Some(_)) if ids == plain => Vec::new(),
                (Some(truth), way) => drawn::judge(truth, ids)
                    .into_iter()
                    .chain(way.and_then(|way| compare::draws(truth, way, plain, ids)))
                    .collect(),
            }
        }
        _ => unreachable!("variations only follow a plain call of the same function that answered"),
    }
}

fn judge_plain_mask(
    truth: &Truth,
    output: &[f32],
    shared: &Shared,
    judgement: &mut Judgement,
) -> Vec<Failure> {
    let mask::Judged { kept, miss, failures } = mask::judge(truth, output);
    (judgement.outcome.kept, judgement.outcome.miss) = (Some(kept), miss);
    (judgement.band, judgement.strict_band) = (truth.band, truth.strict_band);
    if let Some(comparator) =
        *shared.comparator.get_or_init(|| peers::comparator_count(truth.row, &truth.given).ok().flatten())
    {
        judgement.peer_rules.add(peers::by_count(kept, comparator));
    }
    if !failures.is_empty() {
        let distance = harm::of_mask(truth.row, &truth.given, &truth.rules.semantics, output);
        judgement.outcome.harm = distance.total_variation;
        judgement.peer_rules.add(peers::by_distance(distance));
    }
    failures
}
