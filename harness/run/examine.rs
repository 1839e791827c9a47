//! One case: both samplers are observed, and each row is judged and labelled.

use anyhow::Result;
use evidence::verdict::{OldDefects, label_rows};
use evidence::{
    CaseFinding, CaseRun, Execution, FaultKind, Function, Hazard, Label, Recipe, RowFinding, RowOutcome,
    Rules,
};
use rayon::prelude::*;

use super::judge::{self, Judgement, Shared};
use super::leg::can_call;
use super::observe::{Observed, observe};
use super::record::Record;
use super::rounding;
use crate::call::Batch;
use crate::cases::Case;
use crate::checks::tolerance::PRECISION_FACTOR;
use crate::functions;
use crate::pair::Pair;
use crate::sampler::Sampler;

pub(super) fn due_functions(sampler: &dyn Sampler, recipe: &Recipe, batch: &Batch) -> Vec<Function> {
    let needs_min_p = batch.params.iter().any(|params| params.min_p > 0.0);
    let abilities = sampler.profile().abilities_on(recipe.options.route.as_deref());
    let is_due = |&function: &Function| {
        can_call(abilities, function, needs_min_p) && functions::of(function).is_due(recipe, abilities)
    };
    functions::ALL.into_iter().filter(is_due).collect()
}

fn observe_both<'b, S: Sampler + Send>(
    samplers: &mut Pair<&mut S>,
    batch: &'b Batch,
    recipe: &Recipe,
) -> Result<Pair<Observed<'b>>> {
    let due = due_functions(samplers.candidate, recipe, batch);
    let observe_one = |sampler: &mut S| {
        let own: Vec<_> =
            due_functions(sampler, recipe, batch).into_iter().filter(|one| due.contains(one)).collect();
        observe(sampler, batch, recipe, &own)
    };
    let mut observed = samplers.as_mut().in_parallel(|sampler| observe_one(sampler))?;
    // A fault of the baseline alone could excuse the candidate or count as fixed, so it must come again.
    if let Some((baseline, first)) = samplers.baseline.as_mut().zip(observed.baseline.as_mut())
        && first.faults().any(|fault| observed.candidate.faults().all(|other| other != fault))
    {
        baseline.restart();
        *first = observe_one(baseline)?;
    }
    Ok(observed)
}

/// Code on a CPU may refuse a row with no answer by raising. Only a candidate that starts to do so has regressed.
fn refuses(sampler: &dyn Sampler, observed: &Observed) -> bool {
    let plain = || observed.faults().filter(|(_, variation, _)| variation.is_none());
    sampler.profile().execution == Execution::Cpu
        && plain().count() > 0
        && plain().all(|(.., kind)| kind == FaultKind::Exception)
}

pub fn case<S: Sampler + Send>(
    samplers: Pair<&mut S>,
    records: Pair<&mut Record>,
    case: &Case,
    seed: u64,
    rules: Rules,
) -> Result<CaseFinding> {
    Ok(case_and_draws(samplers, records, case, seed, rules)?.0)
}

/// The ids that each sampler drew in its plain call, if the candidate drew for every row.
pub type Draws = Option<Pair<Vec<i64>>>;

pub fn case_and_draws<S: Sampler + Send>(
    mut samplers: Pair<&mut S>,
    mut records: Pair<&mut Record>,
    case: &Case,
    seed: u64,
    rules: Rules,
) -> Result<(CaseFinding, Draws)> {
    let (whole, defined) = (case.batch(seed)?, std::cell::OnceCell::new());
    let (mut observed, mut rows) =
        (observe_both(&mut samplers, &whole, &case.recipe)?, (0..whole.rows()).collect::<Vec<_>>());
    if samplers
        .as_ref()
        .zip(observed.as_ref())
        .iter()
        .all(|(sampler, observed)| refuses(&***sampler, observed))
    {
        let healthy: Vec<_> = rows.iter().copied().filter(|&row| whole.is_defined(row)).collect();
        if (1..whole.rows()).contains(&healthy.len()) {
            rows = healthy;
            observed = observe_both(
                &mut samplers,
                defined.get_or_init(|| whole.select(rows.iter().copied())),
                &case.recipe,
            )?;
        }
    }
    let batch = defined.get().unwrap_or(&whole);

    let judge = |slot| {
        let shared = Shared::default();
        let mut row = observed.as_ref().map(|observed| judge::row(observed, slot, rules, &shared));
        let both_fail = row.baseline.is_some() && row.iter().all(|one| !one.outcome.failures.is_empty());
        // The candidate's wrong cut is no worse than the baseline's if they differ by the rounding of a pivot.
        let pivot_rounding = row.baseline.as_ref().map_or(0.0, |old| old.pivot_rounding);
        let cuts = row.candidate.outcome.failures.iter_mut().filter(|one| one.check == evidence::Check::Cut);
        cuts.for_each(|cut| cut.tolerance += pivot_rounding);
        (row, if both_fail { shared.rounding() + pivot_rounding } else { 0.0 })
    };
    let mut judged: Vec<_> = (0..batch.rows()).into_par_iter().map(judge).collect();
    if let Some((baseline, old)) = samplers.baseline.as_mut().zip(observed.baseline.as_ref()) {
        rounding::share_old_defects(&mut **baseline, old, batch, &case.recipe, rules, &mut judged)?;
    }
    let mut runs = observed.as_ref().zip(records.as_mut()).map(|(observed, record)| {
        record.add(&case.name, &observed.trace);
        CaseRun {
            outputs_sha256: observed.outputs_sha256.clone(),
            activity: observed.trace.activity.clone(),
            ..CaseRun::default()
        }
    });
    let called = observed
        .as_ref()
        .map(|observed| observed.functions.iter().map(|one| one.function).collect::<Vec<_>>());
    let not_called: Vec<_> = called
        .candidate
        .into_iter()
        .filter(|one| called.baseline.as_ref().is_some_and(|old| !old.contains(one)))
        .collect();
    let conventions =
        samplers.candidate.profile().abilities_on(case.recipe.options.route.as_deref()).conventions;
    let mut findings = Vec::new();
    for (slot, (row, rounding)) in judged.into_iter().enumerate() {
        let both_pass = row.iter().all(|one| one.outcome.failures.is_empty());
        runs.as_mut().zip(records.as_mut()).zip(row.as_ref()).map(|((run, record), judgement)| {
            tally(run, judgement, both_pass);
            judgement
                .effect
                .iter()
                .for_each(|(hazards, failure)| record.add_effect(hazards, &case.name, rows[slot], failure));
        });
        if !both_pass {
            let edited = batch.edited_row(slot, conventions);
            let exact = samplegate_reference::cut(&edited, &batch.params[slot], &rules.semantics);
            findings.push(RowFinding {
                row: rows[slot],
                label: Label::Passing,
                marginal: false,
                params: batch.params[slot],
                expected_kept: exact.ok().map(|cut| cut.kept()),
                band: row.candidate.band,
                rounding,
                baseline: row
                    .baseline
                    .map(|old| RowOutcome { not_called: not_called.clone(), ..old.outcome }),
                candidate: row.candidate.outcome,
            });
        }
    }
    label_rows(&mut findings, &OldDefects::default());
    let Pair { baseline, candidate } = observed.as_ref().map(Observed::drawn);
    let draws = candidate.filter(|_| defined.get().is_none());
    let finding = CaseFinding {
        name: case.name.clone(),
        batch: batch.rows(),
        vocab: batch.vocab,
        inputs_sha256: whole.sha256(),
        inside_profile: None,
        baseline: runs.baseline,
        candidate: runs.candidate,
        refused: defined.get().is_some(),
        rows: findings,
    };
    Ok((finding, draws.map(|candidate| Pair { baseline: baseline.flatten(), candidate })))
}

/// One row under one sampler.
pub struct ExaminedRow {
    pub outcome: RowOutcome,
    /// Which tokens the plain call kept or drew.
    pub survivors: Option<Vec<bool>>,
    /// Those of the whole batch's calls.
    pub hazards: Vec<Hazard>,
}

/// With a `function`, no other is called.
pub fn row(
    sampler: &mut dyn Sampler,
    batch: &Batch,
    row: usize,
    recipe: &Recipe,
    rules: Rules,
    function: Option<Function>,
) -> Result<ExaminedRow> {
    let due: Vec<_> = due_functions(sampler, recipe, batch)
        .into_iter()
        .filter(|one| function.is_none_or(|only| only == *one))
        .collect();
    anyhow::ensure!(
        !due.is_empty(),
        "the sampler cannot take this example, which needs min-p or another function"
    );
    let observed = observe(sampler, batch, recipe, &due)?;
    let plain = observed.functions[0].observations[0].output.as_ref().ok();
    let survivors =
        plain.map(|output| functions::of(due[0]).survivors(batch.vocab, output.row(row, batch.rows())));
    let outcome = judge::row(&observed, row, rules, &Shared::default()).outcome;
    Ok(ExaminedRow { outcome, survivors, hazards: observed.trace.hazards })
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
