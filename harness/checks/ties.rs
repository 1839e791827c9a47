//! Whether a cut inside a run of equal logits follows the declared rule.

use evidence::{Check, Failure};
use samplegate_reference::{Semantics, Ties};

use super::Truth;
use super::mask::Kept;
use crate::text::plural;

pub(super) fn check(truth: &Truth, kept: &Kept) -> Option<Failure> {
    let Semantics { ties_k, ties_p, .. } = truth.rules.semantics;
    let has_no_rule = (ties_k, ties_p) == (Ties::Any, Ties::Any);
    if has_no_rule || kept.best_dropped < kept.lowest || !truth.run_is_real(kept.lowest) {
        return None;
    }
    let run: Vec<_> = truth
        .run(kept.lowest)
        .map(|place| (truth.id(place), kept.output[place] != f32::NEG_INFINITY))
        .collect();
    let taken = run.iter().filter(|(_, is_kept)| *is_kept).count();
    let first_dropped = run.iter().find(|(_, is_kept)| !is_kept)?.0;

    let spans_k = ties_k != Ties::All && truth.at_least(truth.below(kept.lowest)).count > truth.k;
    // How many of the run's lowest ids the kept ones must be among.
    let places = match (ties_k, ties_p) {
        _ if truth.given.top_p == 1.0 || spans_k && kept.count >= truth.k => match ties_k {
            Ties::Any => return None,
            Ties::LowestId => Some(taken),
            Ties::All => None,
        },
        (_, Ties::All) => None,
        (Ties::Any, _) if spans_k => return None,
        (_, Ties::LowestId) => Some(taken),
        (Ties::LowestId, Ties::Any) if spans_k => {
            Some(truth.k.saturating_sub(truth.at_least(truth.above(kept.lowest).next_up()).count).max(taken))
        }
        (_, Ties::Any) => return None,
    };
    let (tied, value) = (plural(run.len(), "token"), kept.lowest);
    let Some(places) = places else {
        let (expected, observed) = (format!("all {tied} at {value:?}"), format!("{taken} of them"));
        return Some(Failure::new(
            Check::Ties,
            "splits a run of equal logits",
            expected,
            observed,
            (run.len() - taken) as f64,
        ));
    };
    let late: Vec<_> = run.iter().skip(places).filter(|(_, is_kept)| *is_kept).collect();
    Some(Failure::new(
        Check::Ties,
        "breaks ties by another rule",
        format!("the lowest ids of the {tied} at {value:?}"),
        format!("token {} is kept and token {first_dropped} is dropped", late.first()?.0),
        late.len() as f64,
    ))
}
