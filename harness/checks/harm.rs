//! How far a wrong mask moves the distribution. It is reported, and never decides.

use samplegate_reference::{Distribution, Params, Semantics, weights};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Distance {
    pub total_variation: f64,
    pub cosine: f64,
}

const APART: Distance = Distance { total_variation: 1.0, cosine: 0.0 };

/// Between the reference's distribution and the softmax of a masked row.
pub fn of_mask(row: &[f32], params: &Params, semantics: &Semantics, output: &[f32]) -> Distance {
    let Ok(exact) = Distribution::new(row, params, semantics) else { return APART };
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
    between(&exact, &observed)
}

/// `observed` has a probability for each token of the row.
pub fn between(exact: &Distribution, observed: &[f64]) -> Distance {
    let pairs =
        || exact.ids().iter().zip(exact.probabilities()).map(|(&id, &due)| (due, observed[id as usize]));
    let norm = |values: &[f64]| values.iter().map(|value| value * value).sum::<f64>().sqrt();
    let lengths = norm(exact.probabilities()) * norm(observed);
    Distance {
        total_variation: pairs().map(|(due, seen)| (due - seen).max(0.0)).sum::<f64>().min(1.0),
        cosine: if lengths > 0.0 {
            pairs().map(|(due, seen)| due * seen).sum::<f64>() / lengths
        } else {
            0.0
        },
    }
}
