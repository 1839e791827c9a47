//! A warp's access to memory, before and after its addresses are resolved.

use crate::lanes::{self, ALL, Lanes, Mask, WARP, ballot};
use crate::program::Value;
use crate::report::Space;

/// A warp's memory access, with the lanes that are still to be served.
#[derive(Clone)]
pub struct Request {
    pub site: u32,
    /// Generic addresses.
    pub low: Lanes,
    pub high: Lanes,
    /// If the instruction says `.global`, the address windows of the other spaces are not mapped.
    pub is_global: bool,
    /// The size of each lane's access.
    pub bytes: usize,
    pub lanes: Mask,
}

impl Request {
    #[inline(always)]
    pub fn address(&self, lane: usize) -> u64 {
        u64::join(self.low[lane], self.high[lane])
    }
}

/// The lanes of a request that fall in one allocation.
pub struct Batch {
    pub space: Space,
    /// The index of the buffer, or the block's rank in its cluster.
    pub index: usize,
    /// The address, in its own space, of offset 0.
    pub base: u64,
    pub lanes: Mask,
    /// Inactive lanes repeat the last active lane's offset, so that every offset is valid.
    pub offsets: Lanes,
    pub shape: Shape,
}

impl Batch {
    /// To be filled in place: a batch is too large to return quickly.
    pub const EMPTY: Self = Self {
        space: Space::Param,
        index: 0,
        base: 0,
        lanes: 0,
        offsets: Lanes([0; WARP]),
        shape: Shape::Scattered,
    };

    /// Each distinct address with its lanes, in order of the lowest lane.
    #[inline(always)]
    pub fn groups(&self) -> impl Iterator<Item = (usize, Mask)> {
        let mut rest = self.lanes;
        std::iter::from_fn(
            #[inline(always)]
            move || {
                let offset = (rest != 0).then(|| self.offsets[lanes::first(rest)])?;
                let group = rest & ballot(|lane| self.offsets[lane] == offset);
                rest &= !group;
                Some((offset as usize, group))
            },
        )
    }

    #[inline(always)]
    pub fn offset(&self, lane: usize) -> usize {
        self.offsets[lane] as usize
    }

    pub fn address(&self, offset: usize) -> u64 {
        self.base.wrapping_add(offset as u64)
    }

    /// How many 32-byte sectors it touches.
    #[inline(always)]
    pub fn sectors(&self, bytes: usize) -> u32 {
        match self.shape {
            Shape::Uniform => return 1,
            Shape::Contiguous => {
                return (self.address(self.offset(0)) as usize % 32 + WARP * bytes).div_ceil(32) as u32;
            }
            Shape::Scattered => {}
        }
        let sectors = Lanes::from_fn(|lane| self.offsets[lane].wrapping_add(self.base as u32) >> 5);
        let next = sectors.next();
        if ballot(|lane| next[lane] < sectors[lane]) == 0 {
            return ballot(|lane| next[lane] != sectors[lane]).count_ones() + 1;
        }
        let (mut rest, mut count) = (self.lanes, 0);
        while rest != 0 {
            let sector = sectors[lanes::first(rest)];
            rest &= ballot(|lane| sectors[lane] != sector);
            count += 1;
        }
        count
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// Every lane has the same address.
    Uniform,
    /// Fully coalesced: all lanes are active, at consecutive addresses.
    Contiguous,
    Scattered,
}

impl Shape {
    #[inline(always)]
    pub fn of(offsets: &Lanes, lanes: Mask, bytes: usize) -> Self {
        let first = offsets[0];
        if offsets.matches(|_| first) {
            Self::Uniform
        } else if lanes == ALL && offsets.matches(|lane| first.wrapping_add(lane as u32 * bytes as u32)) {
            Self::Contiguous
        } else {
            Self::Scattered
        }
    }
}
