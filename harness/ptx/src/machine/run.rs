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
    /// For unwritten values that were stored, the load that they came from.
    pub copied_taint: HashMap<(Space, usize), u32>,
    pub staging: Staging,
    pub log: Log<'a>,
    pub observer: Option<Observer>,
    /// For each instruction: whether it is unguarded arithmetic of which there is nothing more to note.
    pub is_routine: Vec<bool>,
    /// Whether the memo may yet keep this launch.
    pub is_memorable: bool,
    pub has_addressed_params: bool,
    pub probes: crate::Readings,
    pub counts: Counts,
    pub approximate: bool,
    pub races_incomplete: bool,
    /// Rises with every store and barrier. While it stands still, a spinning warp can learn nothing new.
    pub progress: u64,
    /// Rises with every store to global memory.
    pub global_progress: u64,
}

/// Where a site last touched global memory, which foretells where it will next.
#[derive(Clone, Copy)]
pub struct Latest {
    pub buffer: u32,
    pub offset: u32,
}

impl Latest {
    pub const NOWHERE: Self = Self { buffer: u32::MAX, offset: 0 };

    /// Returns where it was. A warp walks a row in steps too long for the CPU to foresee, so this fetches ahead.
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

/// Values between registers and memory.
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
