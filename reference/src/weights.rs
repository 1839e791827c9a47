//! exp(logit - max) in f64, with the same bits on every CPU: each step is an IEEE operation in a fixed order.

use std::f64::consts::{LN_2, LOG2_E};

use crate::row::vectorised;

/// A bound on the relative error of [`weight`], that of its argument included.
pub const WEIGHT_ERROR: f64 = 512.0 * f64::EPSILON;

/// Smaller exponents give a weight of 0.
const LOWEST_EXPONENT: f64 = -708.0;

#[inline(always)]
pub fn weight(logit: f32, max: f32) -> f64 {
    /// Adding this rounds to an integer, and leaves the integer in the low bits.
    const ROUNDER: f64 = 1.5 * (1_u64 << 52) as f64;
    /// ln 2 - LN_2.
    const LN_2_REST: f64 = 2.319_046_813_846_299_6e-17;
    /// 1/n!. The first term left out is under 7e-15.
    const TAYLOR: [f64; 12] = {
        let (mut terms, mut n) = ([1.0; 12], 1);
        while n < terms.len() {
            terms[n] = terms[n - 1] / n as f64;
            n += 1;
        }
        terms
    };
    let exponent = f64::from(logit) - f64::from(max);
    let rounded = exponent.mul_add(LOG2_E, ROUNDER);
    let doublings = rounded - ROUNDER;
    let rest = doublings.mul_add(-LN_2_REST, doublings.mul_add(-LN_2, exponent));
    // Two interleaved polynomials halve the chain of dependent steps.
    let (square, mut even, mut odd) = (rest * rest, TAYLOR[10], TAYLOR[11]);
    for n in [8, 6, 4, 2, 0] {
        (even, odd) = (even.mul_add(square, TAYLOR[n]), odd.mul_add(square, TAYLOR[n + 1]));
    }
    let bits = odd.mul_add(rest, even).to_bits().wrapping_add(rounded.to_bits() << 52);
    if exponent >= LOWEST_EXPONENT { f64::from_bits(bits) } else { 0.0 }
}

/// Writes exp(logit - max) for each logit, and returns the sum. No logit may exceed `max`.
///
/// # Panics
/// If the two slices differ in length.
pub fn weights(logits: &[f32], max: f32, out: &mut [f64]) -> f64 {
    const LANES: usize = 16;
    const BLOCK: usize = 64 * LANES;
    assert_eq!(logits.len(), out.len(), "one weight for each logit");
    vectorised(
        #[inline(always)]
        || {
            let mut sums = [0.0; LANES];
            for (logits, out) in logits.chunks(BLOCK).zip(out.chunks_mut(BLOCK)) {
                for (&logit, out) in logits.iter().zip(out.iter_mut()) {
                    *out = weight(logit, max);
                }
                let (groups, rest) = out.as_chunks::<LANES>();
                for group in groups {
                    for lane in 0..LANES {
                        sums[lane] += group[lane];
                    }
                }
                sums[0] += rest.iter().sum::<f64>();
            }
            sums.iter().sum()
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            cases: 20_000,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..Default::default()
        })]

        #[test]
        fn a_weight_is_well_within_its_stated_error(max in -50.0_f32..50.0, depth in 0.0_f32..700.0, near: bool) {
            let logit = max - if near { depth / 700.0 } else { depth };
            let exact = libm::exp(f64::from(logit) - f64::from(max));
            proptest::prop_assert!((weight(logit, max) / exact - 1.0).abs() < WEIGHT_ERROR / 8.0);
        }
    }

    #[test]
    fn the_ends_are_exact() {
        assert_eq!(
            [3.0, -1e9, f32::MIN, f32::NEG_INFINITY].map(|logit| weight(logit, 3.0)),
            [1.0, 0.0, 0.0, 0.0]
        );
    }
}
