//! Every tolerance. docs/method.md gives the reasons, and plan.json records the values.

use std::collections::BTreeMap;

pub use evidence::verdict::PRECISION_FACTOR;

/// Float32's unit roundoff, 2⁻²⁴.
pub const EPSILON: f64 = 1.0 / (1 << 24) as f64;

/// The strict band is ε(this + 2 Σ q(1 − q)|z|).
pub const BAND_BASE: f64 = 64.0;

/// Float32 probabilities cannot tell apart logits within this many ε(1 + max − x).
pub const MERGED_LOGITS: f64 = 16.0;

/// Scaling by a temperature, or adding ln(min_p) to the maximum, rounds by this many ε|x|.
pub const ROUNDED_LOGITS: f64 = 4.0;

/// A kept logit may be this many ε|x| from x / T: a GPU's usual division is good to 2 ulp, as is x · (1 / T).
pub const SCALED_LOGITS: f64 = 8.0;

/// A probability may be off by ε(BAND_BASE + this · z) of itself, where z is the size of its exponent.
pub const ROUNDED_EXPONENTS: f64 = 8.0;

/// ln 2⁻¹²⁶, under which a float32 probability is not judged, and a hair for its own rounding.
pub const LN_SMALLEST_PROBABILITY: f64 = -126.0 * std::f64::consts::LN_2 + 1e-3;

/// The few draws of a catalogue row are wrong when they are less likely than exp(−this).
pub const SURPRISE: f64 = 40.0;

/// Two routes may round a draw differently. More than this share of them is another stream.
pub const DRAWS_CHANGED_BY_ROUNDING: f64 = 0.02;

pub fn table() -> BTreeMap<String, f64> {
    let entries = [
        ("epsilon", EPSILON),
        ("band_base", BAND_BASE),
        ("merged_logits", MERGED_LOGITS),
        ("rounded_logits", ROUNDED_LOGITS),
        ("scaled_logits", SCALED_LOGITS),
        ("rounded_exponents", ROUNDED_EXPONENTS),
        ("ln_smallest_probability", LN_SMALLEST_PROBABILITY),
        ("precision_factor", PRECISION_FACTOR),
        ("surprise", SURPRISE),
        ("draws_changed_by_rounding", DRAWS_CHANGED_BY_ROUNDING),
    ];
    entries.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}
