//! What all the threads of a launch share.

use std::collections::HashMap;
use std::sync::Arc;

use super::geometry::{Geometry, point};
use super::log::Log;
use super::observer::Observer;
use super::order::Order;
use crate::check::{Detector, Shadow, Taint};
use crate::lanes::{Lanes, Mask, WARP};
use crate::launch::Options;
use crate::memory::{Memory, Region};
use crate::program::{Program, Transfer};
use crate::report::{AccessKind, Counts, Space, Thread};
use crate::{memo, simd};

pub struct Run<'a> {
    pub program: &'a Program,
    pub geometry: Geometry,
    pub options: Options,
    pub order: Order,
    pub uniforms: Arc<[Lanes]>,
    pub params: Region,
    pub memory: &'a mut Memory,
    /// One for each buffer.
    pub buffers: Vec<BufferUse>,
    /// For each site.
    pub latest: Vec<Latest>,
    pub detector: &'a mut Detector,
    /// For each stored uninitialised value, the load that it came from.
    pub copied_taint: HashMap<(Space, usize), u32>,
    pub staging: Staging,
    pub log: Log<'a>,
    pub observer: Option<Observer>,
    /// For each instruction: whether it is unguarded arithmetic that needs no further observation.
    pub is_routine: Vec<bool>,
    /// Whether this launch can still be memoised.
    pub is_memorable: bool,
    pub has_addressed_params: bool,
    pub probes: crate::Readings,
    pub counts: Counts,
    pub approximate: bool,
    pub races_incomplete: bool,
    /// Incremented by every store and barrier. While it is unchanged, a spinning warp cannot see a new value.
    pub progress: u64,
    /// Incremented by every store to global memory.
    pub global_progress: u64,
}

/// A site's last access to global memory, used to predict its next.
#[derive(Clone, Copy)]
pub struct Latest {
    pub buffer: u32,
    pub offset: u32,
}

impl Latest {
    pub const NOWHERE: Self = Self { buffer: u32::MAX, offset: 0 };

    /// Returns the previous position. It also prefetches, since a warp's stride is too long for the CPU's
    /// prefetcher.
    #[inline(always)]
    pub fn move_to(&mut self, now: Self, words: &[u32]) -> Self {
        let ahead =
            now.offset.wrapping_add(now.offset.wrapping_sub(self.offset).wrapping_mul(2)) as usize / 4;
        for word in [0, WARP / 2, WARP - 1] {
            simd::prefetch(words, ahead + word);
        }
        std::mem::replace(self, now)
    }
}

#[derive(Clone, Default)]
pub struct BufferUse {
    pub shadow: Shadow,
    pub is_touched: bool,
    pub is_stored_to: bool,
    /// For the memo: its contents before the first store.
    pub before: Option<Arc<Region>>,
}

/// The staging area for values that move between registers and memory.
#[derive(Clone, Default)]
pub struct Staging {
    pub pieces: [Lanes; Transfer::MAX_PIECES],
    pub taints: [Taint; Transfer::MAX_PIECES],
}

impl Staging {
    /// The lanes in which each of the first `count` pieces is unwritten.
    pub fn wholly_tainted(&self, count: usize, lanes: Mask) -> Taint {
        self.taints[..count].iter().fold(self.taints[0].within(lanes), |all, piece| all.within(piece.lanes))
    }
}

impl Run<'_> {
    /// Before a site's first access to a buffer.
    #[cold]
    pub fn touch(&mut self, index: usize, site: u32) {
        let (usage, buffer) = (&mut self.buffers[index], &mut self.memory.buffers[index]);
        usage.is_touched = true;
        self.is_memorable &= buffer.region.len <= memo::LARGEST_BUFFER;
        if self.program.sites[site as usize].kind != AccessKind::Read {
            if self.is_memorable && usage.before.is_none() {
                usage.before = Some(buffer.snapshot());
            }
            buffer.twin = None;
        }
    }

    pub fn thread(&self, serial: u32, thread: usize) -> Thread {
        Thread {
            block: self.order.block_index(serial, &self.geometry),
            index: point(thread as u64, self.geometry.block),
        }
    }
}
