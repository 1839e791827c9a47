//! A defect of the baseline that only the last bit of x / T keeps from showing.

use anyhow::Result;
use evidence::{Features, Function, Recipe, Rules};

use super::judge::{self, Judgement, Shared};
use super::observe::{Observed, observe};
use crate::call::Batch;
use crate::pair::Pair;
use crate::sampler::Sampler;

/// Multiplying by 1 / T is as honest as dividing, and moves a logit by an ulp. So where only the candidate fails a row
/// with a temperature, the baseline gets that row rounded the other way. What it gets wrong there is its outcome.
///
/// `judged` has each row's judgements, and the total variation that rounding explains.
pub fn share_old_defects(
    baseline: &mut dyn Sampler,
    old: &Observed,
    batch: &Batch,
    recipe: &Recipe,
    rules: Rules,
    judged: &mut [(Pair<Judgement>, f64)],
) -> Result<()> {
    let is_suspect = |&slot: &usize| {
        let Pair { baseline, candidate } = &judged[slot].0;
        ![0.0, 1.0].contains(&batch.params[slot].temperature)
            && candidate.outcome.failures.iter().any(|failure| !failure.is_fault)
            && baseline.as_ref().is_some_and(|old| old.outcome.failures.is_empty())
    };
    let suspects: Vec<_> = (0..batch.rows()).filter(is_suspect).collect();
    let due: Vec<_> = old
        .functions
        .iter()
        .filter(|one| one.takes_temperature && one.function != Function::Logprobs)
        .map(|one| one.function)
        .collect();
    if suspects.is_empty() || due.is_empty() {
        return Ok(());
    }
    let mut scaled = batch.clone();
    scaled.reduce_to(Features::NONE, old.functions[0].conventions);
    for &slot in &suspects {
        let reciprocal = 1.0 / std::mem::replace(&mut scaled.params[slot].temperature, 1.0);
        scaled.logits[slot * batch.width()..][..batch.vocab]
            .iter_mut()
            .for_each(|logit| *logit *= reciprocal);
    }
    let again = observe(baseline, &scaled, &Recipe { variations: Vec::new(), ..recipe.clone() }, &due)?;
    // A call that gives no answer is no licence.
    for slot in suspects.into_iter().filter(|_| again.faults().next().is_none()) {
        let shared = Shared::default();
        let mut outcome = judge::row(&again, slot, rules, &shared).outcome;
        let (Pair { baseline, candidate }, rounding) = &mut judged[slot];
        let is_shared =
            |symptom: &String| candidate.outcome.failures.iter().any(|new| new.symptom == *symptom);
        if let Some(old) =
            baseline.as_mut().filter(|_| outcome.failures.iter().any(|one| is_shared(&one.symptom)))
        {
            outcome
                .failures
                .iter_mut()
                .for_each(|one| one.observed.insert_str(0, "with x · (1 / T) for x / T, "));
            (old.outcome, *rounding) = (outcome, shared.rounding());
        }
    }
    Ok(())
}
