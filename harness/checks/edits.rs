//! Whether the logits that a mask keeps have had their penalties and constraints.

use std::borrow::Cow;

use evidence::{Check, Failure};

use super::Truth;
use super::scan::count;
use super::tolerance::{EPSILON, SCALED_LOGITS};
use crate::text::plural;

const MASKED: f32 = f32::NEG_INFINITY;

/// The output with each penalised logit that is right up to rounding made exact, for the rule for masks to judge.
pub fn judge<'o>(truth: &Truth, output: &'o [f32]) -> (Cow<'o, [f32]>, Option<Failure>) {
    if truth.edited.is_none() {
        return (Cow::Borrowed(output), None);
    }
    let (divisor, mut exact, mut wrong) = (divisor(truth, output), output.to_vec(), Vec::new());
    for (id, error) in truth.rounded_logits().filter(|&(id, _)| output[id] != MASKED) {
        let due = truth.row[id] / divisor;
        let allowed = error / f64::from(divisor) + SCALED_LOGITS * EPSILON * f64::from(due.abs());
        if (f64::from(output[id]) - f64::from(due)).abs() <= allowed {
            exact[id] = due;
        } else {
            wrong.push((id, due));
        }
    }
    let misapplied = wrong.first().map(|&(id, due)| {
        Failure::new(
            Check::Values,
            "applies a penalty or a bias wrongly",
            format!("token {id} goes from {:?} to {due:?}", truth.raw[id]),
            format!("it is {:?}, and {} off in all", output[id], plural(wrong.len(), "logit")),
            wrong.len() as f64,
        )
    });
    (Cow::Owned(exact), banned(truth, output).or(misapplied))
}

/// A mask may return its logits over the temperature or as they were. This is whichever fits more of them.
fn divisor(truth: &Truth, output: &[f32]) -> f32 {
    let nearer = |this: f32, other: f32| {
        count(truth.row, output, |due, found| (found - due / this).abs() < (found - due / other).abs())
    };
    let temperature = truth.given.temperature;
    if temperature > 0.0 && nearer(temperature, 1.0) > nearer(1.0, temperature) { temperature } else { 1.0 }
}

fn banned(truth: &Truth, output: &[f32]) -> Option<Failure> {
    let escapes = |&id: &usize| truth.row[id] == MASKED && truth.raw[id] != MASKED && output[id] != MASKED;
    let kept: Vec<_> = (0..output.len()).filter(escapes).collect();
    let id = *kept.first()?;
    Some(Failure::new(
        Check::Values,
        "keeps a banned token",
        format!("token {id} is -inf"),
        format!("it is {:?}, and {} kept in all", output[id], plural(kept.len(), "banned token")),
        kept.len() as f64,
    ))
}
