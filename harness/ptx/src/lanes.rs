//! The 32 lanes of a warp. Everything here is a fixed-length loop that the compiler turns into vector code.

use std::hint::{black_box, select_unpredictable};
use std::ops::{Index, IndexMut};

use crate::simd;

pub const WARP: usize = 32;

/// A bit for each lane.
pub type Mask = u32;
pub const ALL: Mask = u32::MAX;

/// A 32-bit word for each lane.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(align(64))]
pub struct Lanes(pub [u32; WARP]);

impl Lanes {
    #[inline(always)]
    pub fn splat(word: u32) -> Self {
        Self([word; WARP])
    }

    #[inline(always)]
    pub fn from_fn(word: impl Fn(usize) -> u32) -> Self {
        let mut lanes = Self::splat(0);
        for lane in 0..WARP {
            lanes[lane] = word(lane);
        }
        lanes
    }

    /// `when_set` in the lanes of `mask`, and `otherwise` in the rest.
    #[inline(always)]
    pub fn select(mask: Mask, when_set: &Self, otherwise: &Self) -> Self {
        static BITS: Lanes = {
            let (mut bits, mut lane) = ([0; WARP], 0);
            while lane < WARP {
                bits[lane] = 1 << lane;
                lane += 1;
            }
            Lanes(bits)
        };
        // If LLVM sees the constants, it turns the last bit into a sign test and fails to vectorise.
        let bits = black_box(&BITS);
        Self::from_fn(
            #[inline(always)]
            |lane| select_unpredictable(mask & bits[lane] != 0, when_set[lane], otherwise[lane]),
        )
    }

    /// Each lane takes the word of the lane that `sources` names.
    #[inline(always)]
    pub fn permuted(&self, sources: &Self) -> Self {
        Self(simd::permute(&self.0, &sources.0))
    }

    /// Each lane takes the word of the one above. The last keeps its own.
    #[inline(always)]
    pub fn next(&self) -> Self {
        self.permuted(&Self::from_fn(|lane| (lane + 1).min(WARP - 1) as u32))
    }

    #[inline(always)]
    pub fn equals_next(&self) -> Mask {
        let next = self.next();
        ballot(|lane| self[lane] == next[lane])
    }

    /// Whether every lane holds what `expected` says.
    #[inline(always)]
    pub fn matches(&self, expected: impl Fn(usize) -> u32) -> bool {
        ballot(
            #[inline(always)]
            |lane| self[lane] == expected(lane),
        ) == ALL
    }
}

impl Index<usize> for Lanes {
    type Output = u32;

    #[inline(always)]
    fn index(&self, lane: usize) -> &u32 {
        &self.0[lane % WARP]
    }
}

impl IndexMut<usize> for Lanes {
    #[inline(always)]
    fn index_mut(&mut self, lane: usize) -> &mut u32 {
        &mut self.0[lane % WARP]
    }
}

#[inline(always)]
pub fn has(mask: Mask, lane: usize) -> bool {
    mask & (1 << lane) != 0
}

/// The lanes for which `test` holds.
#[inline(always)]
pub fn ballot(test: impl Fn(usize) -> bool) -> Mask {
    let mut flags = [0; WARP];
    for (lane, flag) in flags.iter_mut().enumerate() {
        *flag = u8::from(test(lane)).wrapping_neg();
    }
    simd::to_bits(flags)
}

/// The lowest lane of a mask that is not empty.
#[inline(always)]
pub fn first(mask: Mask) -> usize {
    mask.trailing_zeros() as usize % WARP
}

/// The lowest and the highest lane of a mask.
#[inline(always)]
pub fn ends(mask: Mask) -> Mask {
    mask & (mask.wrapping_neg() | (1_u32 << 31).wrapping_shr(mask.leading_zeros()))
}

/// The lanes of a mask, from the lowest.
#[inline(always)]
pub fn each(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| first(mask));
        mask &= mask.wrapping_sub(1);
        lane
    })
}
