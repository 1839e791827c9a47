//! Labels for statistical checks. A test may lack the power to detect a small defect every time, so two samplers that
//! share one but use different random streams can disagree by chance. That is not a regression.

use crate::v2::statistics::{binomial, slack};
use crate::v2::{
    CaseFinding, Check, DrawCase, DrawTest, Function, Label, RowOutcome, Status, Subject, TestResult,
};

/// The margin in total variation for cases that declare no equivalence margin of their own.
const USUAL_MARGIN: f64 = 0.01;
/// If a smaller share of draws than this falls outside the support, a run may miss the defect by chance.
const RARE: f64 = 1e-3;
/// The significance level of the sign test for the candidate failing more rows than the baseline.
const OTHER_ROWS: f64 = 1e-3;

/// The checks whose outcome on a few draws is random.
pub const BY_CHANCE: [Check; 3] = [Check::Range, Check::Support, Check::Frequency];

/// The checks that the baseline narrowly fails somewhere in the run, and the candidate not significantly more often.
pub fn shared_checks(cases: &[CaseFinding]) -> Vec<Check> {
    let rows = || cases.iter().flat_map(|case| &case.rows);
    let is_shared = |&check: &Check| {
        let narrowly = |outcome: &&RowOutcome| {
            // Chance does not explain draws from a wrong mask, or draws that are mostly wrong.
            outcome.failures.iter().all(|one| one.function == Function::Sample)
                && outcome
                    .failures
                    .iter()
                    .any(|one| one.check == check && one.excess <= one.tolerance.min(0.25))
        };
        let old = rows().flat_map(|row| &row.baseline).filter(narrowly).count() as u64;
        let new = rows().map(|row| &row.candidate).filter(narrowly).count() as u64;
        old > 0 && binomial(new, old + new, 0.5) > OTHER_ROWS
    };
    BY_CHANCE.into_iter().filter(is_shared).collect()
}

/// Labels each draw test. A test that lacked the power to decide on the candidate gets no label.
pub fn label_tests(cases: &mut [DrawCase], is_gate: bool) {
    // A defect in the draw excuses none in verification, and the reverse.
    let (verifications, draws) = cases.iter_mut().partition(|case| case.speculation.is_some());
    label_alike(verifications, is_gate);
    label_alike(draws, is_gate);
}

fn label_alike(cases: Vec<&mut DrawCase>, is_gate: bool) {
    let drew = |case: &DrawCase| case.baseline.as_ref().is_some_and(|run| run.fault.is_none());
    let rejection = |test: &DrawTest| {
        let old = test.baseline.clone().filter(|old| old.status == Status::Reject)?;
        Some((test.subject, test.name.clone(), old))
    };
    let rejections: Vec<_> =
        cases.iter().filter(|case| drew(case)).flat_map(|case| &case.tests).filter_map(rejection).collect();
    let has_small_defect = |subject| {
        let is_small = |old: &TestResult| {
            if subject == Subject::Support { old.effect < RARE } else { old.p_value.is_some() }
        };
        rejections.iter().any(|(other, _, old)| *other == subject && is_small(old))
    };
    for case in cases {
        let (baseline_drew, draws, alpha) = (drew(case), case.draws, case.alpha);
        let (old_fault, new_fault) = (case.baseline.as_ref().and_then(|run| run.fault), case.candidate.fault);
        let allowed = case.margin.unwrap_or(USUAL_MARGIN.max(std::f64::consts::SQRT_2 * slack(draws, alpha)));
        let is_of_drafts = case.speculation.is_some();
        for test in &mut case.tests {
            let (new, was_rejected) =
                (&test.candidate, test.baseline.as_ref().is_some_and(|old| old.status == Status::Reject));
            let is_within = |old: &TestResult| new.effect - old.effect <= allowed;
            let is_no_worse = match test.baseline.as_ref().filter(|_| baseline_drew) {
                _ if new_fault.is_some() => new_fault == old_fault,
                Some(old) => {
                    is_within(old)
                        && (was_rejected
                            || has_small_defect(test.subject) && could_be_luck(test, old, draws, alpha))
                }
                // The baseline made no draws here, so only a defect that it shows in another case is excused.
                // A verifier's tests of one subject are of unrelated defects.
                None => rejections.iter().any(|(subject, name, old)| {
                    *subject == test.subject && (!is_of_drafts || *name == test.name) && is_within(old)
                }),
            };
            test.label = match new.status {
                Status::Unsettled => None,
                Status::Pass => Some(if was_rejected { Label::Fixed } else { Label::Passing }),
                Status::Reject if !is_gate || is_no_worse => Some(Label::StillFailing),
                Status::Reject => Some(Label::Regressed),
            };
        }
    }
}

/// Whether one sampler could give both the baseline's pass and the candidate's rejection, at level `alpha`.
fn could_be_luck(test: &DrawTest, old: &TestResult, draws: usize, alpha: f64) -> bool {
    // The approximate z-score of a p-value.
    let distance = |p_value: f64| (-2.0 * libm::log(p_value)).sqrt();
    match old.p_value.zip(test.candidate.p_value) {
        Some((old, new)) => distance(new) - distance(old) <= std::f64::consts::SQRT_2 * distance(alpha),
        // A sign test: under the null hypothesis, each out-of-support draw is equally likely to come from either
        // sampler.
        None if test.subject == Subject::Support => libm::exp2(-test.candidate.effect * draws as f64) > alpha,
        None => true,
    }
}
