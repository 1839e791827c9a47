//! The 32 lanes of a warp. Everything here is a fixed-length loop that the compiler turns into vector code.

use std::ops::{Index, IndexMut};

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
        Self::from_fn(
            #[inline(always)]
            |lane| std::hint::select_unpredictable(has(mask, lane), when_set[lane], otherwise[lane]),
        )
    }

    /// Whether every lane holds what `expected` says.
    #[inline(always)]
    pub fn matches(&self, expected: impl Fn(usize) -> u32) -> bool {
        let mut difference = 0;
        for lane in 0..WARP {
            difference |= self[lane] ^ expected(lane);
        }
        difference == 0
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
    let mut mask = 0;
    for lane in 0..WARP {
        mask |= u32::from(test(lane)) << lane;
    }
    mask
}

/// The lowest lane of a mask that is not empty.
#[inline(always)]
pub fn first(mask: Mask) -> usize {
    mask.trailing_zeros() as usize % WARP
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
