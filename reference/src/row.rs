//! A validated row, and the vectorised scans over it.

use std::borrow::Cow;

use crate::{Error, Params, Semantics};

/// The number of tokens that each entry of [`Row::peaks`] covers.
pub const CHUNK: usize = 256;

/// Runs `work` with the widest vector instructions that this CPU has. Its closure must be inlined.
#[inline(always)]
pub fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    pulp::Arch::new().dispatch(work)
}

/// An integer that sorts as the float does. Integer reductions vectorise where those of floats do not.
#[inline(always)]
pub fn ordered(logit: f32) -> i32 {
    let bits = logit.to_bits() as i32;
    bits ^ ((bits >> 31) & i32::MAX)
}

pub fn unordered(key: i32) -> f32 {
    f32::from_bits(ordered(f32::from_bits(key as u32)) as u32)
}

/// A token that sorts by rank: the higher logit first, then the lower id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Token(i64);

impl Token {
    pub fn new(logit: f32, id: u32) -> Self {
        // Adding zero turns -0 into +0.
        Self(i64::from(!ordered(logit + 0.0)) << 32 | i64::from(id))
    }

    pub fn logit(self) -> f32 {
        unordered(!(self.0 >> 32) as i32)
    }

    pub fn id(self) -> u32 {
        self.0 as u32
    }
}

pub struct Row<'a> {
    /// The logits divided by `divisor`, which is what gets ranked.
    pub logits: Cow<'a, [f32]>,
    pub divisor: f32,
    /// With a temperature of 0 rewritten as `top_k = 1`.
    pub params: Params,
    pub max: f32,
    /// The [`ordered`] maximum of each chunk.
    pub peaks: Vec<i32>,
}

impl<'a> Row<'a> {
    pub fn new(logits: &'a [f32], params: &Params, semantics: &Semantics) -> Result<Self, Error> {
        params.validate()?;
        u32::try_from(logits.len()).map_err(|_| Error::TooLong)?;
        let params = params.without_greedy();
        let (mut peaks, greatest) = extremes(logits);
        let max = peaks.iter().max().map_or(f32::NEG_INFINITY, |&key| unordered(key));
        if !max.is_finite() || f32::from_bits(greatest).is_nan() {
            return Err(why_undefined(logits));
        }
        if !(max / params.temperature).is_finite() {
            return Err(Error::Overflow { logit: max, temperature: params.temperature });
        }
        let divisor = if semantics.order.temperature_last { 1.0 } else { params.temperature };
        let mut logits = Cow::Borrowed(logits);
        if divisor != 1.0 {
            logits = Cow::Owned(logits.iter().map(|logit| logit / divisor).collect());
            peaks.iter_mut().for_each(|peak| *peak = ordered(unordered(*peak) / divisor));
        }
        Ok(Self { logits, divisor, params, max: max / divisor, peaks })
    }
}

/// The peak of each chunk, and the greatest bit pattern, which is a negative NaN if there is one.
fn extremes(logits: &[f32]) -> (Vec<i32>, u32) {
    let mut peaks = vec![0; logits.len().div_ceil(CHUNK)];
    let mut greatest = 0;
    vectorised(
        #[inline(always)]
        || {
            for (chunk, peak) in logits.chunks(CHUNK).zip(&mut peaks) {
                let (mut high, mut low, mut unsigned) = (i32::MIN, i32::MAX, 0);
                for bits in chunk.iter().map(|logit| logit.to_bits()) {
                    (high, low, unsigned) = (high.max(bits as i32), low.min(bits as i32), unsigned.max(bits));
                }
                // As integers, negative floats sort in reverse.
                let best = if high >= 0 { high } else { low };
                (*peak, greatest) = (ordered(f32::from_bits(best as u32)), greatest.max(unsigned));
            }
        },
    );
    (peaks, greatest)
}

fn why_undefined(logits: &[f32]) -> Error {
    match logits.iter().position(|logit| logit.is_nan() || *logit == f32::INFINITY) {
        Some(id) if logits[id].is_nan() => Error::NotANumber { id: id as u32 },
        Some(id) => Error::Infinite { id: id as u32 },
        None => Error::NoFiniteLogit,
    }
}

/// Calls `found` with the index of each logit from `floor` to `ceiling`, in order.
#[inline(always)]
pub fn each_between(logits: &[f32], floor: f32, ceiling: f32, mut found: impl FnMut(usize)) {
    let mut visit = |start: usize, mut hits: u64| {
        while hits != 0 {
            found(start + hits.trailing_zeros() as usize);
            hits &= hits - 1;
        }
    };
    let portable = |group: &[f32]| {
        group
            .iter()
            .enumerate()
            .fold(0, |hits, (lane, &logit)| hits | u64::from((logit >= floor) & (logit <= ceiling)) << lane)
    };
    // The compiler does not find the one instruction that packs a comparison's lanes into bits.
    #[cfg(target_arch = "x86_64")]
    if let Some(simd) = pulp::x86::V3::try_new() {
        let (groups, rest) = logits.as_chunks::<64>();
        simd.vectorize(
            #[inline(always)]
            || {
                let (floor, ceiling) = (simd.splat_f32x8(floor), simd.splat_f32x8(ceiling));
                for (index, group) in groups.iter().enumerate() {
                    let mut hits = 0;
                    for (at, &eight) in group.as_chunks::<8>().0.iter().enumerate() {
                        let eight = pulp::cast(eight);
                        let inside = simd
                            .and_m32x8(simd.cmp_ge_f32x8(eight, floor), simd.cmp_le_f32x8(eight, ceiling));
                        hits |= (simd.avx._mm256_movemask_ps(pulp::cast(inside)) as u64) << (8 * at);
                    }
                    visit(64 * index, hits);
                }
            },
        );
        return visit(logits.len() - rest.len(), portable(rest));
    }
    logits.chunks(64).enumerate().for_each(|(index, group)| visit(64 * index, portable(group)));
}

#[inline(always)]
pub fn count_where(logits: &[f32], test: impl Fn(f32) -> bool) -> usize {
    vectorised(
        #[inline(always)]
        || {
            let mut count = 0_u32;
            for &logit in logits {
                count += u32::from(test(logit));
            }
            count as usize
        },
    )
}

/// The tokens whose logit is from `floor` to `ceiling`, by ascending id.
pub fn tokens_between(logits: &[f32], floor: f32, ceiling: f32) -> Vec<Token> {
    let mut tokens = Vec::with_capacity(logits.len().min(4 * CHUNK));
    each_between(logits, floor, ceiling, |id| tokens.push(Token::new(logits[id], id as u32)));
    tokens
}

/// The index of the logit that passes `test` after `skipped` others have.
#[inline(always)]
pub fn nth_where(logits: &[f32], test: impl Fn(f32) -> bool + Copy, mut skipped: usize) -> Option<usize> {
    const BLOCK: usize = 4 * CHUNK;
    for (index, block) in logits.chunks(BLOCK).enumerate() {
        match skipped.checked_sub(count_where(block, test)) {
            Some(left) => skipped = left,
            None => {
                return (0..block.len())
                    .filter(|&at| test(block[at]))
                    .nth(skipped)
                    .map(|at| index * BLOCK + at);
            }
        }
    }
    None
}

/// The ids whose logit is at least `floor`, ascending.
#[must_use]
pub fn ids_at_least(logits: &[f32], floor: f32) -> Vec<u32> {
    let mut ids = Vec::new();
    each_between(logits, floor, f32::INFINITY, |id| ids.push(id as u32));
    ids
}
