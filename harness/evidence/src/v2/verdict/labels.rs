//! The four labels of a row, from what each sampler got wrong on it.

use super::chance::{BY_CHANCE, shared_checks};
use crate::v2::{CaseFinding, Check, Failure, Function, Label, RowFinding, RowOutcome};

/// What the baseline is known to get wrong, from the whole run.
#[derive(Default)]
pub struct OldDefects {
    /// The draw checks that the baseline fails narrowly, and so may pass by chance on another row.
    by_chance: Vec<Check>,
    /// The baseline's worst failure of each kind, over the rows where it gave an output.
    worst: Vec<Failure>,
}

impl OldDefects {
    pub fn of(cases: &[CaseFinding]) -> Self {
        let mut defects = Self { by_chance: shared_checks(cases), worst: Vec::new() };
        let outcomes = cases.iter().flat_map(|case| &case.rows).flat_map(|row| &row.baseline);
        for failure in outcomes.flat_map(|old| &old.failures).filter(|failure| !failure.is_fault) {
            match defects.worst.iter_mut().find(|known| is_same_kind(known, failure)) {
                Some(known) => {
                    known.excess = known.excess.max(failure.excess);
                    known.harm = known.harm.into_iter().chain(failure.harm).reduce(f64::max);
                }
                None => defects.worst.push(failure.clone()),
            }
        }
        defects
    }

    /// Whether the baseline shows this defect on another row, at least as badly by excess or by harm.
    fn include(&self, failure: &Failure) -> bool {
        self.worst.iter().filter(|known| is_same_kind(known, failure)).any(|known| {
            failure.excess - known.excess <= failure.tolerance
                || failure.harm.zip(known.harm).is_some_and(|(new, old)| new <= old)
        })
    }
}

fn is_same_kind(old: &Failure, new: &Failure) -> bool {
    (old.function, old.check, &old.symptom) == (new.function, new.check, &new.symptom) && reaches(old, new)
}

/// Whether `old` applies under the variation of `new`. A variation is judged only where its answer differs from the
/// plain call's, so the plain call's failures apply under all. One variation's failures apply under no other.
fn reaches(old: &Failure, new: &Failure) -> bool {
    old.variation.is_none() || old.variation == new.variation
}

/// Whether the outcome has a wrong mask where `failure` was seen.
fn has_wrong_mask(outcome: &RowOutcome, failure: &Failure) -> bool {
    outcome
        .failures
        .iter()
        .any(|one| one.function == Function::Mask && one.harm.is_some() && reaches(one, failure))
}

/// Whether the candidate's `failure` is a regression.
pub fn worsened(row: &RowFinding, failure: &Failure, defects: &OldDefects) -> bool {
    let Some(baseline) = &row.baseline else { return false };
    let before =
        || baseline.failures.iter().filter(|old| old.function == failure.function && reaches(old, failure));
    let same = before()
        .filter(|old| (old.check, old.is_fault) == (failure.check, failure.is_fault))
        .map(|old| old.excess)
        .reduce(f64::max);
    if failure.leaves_no_answer() && same.is_some() {
        return false;
    }
    // Where both masks are wrong, the mask has its own finding. It explains wrong draws up to its total variation.
    if BY_CHANCE.contains(&failure.check)
        && has_wrong_mask(baseline, failure)
        && has_wrong_mask(&row.candidate, failure)
        && failure.excess <= row.candidate.harm + failure.tolerance
        && (failure.check != Check::Range || row.candidate.kept == Some(0))
    {
        return false;
    }
    // The baseline gave no answer to compare with, so any failure regresses unless the baseline shows it on other rows.
    if baseline.not_called.contains(&failure.function) || before().any(Failure::leaves_no_answer) {
        return !defects.include(failure);
    }
    let old_excess = match (same, failure.check) {
        (Some(excess), _) => excess,
        (None, Check::Cut) => baseline.miss,
        (None, check) if defects.by_chance.contains(&check) => 0.0,
        (None, _) => return true,
    };
    let old_harm = before().filter_map(|old| old.harm).reduce(f64::max);
    failure.excess - old_excess > failure.tolerance
        || failure.harm.zip(old_harm).is_some_and(|(new, old)| new - old > row.rounding)
}

/// Labels the failing rows of one case.
pub fn label_rows(rows: &mut [RowFinding], defects: &OldDefects) {
    let old_failures = rows.iter().flat_map(|row| &row.baseline).flat_map(|old| &old.failures);
    let in_case = old_failures.map(|failure| failure.check).filter(|check| BY_CHANCE.contains(check));
    let defects = OldDefects {
        by_chance: in_case.chain(defects.by_chance.iter().copied()).collect(),
        worst: defects.worst.clone(),
    };
    for row in rows {
        let failures = &row.candidate.failures;
        let baseline_is_right =
            row.baseline.as_ref().map(|old| old.failures.is_empty() && old.not_called.is_empty());
        let regressed = failures.iter().any(|failure| worsened(row, failure, &defects));
        let only_cut = failures.iter().all(|failure| failure.check == Check::Cut);
        (row.label, row.marginal) = match baseline_is_right {
            _ if regressed => (Label::Regressed, false),
            Some(false) if failures.is_empty() => (Label::Fixed, false),
            Some(true) if only_cut => (Label::Passing, true),
            _ => (Label::StillFailing, false),
        };
    }
}
