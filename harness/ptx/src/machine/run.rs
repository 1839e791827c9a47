//! What all the threads of a launch share.

use std::collections::HashMap;
use std::sync::Arc;

use super::geometry::{Geometry, point};
use super::log::Log;
use super::observer::Observer;
use super::order::Order;
use crate::check::{Detector, Shadow, Taint};
use crate::lanes::{Lanes, Mask};
use crate::launch::Options;
use crate::memory::{Memory, Region};
use crate::program::{Program, Transfer};
use crate::report::{Counts, Space, Thread};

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
    /// For each site, the buffer that it last touched, and will most likely touch next.
    pub latest_buffers: Vec<u32>,
    pub detector: &'a mut Detector,
    /// For unwritten values that were stored, the load that they came from.
    pub copied_taint: HashMap<(Space, usize), u32>,
    pub staging: Staging,
    pub log: Log<'a>,
    pub observer: Option<Observer>,
    pub counts: Counts,
    pub approximate: bool,
    pub races_incomplete: bool,
    /// Rises with every store and barrier. While it stands still, a spinning warp can learn nothing new.
    pub progress: u64,
    /// Rises with every store to global memory.
    pub global_progress: u64,
}

#[derive(Clone, Default)]
pub struct BufferUse {
    pub shadow: Shadow,
    pub is_stored_to: bool,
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
    pub fn thread(&self, serial: u32, thread: usize) -> Thread {
        Thread {
            block: self.order.block_index(serial, &self.geometry),
            index: point(thread as u64, self.geometry.block),
        }
    }
}
