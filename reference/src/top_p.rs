//! The top-p cut, from a histogram of mass. Only the bucket that holds the cut is ever put in order.

use crate::row::{Token, each_where, vectorised};
use crate::weights::{WEIGHT_ERROR, weight};

const BUCKETS: usize = 2048;
/// What lies deeper under the maximum than this shares the last bucket.
const DEPTH: f32 = 32.0;
/// Up to this many tokens, the histogram costs more than it saves.
const FEW: usize = 512;

/// The last token to survive, with its index in `pool` as its id. None if f64 cannot settle it.
pub fn last_kept(pool: &[f32], max: f32, min: f32, p: f32) -> Option<Token> {
    let mass = |tokens: &[Token]| {
        vectorised(
            #[inline(always)]
            || tokens.iter().fold(0.0, |sum, token| sum + weight(token.logit(), max)),
        )
    };
    let (mut tokens, mut before, total) = if pool.len() <= FEW {
        let tokens: Vec<Token> =
            pool.iter().zip(0..).map(|(&logit, index)| Token::new(logit, index)).collect();
        let total = mass(&tokens);
        (tokens, 0.0, total)
    } else {
        boundary_bucket(pool, max, min, p)?
    };
    let target = f64::from(p) * total;
    let mut undecided = &mut tokens[..];
    while undecided.len() > 1 {
        let half = undecided.len() / 2;
        undecided.select_nth_unstable(half);
        let (better, worse) = undecided.split_at_mut(half);
        let through = before + mass(better);
        (undecided, before) = if through >= target { (better, before) } else { (worse, through) };
    }
    // No sum has more steps than the pool and the histogram have entries.
    let error = 2.0 * total * (WEIGHT_ERROR + (pool.len() + BUCKETS) as f64 * f64::EPSILON);
    let through = before + mass(undecided);
    let settled = (before == 0.0 || before < target - error) && through > target + error;
    undecided.first().copied().filter(|_| settled)
}

/// The tokens of the bucket in which the mass reaches p, the mass before that bucket, and the total.
fn boundary_bucket(pool: &[f32], max: f32, min: f32, p: f32) -> Option<(Vec<Token>, f64, f64)> {
    const BLOCK: usize = 256;
    let scale = (BUCKETS - 1) as f32 / (max - min).clamp(1e-30, DEPTH);
    // Never rises with the logit, which is all that exactness needs of it.
    let bucket = |logit: f32| {
        let depth = (max - logit) * scale;
        let depth = if depth < (BUCKETS - 1) as f32 { depth } else { (BUCKETS - 1) as f32 };
        (depth + (1 << 23) as f32).to_bits() % BUCKETS as u32
    };
    let mut histogram = [0.0; BUCKETS];
    vectorised(
        #[inline(always)]
        || {
            let (mut weights, mut buckets) = ([0.0; BLOCK], [0; BLOCK]);
            for block in pool.chunks(BLOCK) {
                for (out, &logit) in weights.iter_mut().zip(block) {
                    *out = weight(logit, max);
                }
                for (out, &logit) in buckets.iter_mut().zip(block) {
                    *out = bucket(logit);
                }
                for (&weight, &bucket) in weights[..block.len()].iter().zip(&buckets) {
                    histogram[bucket as usize % BUCKETS] += weight;
                }
            }
        },
    );
    let total: f64 = histogram.iter().sum();
    let mut before = 0.0;
    let boundary = histogram.iter().position(|mass| {
        let reached = before + mass >= f64::from(p) * total;
        before += if reached { 0.0 } else { *mass };
        reached
    })?;
    let mut tokens = Vec::new();
    let keep = |index: usize| tokens.push(Token::new(pool[index], index as u32));
    each_where(pool, |logit| bucket(logit) == boundary as u32, keep);
    Some((tokens, before, total))
}
