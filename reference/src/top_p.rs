//! The top-p cut, from a histogram of mass. Only the bucket that holds the cut is ever put in order.

use crate::row::{Token, each_where, vectorised};
use crate::weights::{WEIGHT_ERROR, weight, weights};

/// The buckets span 64 nats. What lies deeper shares the last, and has too little mass to matter.
const BUCKETS: usize = 4096;
const PER_NAT: f32 = 64.0;
/// A bound on the relative error of a bucket's mass: half a float32 step at 2⁻⁷, and the polynomial's own.
const BUCKET_ERROR: f64 = 6e-10;
/// Up to this many tokens, the histogram costs more than it saves.
const FEW: usize = 512;

/// Some tokens, among which the cut lies.
struct Boundary {
    tokens: Vec<Token>,
    /// The mass of all better tokens.
    before: f64,
    total: f64,
    /// The relative error of those two.
    error: f64,
}

/// The last token to survive, with its index in `pool` as its id. None if f64 cannot settle it.
pub fn last_kept(pool: &[f32], max: f32, p: f32) -> Option<Token> {
    let settle = |boundary| settle(boundary, pool.len(), max, f64::from(p));
    let by_histogram = (pool.len() > FEW).then(|| boundary_bucket(pool, max, f64::from(p))).flatten();
    by_histogram.and_then(settle).or_else(|| {
        let tokens: Vec<Token> =
            pool.iter().zip(0..).map(|(&logit, index)| Token::new(logit, index)).collect();
        settle(Boundary { total: mass(&tokens, max), tokens, before: 0.0, error: 0.0 })
    })
}

fn mass(tokens: &[Token], max: f32) -> f64 {
    const BLOCK: usize = 128;
    let (mut logits, mut out) = ([0.0; BLOCK], [0.0; BLOCK]);
    let of_block = |block: &[Token]| {
        logits.iter_mut().zip(block).for_each(|(logit, token)| *logit = token.logit());
        weights(&logits[..block.len()], max, &mut out[..block.len()])
    };
    tokens.chunks(BLOCK).map(of_block).sum()
}

fn settle(
    Boundary { mut tokens, mut before, total, error }: Boundary,
    pool: usize,
    max: f32,
    p: f64,
) -> Option<Token> {
    let target = p * total;
    // A bucket's error is in both the sum and the total, so most of it cancels.
    let of_buckets = error * ((1.0 - p) * before + p * (total - before));
    // No sum has more steps than the pool and the histogram have entries.
    let error = of_buckets + 2.0 * total * (WEIGHT_ERROR + (pool + BUCKETS) as f64 * f64::EPSILON);

    let mut undecided = &mut tokens[..];
    let first = undecided.first()?.logit();
    if undecided.iter().all(|token| token.logit() == first) {
        // A run of equals is in order already.
        let each = mass(&undecided[..1], max);
        let place = (((target - before) / each) as usize).min(undecided.len() - 1);
        (undecided, before) = (&mut undecided[place..=place], before + place as f64 * each);
    }
    while undecided.len() > 1 {
        let half = undecided.len() / 2;
        undecided.select_nth_unstable(half);
        let (better, worse) = undecided.split_at_mut(half);
        let through = before + mass(better, max);
        (undecided, before) = if through >= target { (better, before) } else { (worse, through) };
    }
    let through = before + mass(undecided, max);
    ((before == 0.0 || before < target - error) && through > target + error).then_some(undecided[0])
}

/// A token's weight is its bucket's, times e^r for its small distance r from the bucket's centre. So tokens need
/// only a short float32 polynomial, and only buckets need an exponential.
fn boundary_bucket(pool: &[f32], max: f32, p: f64) -> Option<Boundary> {
    const BLOCK: usize = 256;
    /// Adding it leaves the nearest integer in the low bits.
    const ROUNDER: f32 = 1.5 * (1 << 23) as f32;
    // Logits within 64 of a large maximum differ from it exactly. Others are small enough as they are.
    let shift = if max.abs() >= 256.0 { max } else { 0.0 };
    let top = (max - shift) * PER_NAT + ROUNDER;
    let bottom = top - ROUNDER - (BUCKETS - 1) as f32;
    // The bucket, which never rises with the logit, and r, which is exact.
    let place = |logit: f32| {
        let steps = (logit - shift) * PER_NAT;
        let steps = if steps > bottom { steps } else { bottom };
        let rounded = steps + ROUNDER;
        (top.to_bits().wrapping_sub(rounded.to_bits()), (steps - (rounded - ROUNDER)) / PER_NAT)
    };
    let mut histogram = [0.0; BUCKETS];
    vectorised(
        #[inline(always)]
        || {
            // Three loops, so that the first runs at the full width of float32.
            let (mut excesses, mut factors, mut buckets) = ([0.0; BLOCK], [0.0; BLOCK], [0; BLOCK]);
            for block in pool.chunks(BLOCK) {
                for ((excess, bucket), &logit) in excesses.iter_mut().zip(&mut buckets).zip(block) {
                    let (own, r) = place(logit);
                    (*excess, *bucket) = (r + r * r * (0.5 + r * (1.0 / 6.0 + r * (1.0 / 24.0))), own as u16);
                }
                for (factor, &excess) in factors.iter_mut().zip(&excesses) {
                    *factor = 1.0 + f64::from(excess);
                }
                factors[block.len()..].fill(0.0);
                for (factors, buckets) in factors.as_chunks::<8>().0.iter().zip(buckets.as_chunks::<8>().0) {
                    for lane in 0..8 {
                        histogram[usize::from(buckets[lane]) % BUCKETS] += factors[lane];
                    }
                }
            }
            for (bucket, mass) in (0_i32..).zip(&mut histogram) {
                *mass *= weight((top - ROUNDER - bucket as f32) / PER_NAT, max - shift);
            }
        },
    );
    let total: f64 = histogram.iter().sum();
    let mut before = 0.0;
    let boundary = histogram.iter().position(|mass| {
        let reached = before + mass >= p * total;
        before += if reached { 0.0 } else { *mass };
        reached
    })?;
    let mut tokens = Vec::new();
    let keep = |index: usize| {
        if place(pool[index]).0 == boundary as u32 {
            tokens.push(Token::new(pool[index], index as u32));
        }
    };
    // A cheap test for the bucket, edges included. The last bucket has no lower edge, and is never reached.
    let centre = (top - ROUNDER - boundary as f32) / PER_NAT;
    each_where(pool, move |logit| (logit - shift - centre).abs() <= 0.5 / PER_NAT, keep);
    Some(Boundary { tokens, before, total, error: BUCKET_ERROR })
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            cases: 3000,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..Default::default()
        })]

        /// One repeated logit, so that errors add up and do not cancel.
        #[test]
        fn the_histogram_is_within_its_stated_error(max in -400.0_f32..400.0, depth in 0.0_f32..8.0) {
            let mut pool = vec![max - depth; 4000];
            pool[0] = max;
            let exact = 1.0 + 3999.0 * libm::exp(f64::from(pool[1]) - f64::from(max));
            let total = boundary_bucket(&pool, max, 0.5).unwrap().total;
            proptest::prop_assert!((total / exact - 1.0).abs() < BUCKET_ERROR);
        }
    }
}
