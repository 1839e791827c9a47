//! Exact comparisons of sums of exponentials, by adaptive precision.

use dashu_float::FBig;

use crate::row::{ordered, unordered};

/// A run of equal logits, with its multiplicity on the left and on the right of a comparison.
#[derive(Clone, Copy)]
pub struct Run {
    pub logit: f32,
    pub left: u32,
    pub right: u32,
}

/// Whether Σ left·exp(logit) ≥ share · Σ right·exp(logit). The logits are finite and strictly descending.
///
/// Exponentials of distinct rationals are linearly independent (Lindemann–Weierstrass), so the sides are equal
/// only if every run cancels on its own. Otherwise they differ, and some precision shows which way.
pub fn reaches(runs: impl IntoIterator<Item = Run>, share: f32) -> bool {
    let factor = |run: &Run| f64::from(-share).mul_add(f64::from(run.right), f64::from(run.left));
    let runs: Vec<Run> = runs.into_iter().filter(|run| factor(run) != 0.0).collect();
    let Some(top) = runs.first().map(|run| run.logit) else { return true };

    let (mut sum, mut lost, mut error) = (0.0_f64, 0.0, f64::MIN_POSITIVE);
    for run in &runs {
        let depth = (f64::from(top) - f64::from(run.logit)).min(700.0);
        let term = factor(run) * libm::exp(-depth);
        let next = sum + term;
        lost += if sum.abs() >= term.abs() { (sum - next) + term } else { (term - next) + sum };
        sum = next;
        error += term.abs() * if depth < 700.0 { (4.0 + depth) * f64::EPSILON } else { 2.0 };
    }
    if (sum + lost).abs() > error {
        return sum + lost > 0.0;
    }
    // 320 bits hold the difference of any two float32 values.
    let mut bits = 320;
    loop {
        match sign_at(&runs, share, bits) {
            Some(positive) => return positive,
            None => bits *= 2,
        }
    }
}

fn sign_at(runs: &[Run], share: f32, bits: usize) -> Option<bool> {
    let big = |value: f64| -> FBig {
        FBig::try_from(value).expect("the value is finite").with_precision(bits).value()
    };
    let top = f64::from(runs[0].logit);
    let mut sum = big(0.0);
    for run in runs.iter().take_while(|run| top - f64::from(run.logit) < bits as f64) {
        let factor = big(run.left.into()) - big(share.into()) * big(run.right.into());
        sum += factor * (big(run.logit.into()) - big(top)).exp();
    }
    // The error bound: at most 2^32 terms, with multiplicities that sum to at most 2^32, each off by a few
    // roundings, plus the terms that were too small to include.
    let error = big(1.0) >> (bits as isize - 72);
    (sum > error || sum < -error).then(|| sum > FBig::<dashu_float::round::mode::Zero>::ZERO)
}

/// The lowest float32 logit that is at least `min_p` times as likely as `max`.
pub fn min_p_floor(max: f32, min_p: f32) -> f32 {
    let survives = |logit: f32| {
        logit >= max
            || reaches([Run { logit: max, left: 0, right: 1 }, Run { logit, left: 1, right: 0 }], min_p)
    };
    let (mut dropped, mut kept) = (ordered(f32::NEG_INFINITY), ordered(max));
    while kept.abs_diff(dropped) > 1 {
        let middle = kept.midpoint(dropped);
        *if survives(unordered(middle)) { &mut kept } else { &mut dropped } = middle;
    }
    unordered(kept)
}
