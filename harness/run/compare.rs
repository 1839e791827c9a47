//! Invariants: a row's answer under a variation, against its answer in the plain call.

use crate::cases::Variation;
use crate::checks::Truth;
use crate::checks::tolerance::DRAWS_CHANGED_BY_ROUNDING;
use crate::text::plural;
use evidence::{Check, Failure};

fn check_of(variation: Variation) -> (Check, &'static str) {
    match variation {
        Variation::RowsReversed | Variation::LastAlone | Variation::InTurn | Variation::Crowded => {
            (Check::Isolation, "depends on the rest of the batch")
        }
        Variation::Threads(_) => {
            (Check::ThreadOrder, "depends on thread order or on memory that it never wrote")
        }
        _ => (Check::Repeatable, "answers one call in two ways"),
    }
}

/// How far the two answers lie apart is luck, so no such failure is worse than another.
fn failure(variation: Variation, observed: String) -> Failure {
    let (check, symptom) = check_of(variation);
    Failure::new(check, symptom, "the same answer", observed, 1.0)
}

pub fn masks(truth: &Truth, variation: Variation, plain: &[f32], varied: &[f32]) -> Option<Failure> {
    let is_kept = |logit: f32| logit != f32::NEG_INFINITY;
    let moved: Vec<_> = (0..plain.len()).filter(|&id| is_kept(plain[id]) != is_kept(varied[id])).collect();
    let first = *moved.first()?;
    // Another batch may take another route, whose sums round otherwise. It may not pick others among equal tokens.
    let swaps_equals = moved.iter().all(|&id| truth.row[id] == truth.row[first])
        && 2 * moved.iter().filter(|&&id| is_kept(plain[id])).count() == moved.len();
    (swaps_equals || check_of(variation).0 != Check::Isolation).then(|| {
        failure(variation, format!("{} change sides, such as token {first}", plural(moved.len(), "token")))
    })
}

pub fn draws(truth: &Truth, variation: Variation, plain: &[i64], varied: &[i64]) -> Option<Failure> {
    let changed = plain.iter().zip(varied).filter(|(plain, varied)| plain != varied).count();
    let is_wrong = match check_of(variation).0 {
        Check::Isolation => {
            let beyond_rounding =
                changed > 1 && changed as f64 > DRAWS_CHANGED_BY_ROUNDING * plain.len() as f64;
            truth.rules.semantics.batch_invariant && beyond_rounding && truth.is_sharp()
        }
        _ => changed > 0,
    };
    is_wrong.then(|| {
        let mut failure = failure(variation, format!("{changed} of {} change", plural(plain.len(), "draw")));
        if failure.check == Check::Isolation {
            failure.expected += ", unless the sampler declares `batch_invariant` false";
        }
        failure
    })
}
