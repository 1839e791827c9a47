//! How far a wrong answer moves the distribution.

use samplegate_reference::{Distribution, weights};

use super::Truth;
use super::tolerance::{BAND_BASE, EPSILON, ROUNDED_LOGITS, ROUNDED_PIVOT};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Distance {
    pub total_variation: f64,
    /// The same, under the kindest choice among equal logits at the cut.
    pub least: f64,
    pub cosine: f64,
}

const APART: Distance = Distance { total_variation: 1.0, least: 1.0, cosine: 0.0 };

/// Between the reference's distribution and the softmax of a masked row.
pub fn of_mask(truth: &Truth, output: &[f32]) -> Distance {
    let (row, params) = (truth.row, truth.given);
    // A sampler that returns its logits unscaled leaves the temperature to the draw.
    let unscaled =
        row.iter().zip(output).all(|(&input, &output)| output == input || output == f32::NEG_INFINITY);
    let divisor = if unscaled && params.temperature > 0.0 { params.temperature } else { 1.0 };
    let logits: Vec<f32> = output.iter().map(|logit| logit / divisor).collect();
    let max = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    if !max.is_finite() || logits.iter().any(|logit| logit.is_nan()) {
        return APART;
    }
    let mut observed = vec![0.0; logits.len()];
    let total = weights(&logits, max, &mut observed);
    observed.iter_mut().for_each(|weight| *weight /= total);
    of_probabilities(truth, &observed)
}

pub fn of_probabilities(truth: &Truth, observed: &[f64]) -> Distance {
    let Some(exact) = exact(truth).filter(|_| observed.iter().all(|share| share.is_finite())) else {
        return APART;
    };
    let value = |id: usize| truth.row[id] / truth.divisor;
    let last = exact.ids().iter().map(|&id| value(id as usize)).fold(f32::MAX, f32::min);
    let run = truth.below(last)..=truth.above(last);
    let mut due = vec![0.0; observed.len()];
    exact.ids().iter().zip(exact.probabilities()).for_each(|(&id, &share)| due[id as usize] = share);
    // Sorting the run on both sides matches its kept tokens as well as any choice among them can.
    let in_order = |shares: &[f64]| {
        let (mut equals, others): (Vec<_>, Vec<_>) =
            shares.iter().copied().enumerate().partition(|(id, _)| run.contains(&value(*id)));
        equals.sort_by(|a, b| a.1.total_cmp(&b.1));
        equals.into_iter().chain(others).map(|(_, share)| share)
    };
    let least = in_order(&due).zip(in_order(observed)).map(|(due, seen)| (due - seen).max(0.0)).sum::<f64>();
    Distance { least: least.min(1.0), ..between(&exact, observed) }
}

/// The total variation between two answers that differ only by rounding: in the band, at min-p's edge, and by the
/// last token where more than one cut is legal.
pub fn of_rounding(truth: &Truth) -> f64 {
    let Some(exact) = exact(truth) else { return 0.0 };
    let shares = exact.probabilities().iter().copied();
    // Masses are in units of the best token's.
    let (kept_mass, last_share) = (1.0 / shares.clone().fold(0.0, f64::max), shares.fold(1.0, f64::min));
    let uncertain =
        2.0 * truth.band * truth.normaliser.most + truth.survivors.most.mass - truth.survivors.least.mass;
    let has_one_cut = truth.given.top_p == 1.0 || truth.is_sharp();
    (uncertain / kept_mass + if has_one_cut { 0.0 } else { last_share } + BAND_BASE * EPSILON).min(1.0)
}

/// A wrong top-p cut lies elsewhere than the reference's, and has its own rounding. This is the share of the `kept`
/// best tokens' mass that crosses it when the pivot moves by a few ulps of a logit. Ties with the last are no rounding.
pub fn of_rounded_pivot(truth: &Truth, kept: usize) -> f64 {
    if truth.given.top_p == 1.0 || !(1..=truth.values.len()).contains(&kept) {
        return 0.0;
    }
    let last = *truth.values.to_vec().select_nth_unstable_by(kept - 1, |a, b| b.total_cmp(a)).1;
    let reach = (ROUNDED_LOGITS * EPSILON * f64::from(last.abs())).min(ROUNDED_PIVOT);
    let mass = |counts: &dyn Fn(f64) -> bool| {
        let tokens = truth.values.iter().zip(&truth.weights);
        tokens
            .filter(|&(&value, _)| counts(f64::from(value) - f64::from(last)))
            .map(|(_, weight)| weight)
            .sum::<f64>()
    };
    let [above, below] = [1.0, -1.0].map(|side| mass(&|gap| 0.0 < side * gap && side * gap <= reach));
    if above + below > 0.0 { above.max(below) / mass(&|gap| gap >= 0.0) } else { 0.0 }
}

fn exact(truth: &Truth) -> Option<Distribution> {
    Distribution::new(truth.row, &truth.given, &truth.rules.semantics).ok()
}

/// `observed` has a probability for each token of the row.
pub fn between(exact: &Distribution, observed: &[f64]) -> Distance {
    let pairs =
        || exact.ids().iter().zip(exact.probabilities()).map(|(&id, &due)| (due, observed[id as usize]));
    let norm = |values: &[f64]| values.iter().map(|value| value * value).sum::<f64>().sqrt();
    let lengths = norm(exact.probabilities()) * norm(observed);
    let total_variation = pairs().map(|(due, seen)| (due - seen).max(0.0)).sum::<f64>().min(1.0);
    Distance {
        total_variation,
        least: total_variation,
        cosine: if lengths > 0.0 {
            pairs().map(|(due, seen)| due * seen).sum::<f64>() / lengths
        } else {
            0.0
        },
    }
}

#[cfg(test)]
mod tests {
    use samplegate_reference::Params;

    use super::*;

    #[test]
    fn a_pivots_rounding_moves_only_tokens_that_are_ulps_apart() {
        let moved = |best: f32, step: f32| {
            let row = Vec::from_iter((0..1000).map(|rank| best - step * rank as f32));
            let params = Params { top_p: 0.5, ..Params::OFF };
            of_rounded_pivot(&Truth::new(&row, params, true, Default::default()).unwrap(), 600)
        };
        let ulp = 30.0_f32.next_up() - 30.0;
        assert!((1.0..8.0).contains(&(600.0 * moved(30.0, ulp))));
        assert_eq!([moved(30.0, 0.0), moved(30.0, 16.0 * ulp), moved(1e9, 64.0)], [0.0; 3]);
    }
}
