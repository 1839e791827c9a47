//! A block's state.

use super::barrier::Barriers;
use super::run::Run;
use super::warp::Warp;
use crate::check::{Clock, Shadow};
use crate::lanes::{ALL, Mask, WARP};
use crate::launch::Dim3;
use crate::memory::Region;

#[derive(Default)]
pub struct Block {
    pub warps: Vec<Warp>,
    pub common: Common,
}

/// The state common to a block's warps. Shared memory is kept apart, since the whole cluster can access it.
#[derive(Default)]
pub struct Common {
    /// Its place among the blocks of the launch, in the order that they start.
    pub serial: u32,
    pub index: Dim3,
    pub rank: usize,
    /// The warps that have not exited.
    pub alive: Mask,
    pub instructions: u64,
    /// The local memory of all the threads, one after another.
    pub local: Region,
    pub barriers: Barriers,
    pub clock: Clock,
}

#[derive(Default)]
pub struct SharedMemory {
    /// Empty once its block has exited.
    pub region: Region,
    pub shadow: Shadow,
}

impl Block {
    pub fn start(&mut self, serial: u32, shared: &mut SharedMemory, run: &mut Run<'_>) {
        let (program, threads, ranks) = (run.program, run.geometry.threads(), run.geometry.ranks());
        let warps = threads.div_ceil(WARP);
        self.warps.resize_with(warps, Warp::default);
        for (index, warp) in self.warps.iter_mut().enumerate() {
            warp.reset(index, first_bits(threads - index * WARP), &program.frame, &run.uniforms);
        }

        let common = &mut self.common;
        (common.serial, common.rank) = (serial, (serial % ranks) as usize);
        common.index = run.order.block_index(serial, &run.geometry);
        (common.alive, common.instructions, common.barriers) = (first_bits(warps), 0, Barriers::default());
        common.local.reset(threads * program.local_stride(), run.memory.poison());
        shared.region.reset(
            (program.shared.dynamic_start + run.geometry.dynamic_shared) as usize,
            run.memory.poison(),
        );
        if run.options.check {
            let first = serial - serial % ranks;
            common.clock.reset(serial, first..first + ranks, warps, &mut run.detector.history);
        }
        run.counts.blocks += 1;
    }
}

fn first_bits(count: usize) -> Mask {
    !ALL.unbounded_shl(count as u32)
}
