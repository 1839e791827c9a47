//! Draws show a small defect only by luck. Two samplers that share one, and draw from different streams, each fail
//! where the other passes, and that is no regression.

use crate::v1::statistics::{binomial, slack};
use crate::v1::{
    CaseFinding, Check, DrawCase, DrawTest, Function, Label, RowOutcome, Status, Subject, TestResult,
};

/// For the cases that claim no equivalence.
const USUAL_MARGIN: f64 = 0.01;
/// Draws outside the support are a matter of luck if their share is under this.
const RARE: f64 = 1e-3;
/// The level at which the two fail on such different numbers of rows that their defects must differ.
const OTHER_ROWS: f64 = 1e-3;

/// The checks that a few draws may fail or pass by luck.
pub const BY_CHANCE: [Check; 3] = [Check::Range, Check::Support, Check::Frequency];

/// Those that the baseline narrowly fails somewhere in the run, and the candidate about as often.
pub fn shared_checks(cases: &[CaseFinding]) -> Vec<Check> {
    let rows = || cases.iter().flat_map(|case| &case.rows);
    let is_shared = |&check: &Check| {
        let narrowly = |outcome: &&RowOutcome| {
            // Draws from a wrong mask, or that are mostly wrong, are no matter of luck.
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

/// A test keeps no label where it could not settle the candidate.
pub fn label_tests(draws: &mut [DrawCase], is_gate: bool) {
    let is_flawed = |test: &&DrawTest| {
        let rejected = test.baseline.as_ref().filter(|old| old.status == Status::Reject);
        rejected.is_some_and(|old| {
            if test.subject == Subject::Support { old.effect < RARE } else { old.p_value.is_some() }
        })
    };
    let known: Vec<_> =
        draws.iter().flat_map(|case| &case.tests).filter(is_flawed).map(|test| test.subject).collect();
    for DrawCase { draws, margin, alpha, tests, .. } in draws {
        let allowed = margin.unwrap_or(USUAL_MARGIN.max(std::f64::consts::SQRT_2 * slack(*draws, *alpha)));
        for test in tests {
            let (new, was_rejected) =
                (&test.candidate, test.baseline.as_ref().is_some_and(|old| old.status == Status::Reject));
            let is_no_worse = |old: &TestResult| {
                new.effect - old.effect <= allowed
                    && (was_rejected
                        || known.contains(&test.subject) && could_be_luck(test, old, *draws, *alpha))
            };
            test.label = match new.status {
                Status::Unsettled => None,
                Status::Pass => Some(if was_rejected { Label::Fixed } else { Label::Passing }),
                Status::Reject if !is_gate || test.baseline.as_ref().is_some_and(is_no_worse) => {
                    Some(Label::StillFailing)
                }
                Status::Reject => Some(Label::Regressed),
            };
        }
    }
}

/// Whether one sampler could give both the baseline's pass and the candidate's rejection, at level `alpha`.
fn could_be_luck(test: &DrawTest, old: &TestResult, draws: usize, alpha: f64) -> bool {
    // About how many standard errors a p-value lies out.
    let distance = |p_value: f64| (-2.0 * libm::log(p_value)).sqrt();
    match old.p_value.zip(test.candidate.p_value) {
        Some((old, new)) => distance(new) - distance(old) <= std::f64::consts::SQRT_2 * distance(alpha),
        // Each stray draw was as likely to be the baseline's.
        None if test.subject == Subject::Support => libm::exp2(-test.candidate.effect * draws as f64) > alpha,
        None => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::v1::DrawRun;

    const ALPHA: f64 = 2e-6;

    /// The last label, of tests that are each a subject and the baseline's and the candidate's p-values.
    fn last_label(tests: &[(Subject, f64, f64)]) -> Label {
        let result = |p_value| TestResult {
            p_value: Some(p_value),
            ..TestResult::new(p_value < ALPHA, 0.002, "".into())
        };
        let test = |&(subject, old, new)| DrawTest {
            name: String::new(),
            subject,
            label: None,
            baseline: Some(result(old)),
            candidate: result(new),
        };
        let mut cases = [DrawCase {
            name: String::new(),
            vocab: 3,
            draws: 600_000,
            margin: Some(0.01),
            alpha: ALPHA,
            baseline: None,
            candidate: DrawRun::default(),
            changed_draws: None,
            tests: tests.iter().map(test).collect(),
        }];
        label_tests(&mut cases, true);
        cases[0].tests.last().unwrap().label.unwrap()
    }

    #[test]
    fn only_a_defect_that_the_baseline_has_shown_excuses_a_near_miss() {
        let (shared, near) = ((Subject::Frequencies, 1e-30, 1e-30), (Subject::Frequencies, 1e-3, 1e-8));
        assert_eq!(last_label(&[near]), Label::Regressed);
        assert_eq!(last_label(&[shared, near]), Label::StillFailing);
        assert_eq!(last_label(&[shared, (Subject::Frequencies, 0.5, 1e-40)]), Label::Regressed);
        assert_eq!(last_label(&[shared, (Subject::Independence, 1e-3, 1e-8)]), Label::Regressed);
    }
}
