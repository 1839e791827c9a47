//! Every tolerance. docs/method.md gives the reasons, and plan.json records the values.

use std::collections::BTreeMap;

pub use evidence::verdict::PRECISION_FACTOR;

/// Float32's unit roundoff, 2⁻²⁴.
pub const EPSILON: f64 = 1.0 / (1 << 24) as f64;

/// The strict tolerance on top-p mass is ε(BAND_BASE + 2 Σ q(1 − q)|z|), for probabilities q and exponents z.
pub const BAND_BASE: f64 = 64.0;

/// Logits within this many ε(1 + max − x) of each other can round to the same float32 probability.
pub const MERGED_LOGITS: f64 = 16.0;

/// The rounding error, in units of ε|x|, of dividing by the temperature or of adding ln(min_p) to the
/// maximum.
pub const ROUNDED_LOGITS: f64 = 4.0;
/// The most that a top-p pivot, rounded to a logit, is taken to move. Past this, the rounding is itself a defect.
pub const ROUNDED_PIVOT: f64 = 1e-4;

/// A kept logit may differ from x / T by this many ε|x|: a GPU's fast division and x · (1 / T) are both
/// accurate to 2 ulp.
pub const SCALED_LOGITS: f64 = 8.0;

/// A probability may have a relative error of ε(BAND_BASE + ROUNDED_EXPONENTS · |z|), where z is its
/// exponent.
pub const ROUNDED_EXPONENTS: f64 = 8.0;

/// A logit after the bias and penalties may be off by this many ε of the size of its terms: six roundings, of which
/// one is a GPU's reciprocal, and that of the reference's own result.
pub const EDITED_LOGITS: f64 = 16.0;

/// A logprob may be off by ε(BAND_BASE + this · (|x| + |max| + ln Σ)), where x is its logit after the temperature:
/// `x − logsumexp` rounds at the size of the logits, and not of its result. The default adds a serial sum's error.
pub const ROUNDED_LOGPROBS: f64 = 8.0;

/// ln 2⁻¹²⁶, plus a margin for rounding. Smaller probabilities are subnormal in float32, and are not judged.
pub const LN_SMALLEST_PROBABILITY: f64 = -126.0 * std::f64::consts::LN_2 + 1e-3;

/// The few draws made from a catalogue row fail when the Chernoff bound on their probability is under
/// exp(−SURPRISE).
pub const SURPRISE: f64 = 40.0;

/// The fraction of draws that rounding may change between two routes. Beyond it, they use different random
/// numbers.
pub const DRAWS_CHANGED_BY_ROUNDING: f64 = 0.02;

/// How far float32 arithmetic may move the probability of a verifier's outcome.
pub const VERIFIED_SHARE: f64 = 1e-5;

pub fn table() -> BTreeMap<String, f64> {
    let entries = [
        ("epsilon", EPSILON),
        ("band_base", BAND_BASE),
        ("merged_logits", MERGED_LOGITS),
        ("rounded_logits", ROUNDED_LOGITS),
        ("scaled_logits", SCALED_LOGITS),
        ("rounded_exponents", ROUNDED_EXPONENTS),
        ("edited_logits", EDITED_LOGITS),
        ("rounded_logprobs", ROUNDED_LOGPROBS),
        ("ln_smallest_probability", LN_SMALLEST_PROBABILITY),
        ("precision_factor", PRECISION_FACTOR),
        ("surprise", SURPRISE),
        ("verified_share", VERIFIED_SHARE),
        ("draws_changed_by_rounding", DRAWS_CHANGED_BY_ROUNDING),
    ];
    entries.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}
