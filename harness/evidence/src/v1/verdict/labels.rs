//! The four labels, from what each sampler got wrong.

use super::luck::BY_CHANCE;
use crate::v1::{Check, Failure, Function, Label, RowFinding, RowOutcome};

/// Whether the candidate's `failure` is a regression. `is_known` says that the baseline fails that check
/// elsewhere, so that it may have passed this one by luck.
pub fn worsened(row: &RowFinding, failure: &Failure, is_known: bool) -> bool {
    let Some(baseline) = &row.baseline else { return false };
    // A wrong mask is what the draws come from, so it covers them too.
    let covering = || {
        baseline
            .failures
            .iter()
            .filter(|old| old.function == failure.function || old.function == Function::Mask)
    };
    let grave = |check: Check| if check < Check::Empty { 2 } else { u8::from(check == Check::Empty) };
    // Writing to the padding leaves an answer to judge, and so excuses nothing else.
    let excuses =
        |old: &Failure| old.check.is_total() && (old.check != Check::Bounds || baseline.kept.is_none());
    if covering().any(|old| excuses(old) && grave(old.check) >= grave(failure.check)) {
        return false;
    }
    let has_wrong_mask = |outcome: &RowOutcome| {
        outcome.failures.iter().any(|one| one.function == Function::Mask && !one.check.is_total())
    };
    if matches!(failure.check, Check::Support | Check::Frequency)
        && has_wrong_mask(baseline)
        && has_wrong_mask(&row.candidate)
    {
        return false;
    }
    let same =
        baseline.failures.iter().find(|old| (old.function, old.check) == (failure.function, failure.check));
    let before = match (same, failure.check) {
        (Some(old), _) => old.excess,
        (None, Check::Cut) => baseline.miss,
        (None, check) if is_known && BY_CHANCE.contains(&check) => 0.0,
        (None, _) => return true,
    };
    failure.excess - before > failure.tolerance
}

/// Labels the failing rows of one case. The baseline is known to fail `elsewhere` in other cases.
pub fn label_rows(rows: &mut [RowFinding], elsewhere: &[Check]) {
    let known: Vec<_> = rows
        .iter()
        .flat_map(|row| &row.baseline)
        .flat_map(|old| &old.failures)
        .map(|failure| failure.check)
        .chain(elsewhere.iter().copied())
        .collect();
    for row in rows {
        let failures = &row.candidate.failures;
        let baseline_is_right = row.baseline.as_ref().map(|baseline| baseline.failures.is_empty());
        let regressed = failures.iter().any(|failure| worsened(row, failure, known.contains(&failure.check)));
        let only_cut = failures.iter().all(|failure| failure.check == Check::Cut);
        (row.label, row.marginal) = match baseline_is_right {
            _ if regressed => (Label::Regressed, false),
            Some(false) if failures.is_empty() => (Label::Fixed, false),
            Some(true) if only_cut => (Label::Passing, true),
            _ => (Label::StillFailing, false),
        };
    }
}

#[cfg(test)]
mod tests {
    use samplegate_reference::Params;

    use super::*;

    const BAND: f64 = 1e-3;

    fn outcome(miss: f64, failures: &[(Check, f64)]) -> RowOutcome {
        let failure = |&(check, excess)| Failure {
            tolerance: if check == Check::Cut { BAND } else { 0.0 },
            ..Failure::new(check, "", "", "", excess)
        };
        RowOutcome { kept: Some(1), harm: 0.0, miss, failures: failures.iter().map(failure).collect() }
    }

    fn label(baseline: RowOutcome, candidate: RowOutcome) -> (Label, bool) {
        let (baseline, params) = (Some(baseline), Params::OFF);
        let mut rows = [RowFinding {
            row: 0,
            label: Label::Passing,
            marginal: false,
            params,
            expected_kept: None,
            band: BAND,
            baseline,
            candidate,
        }];
        label_rows(&mut rows, &[]);
        (rows[0].label, rows[0].marginal)
    }

    #[test]
    fn crossing_the_edge_of_the_band_is_marginal_and_a_leap_is_not() {
        let cut = |miss| outcome(miss, &[(Check::Cut, miss)]);
        assert_eq!(label(outcome(0.9e-3, &[]), cut(1.1e-3)), (Label::Passing, true));
        assert_eq!(label(outcome(0.0, &[]), cut(1.1e-3)).0, Label::Regressed);
        assert_eq!(label(cut(0.1), cut(0.1005)).0, Label::StillFailing);
        assert_eq!(label(cut(0.1), cut(0.102)).0, Label::Regressed);
    }

    #[test]
    fn a_lesser_fault_is_no_regression_and_a_new_or_greater_one_is() {
        let fails = |check, excess| outcome(0.0, &[(check, excess)]);
        assert_eq!(label(fails(Check::Empty, 1.0), fails(Check::Count, 9.0)).0, Label::StillFailing);
        assert_eq!(label(fails(Check::Crash, 1.0), fails(Check::Empty, 1.0)).0, Label::StillFailing);
        assert_eq!(label(fails(Check::Empty, 1.0), fails(Check::Crash, 1.0)).0, Label::Regressed);
        assert_eq!(label(fails(Check::Count, 2.0), fails(Check::Count, 3.0)).0, Label::Regressed);
        assert_eq!(label(fails(Check::Count, 2.0), fails(Check::Order, 0.1)).0, Label::Regressed);
        assert_eq!(label(fails(Check::Bounds, 1.0), fails(Check::Order, 0.1)).0, Label::Regressed);
        assert_eq!(label(fails(Check::Count, 2.0), outcome(0.0, &[])).0, Label::Fixed);
    }
}
