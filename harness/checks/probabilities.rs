//! Whether probabilities are the softmax of the tokens that they keep. Which tokens those are is the rule for masks.

use evidence::{Check, Failure};

use super::Truth;
use super::tolerance::{BAND_BASE, EPSILON, ROUNDED_EXPONENTS};
use crate::text::plural;

/// Under this, float32 has lost digits on the way to a renormalised probability.
const NEGLIGIBLE: f64 = 1e-30;

pub fn check(truth: &Truth, output: &[f32]) -> Option<Failure> {
    let temperature = if truth.given.temperature == 0.0 { 1.0 } else { truth.given.temperature };
    // NaN counts as kept, so that it is seen.
    let kept: Vec<_> = (0..output.len()).filter(|&id| output[id] != 0.0).collect();
    let value = |id: usize| f64::from(truth.row[id] / temperature);
    let max = kept.iter().map(|&id| value(id)).reduce(f64::max)?;
    let weights: Vec<_> = kept.iter().map(|&id| libm::exp(value(id) - max)).collect();
    let total: f64 = weights.iter().sum();
    // Rounding the exponent moves a probability by ε for each unit of its size. Scaling rounds at the logit's size.
    let offset = if temperature == 1.0 { 0.0 } else { 2.0 * max.abs() };
    let size = |id: usize| (max - value(id)).min(128.0) + offset;
    let of_sum = |(&id, weight): (&usize, &f64)| {
        let serial = if truth.rules.strict { 0.0 } else { 2.0 * (weight / total).min(EPSILON) };
        weight / total * EPSILON * ROUNDED_EXPONENTS * size(id) + serial
    };
    // A penalty's rounding moves its own token, and through the sum all the others.
    let edits = truth.rounded_logits().filter(|&(id, _)| output[id] != 0.0);
    let by_edits = edits.fold(0.0, |most, (_, error)| f64::max(most, 2.0 * error / f64::from(temperature)));
    let shared = EPSILON * BAND_BASE + by_edits + kept.iter().zip(&weights).map(of_sum).sum::<f64>();
    let wrong: Vec<_> = (kept.iter().zip(&weights))
        .map(|(&id, weight)| (id, weight / total, (f64::from(output[id]) - weight / total).abs()))
        .filter(|&(id, due, error)| {
            error.is_nan()
                || error > due * (shared + EPSILON * ROUNDED_EXPONENTS * size(id)).exp_m1() + NEGLIGIBLE
        })
        .collect();
    let &(id, due, _) = wrong.iter().max_by(|a, b| a.2.total_cmp(&b.2))?;
    let failure = Failure::new(
        Check::Values,
        "gives wrong probabilities",
        format!("token {id} has {due:.7e}"),
        format!("it has {:.7e}, and {} off in all", output[id], plural(wrong.len(), "token")),
        wrong.iter().map(|(.., error)| error.min(1.0)).sum::<f64>().min(1.0),
    );
    Some(Failure { tolerance: 2.0 * shared, ..failure })
}

#[cfg(test)]
mod tests {
    use evidence::Rules;
    use samplegate_reference::Params;

    use super::*;
    use crate::cases::rows::Dice;
    use crate::cases::shapes::SHAPES;
    use crate::digest::seeded_rng;

    #[test]
    fn a_float32_softmax_passes_and_one_that_is_a_little_off_does_not() {
        for (seed, (shape, temperature)) in
            SHAPES.iter().flat_map(|shape| [(shape, 1.0), (shape, 0.6)]).enumerate()
        {
            let row = shape.2(&mut Dice::new(seeded_rng(seed as u64, "softmax"), 3000, Default::default()));
            let Some(truth) =
                Truth::new(&row, Params::OFF.with_temperature(temperature), true, Rules::default())
            else {
                continue;
            };
            let scaled: Vec<_> = row.iter().map(|logit| logit / temperature).collect();
            let weights: Vec<_> =
                scaled.iter().map(|logit| ((logit - truth.max) * std::f32::consts::LOG2_E).exp2()).collect();
            let total: f32 = weights.iter().sum();
            let softmax =
                |factor: f32| weights.iter().map(|weight| weight / total * factor).collect::<Vec<_>>();
            assert_eq!(check(&truth, &softmax(1.0)), None, "{}", shape.0);
            assert!(temperature != 1.0 || check(&truth, &softmax(1.002)).is_some(), "{}", shape.0);
            assert!(check(&truth, &softmax(f32::NAN)).is_some(), "{}", shape.0);
        }
    }
}
