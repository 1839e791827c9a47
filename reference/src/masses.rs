//! The mass of a row on either side of a logit, in one vectorised pass.

use std::f32::consts::{LN_2, LOG2_E};

use crate::row::{count_where, vectorised};
use crate::weights::weight;

/// A bound on the relative error of a float32 sum: 1.3e-7 for a weight, and 2⁻²⁴ for each of two additions.
const SINGLE_ERROR: f64 = 2.5e-7;
/// Deeper tokens are weighed as if they lay this deep. Even 2³² of them are far inside the error of the f64 sums.
const DEEPEST: f32 = 64.0;
/// Adding it leaves the nearest integer in the low bits.
pub const ROUNDER: f32 = 1.5 * (1 << 23) as f32;
const LANES: usize = 8;
const BLOCK: usize = 32 * LANES;

#[derive(Clone, Copy)]
pub enum Precision {
    /// Several times as fast, and enough for most rows.
    Single,
    Double,
}

/// Sums of exp(logit - max).
#[derive(Clone, Copy)]
pub struct Masses {
    pub above: f64,
    pub rest: f64,
    /// The relative error of each, beyond that of f64.
    pub error: f64,
}

impl Masses {
    pub fn around(pool: &[f32], max: f32, pivot: f32, precision: Precision) -> Self {
        match precision {
            Precision::Single if pivot < max => single::<true>(pool, max, pivot),
            Precision::Single => single::<false>(pool, max, pivot),
            Precision::Double => double(pool, max, pivot),
        }
    }

    /// With nothing above, if every finite logit is one of the distinct `levels`.
    pub fn counted(pool: &[f32], max: f32, levels: &[f32]) -> Option<Self> {
        let (mut left, mut rest) = (count_where(pool, |logit| logit >= f32::MIN), 0.0);
        for &level in levels {
            let count = count_where(pool, |logit| logit == level);
            (left, rest) = (left - count, rest + count as f64 * weight(level, max));
        }
        (left == 0).then_some(Self { above: 0.0, rest, error: 0.0 })
    }

    pub fn total(&self) -> f64 {
        self.above + self.rest
    }
}

/// Splits exp(logit) / 2^doublings, where `offset` is `ROUNDER - doublings`, into exp(r) for a small r and a power of
/// two, as exponent bits. The logit is not first taken from the maximum, which would round.
#[inline(always)]
fn reduce(logit: f32, offset: f32) -> (f32, u32) {
    /// ln 2 - LN_2.
    const LN_2_REST: f32 = -1.904_654_3e-9;
    let rounded = logit.mul_add(LOG2_E, offset);
    let doublings = rounded - offset;
    (doublings.mul_add(-LN_2_REST, doublings.mul_add(-LN_2, logit)), rounded.to_bits() << 23)
}

#[inline(always)]
fn expand((r, exponent): (f32, u32)) -> f32 {
    /// exp(r) for |r| ≤ ln(2) / 2, by Chebyshev interpolation, from the highest power down.
    const TERMS: [f32; 7] = [0.001_392_625, 0.008_363_233, 0.041_666_552, 0.166_665_76, 0.5, 1.0, 1.0];
    let near_one = TERMS[1..].iter().fold(TERMS[0], |sum, &term| sum.mul_add(r, term));
    f32::from_bits(near_one.to_bits().wrapping_add(exponent))
}

/// Without `SPLITS`, nothing is above the pivot, and it is not tested for.
fn single<const SPLITS: bool>(pool: &[f32], max: f32, pivot: f32) -> Masses {
    const QUARTER: usize = BLOCK / 4;
    // Logits within `DEEPEST` of a large maximum differ from it exactly. Others are small enough as they are.
    let shift = if max.abs() >= 256.0 { max } else { 0.0 };
    let (lowest, doublings) = (max - shift - DEEPEST, ((max - shift) * LOG2_E).round());
    let (blocks, remainder) = pool.as_chunks::<BLOCK>();
    let mut padded = [f32::NEG_INFINITY; BLOCK];
    padded[..remainder.len()].copy_from_slice(remainder);
    let mut sums = [[0.0; QUARTER]; 2];
    vectorised(
        #[inline(always)]
        || {
            // Short loops, since the CPU overlaps only a few rounds of a long chain of dependent steps.
            let (mut smalls, mut exponents, mut weights) = ([0.0; BLOCK], [0; BLOCK], [0.0; BLOCK]);
            let mut fours = [[0.0; QUARTER]; 2];
            for block in blocks.iter().chain([&padded]) {
                for at in 0..BLOCK {
                    let logit = block[at] - shift;
                    (smalls[at], exponents[at]) =
                        reduce(if logit > lowest { logit } else { lowest }, ROUNDER - doublings);
                }
                for at in 0..BLOCK {
                    weights[at] = expand((smalls[at], exponents[at]));
                }
                // Four weights are added in float32, and from there on in f64.
                for at in 0..QUARTER {
                    let (mut highs, mut lows) = ([0.0; 4], [0.0; 4]);
                    for own in 0..4 {
                        let (logit, weight) = (block[at + own * QUARTER], weights[at + own * QUARTER]);
                        (highs[own], lows[own]) =
                            if SPLITS && logit > pivot { (weight, 0.0) } else { (0.0, weight) };
                    }
                    fours[0][at] = (highs[0] + highs[1]) + (highs[2] + highs[3]);
                    fours[1][at] = (lows[0] + lows[1]) + (lows[2] + lows[3]);
                }
                let used = usize::from(!SPLITS)..;
                for (sum, &four) in
                    sums[used.clone()].as_flattened_mut().iter_mut().zip(fours[used].as_flattened())
                {
                    *sum += f64::from(four);
                }
            }
        },
    );
    let scale = libm::exp(f64::from(doublings) * std::f64::consts::LN_2 - f64::from(max - shift));
    let [above, rest] = sums.map(|lanes| scale * lanes.iter().sum::<f64>());
    Masses { above, rest, error: SINGLE_ERROR }
}

fn double(pool: &[f32], max: f32, pivot: f32) -> Masses {
    let (mut above, mut rest) = ([0.0; LANES], [0.0; LANES]);
    vectorised(
        #[inline(always)]
        || {
            let (mut highs, mut lows) = ([0.0; BLOCK], [0.0; BLOCK]);
            for block in pool.chunks(BLOCK) {
                for ((high, low), &logit) in highs.iter_mut().zip(&mut lows).zip(block) {
                    let own = weight(logit, max);
                    (*high, *low) = if logit > pivot { (own, 0.0) } else { (0.0, own) };
                }
                highs[block.len()..].fill(0.0);
                lows[block.len()..].fill(0.0);
                for (highs, lows) in highs.as_chunks::<LANES>().0.iter().zip(lows.as_chunks::<LANES>().0) {
                    for lane in 0..LANES {
                        above[lane] += highs[lane];
                        rest[lane] += lows[lane];
                    }
                }
            }
        },
    );
    Masses { above: above.iter().sum(), rest: rest.iter().sum(), error: 0.0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is left of the bound for one weight.
    const WEIGHT_BOUND: f64 = SINGLE_ERROR - f32::EPSILON as f64;

    fn worst_error(step: usize) -> f64 {
        let magnitudes = (0..=(256.0 + DEEPEST).to_bits()).step_by(step).map(f32::from_bits);
        let error = |logit: f32| {
            let doublings = (logit * LOG2_E).round() + 3.0;
            let exact = libm::exp(f64::from(logit) - f64::from(doublings) * std::f64::consts::LN_2);
            (f64::from(expand(reduce(logit, ROUNDER - doublings))) / exact - 1.0).abs()
        };
        magnitudes.map(|size| error(size).max(error(-size))).fold(0.0, f64::max)
    }

    #[test]
    fn a_float32_weight_is_within_its_stated_error() {
        assert!(worst_error(1009) < WEIGHT_BOUND);
    }

    #[test]
    #[ignore = "long: scripts/test-long runs it"]
    fn every_float32_weight_is() {
        assert!(worst_error(1) < WEIGHT_BOUND);
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            cases: 3000,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        /// One repeated logit, so that errors add up and do not cancel.
        #[test]
        fn both_masses_are_within_their_stated_error(max in -400.0_f32..400.0, depth in 0.01_f32..60.0) {
            let mut pool = vec![max - depth; 1000];
            pool[0] = max;
            let exact = 999.0 * libm::exp(f64::from(pool[1]) - f64::from(max));
            for precision in [Precision::Single, Precision::Double] {
                let Masses { above, rest, error } = Masses::around(&pool, max, pool[1], precision);
                let is_near = |sum: f64, exact: f64| (sum - exact).abs() < (error + 1e-12) * exact + 1e-24;
                proptest::prop_assert!(is_near(above, 1.0) && is_near(rest, exact));
            }
        }
    }
}
