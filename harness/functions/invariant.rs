//! Invariants: a row's answer under a variation, against its answer in the plain call.

use evidence::{Check, Failure, Variation};

pub fn check_of(variation: Variation) -> (Check, &'static str) {
    match variation {
        Variation::RowsReversed | Variation::LastAlone | Variation::InTurn | Variation::Crowded => {
            (Check::Isolation, "depends on the rest of the batch")
        }
        Variation::InSlots => (Check::Isolation, "depends on its slot or on the request that held it before"),
        Variation::PaddingRows => (Check::Isolation, "depends on padding rows"),
        Variation::Stepwise => (Check::Stream, "does not draw by position"),
        Variation::Threads(_) => {
            (Check::ThreadOrder, "depends on thread order or on memory that it never wrote")
        }
        _ => (Check::Repeatable, "answers one call in two ways"),
    }
}

/// How far the two answers lie apart is luck, so no such failure is worse than another.
pub fn failure(variation: Variation, observed: String) -> Failure {
    let (check, symptom) = check_of(variation);
    Failure::new(check, symptom, "the same answer", observed, 1.0)
}
