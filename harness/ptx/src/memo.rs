//! Memoises recent launches. A launch is deterministic, so the same kernel need not run twice on the same
//! inputs.
//!
//! Sampling usually starts with the masking kernels, and a series of draws repeats them on every call.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::launch::Options;
use crate::machine::Geometry;
use crate::memory::{Memory, Region};
use crate::program::Program;
use crate::report::{HazardKind, Report};

/// A launch that touches a larger buffer is not memoised.
pub const LARGEST_BUFFER: usize = 8 << 20;
/// The cap on the total size of all memoised buffers. Most copies are shared, so real use is far less.
const MOST_BYTES: usize = 128 << 20;
const MOST_LAUNCHES: usize = 64;
/// A warp instruction takes about as long as copying this many bytes.
const BYTES_PER_INSTRUCTION: u64 = 64;

/// The memo's key: every input of a launch except global memory.
pub struct Cause {
    pub program: Arc<Program>,
    pub geometry: Geometry,
    pub options: Options,
    /// The parameters that the kernel reads by name, among its other constants.
    pub uniforms: Vec<u32>,
    /// All the parameters. `None` for a launch that never takes their address.
    pub params: Option<Vec<u32>>,
    pub poison: u32,
}

/// A buffer that a launch touched.
pub struct Touched {
    pub address: u64,
    pub before: Arc<Region>,
    /// If it was stored to.
    pub after: Option<Arc<Region>>,
}

struct Remembered {
    cause: Cause,
    buffers: Vec<Touched>,
    report: Report,
}

#[derive(Default)]
pub struct Memo {
    /// The latest first.
    launches: VecDeque<Remembered>,
    pub hits: u64,
}

impl Memo {
    /// On a hit, replays the launch's stores and returns its report.
    pub fn repeat(&mut self, cause: &Cause, memory: &mut Memory) -> Option<Report> {
        let found = self.launches.iter().position(|old| {
            old.cause.covers(cause)
                && old.buffers.iter().all(|one| memory.starts_with(one.address, &one.before))
        })?;
        let old = self.launches.remove(found)?;
        for Touched { address, after, .. } in &old.buffers {
            after.iter().for_each(|after| memory.restore(*address, after));
        }
        let report = old.report.clone();
        self.launches.push_front(old);
        self.hits += 1;
        Some(report)
    }

    /// Whether a launch that touched this many bytes is worth keeping, and can be.
    ///
    /// A launch with an out-of-bounds access is not kept: it depends on buffer sizes and on buffers that it
    /// did not touch.
    pub fn wants(report: &Report, bytes: usize) -> bool {
        let strayed = |kind| matches!(kind, HazardKind::Stray | HazardKind::Misaligned);
        report.fault.is_none()
            && !report.hazards.iter().any(|hazard| strayed(hazard.kind))
            && report.counts.warp_instructions * BYTES_PER_INSTRUCTION >= bytes as u64
    }

    pub fn keep(&mut self, cause: Cause, buffers: Vec<Touched>, report: Report) {
        self.launches.push_front(Remembered { cause, buffers, report });
        let mut bytes = 0;
        let fitting = self.launches.iter().take(MOST_LAUNCHES).take_while(|launch| {
            let copies = launch.buffers.iter().flat_map(|one| one.after.iter().chain([&one.before]));
            bytes += copies.map(|copy| copy.len).sum::<usize>();
            bytes <= MOST_BYTES
        });
        self.launches.truncate(fitting.count());
    }
}

impl Cause {
    /// Whether a fault-free launch with this key determines the result of one with the key `new`.
    fn covers(&self, new: &Self) -> bool {
        Arc::ptr_eq(&self.program, &new.program)
            && (self.geometry, self.poison) == (new.geometry, new.poison)
            && self.options.budget <= new.options.budget
            && self.options == Options { budget: self.options.budget, ..new.options }
            && self.uniforms == new.uniforms
            && (self.params.is_none() || self.params == new.params)
    }
}
