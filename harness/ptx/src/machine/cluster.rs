//! A cluster: blocks that run together, reach each other's shared memory, and share a barrier.

use super::block::{Block, SharedMemory};
use super::cluster_barrier::ClusterBarrier;
use super::run::Run;
use super::turn::{Pause, Turn};
use super::warp::{Wait, Warp};

use crate::lanes::{self, WARP};
use crate::report::{Fault, FaultKind};

/// The rounds in which some warp spins before the cluster yields to others, even if it is still making
/// progress.
const PATIENCE: u32 = 32;

#[derive(Default)]
pub struct Cluster {
    blocks: Vec<Block>,
    shared: Vec<SharedMemory>,
    barrier: ClusterBarrier,
}

/// Why a cluster stopped running.
#[derive(Clone, Copy, PartialEq)]
pub enum Stop {
    Finished,
    /// It waits for memory to change.
    Spinning,
    Preempted,
}

impl Cluster {
    /// Called before a launch, since the shadow pages have gone back to the pool.
    pub fn forget_shadows(&mut self) {
        self.shared.iter_mut().for_each(|shared| shared.shadow.clear());
    }

    pub fn start(&mut self, nth: u64, run: &mut Run<'_>) {
        let ranks = run.geometry.ranks();
        self.blocks.resize_with(ranks as usize, Block::default);
        self.shared.resize_with(ranks as usize, SharedMemory::default);
        for (rank, (block, shared)) in (0..).zip(self.blocks.iter_mut().zip(&mut self.shared)) {
            block.start(nth as u32 * ranks + rank, shared, run);
        }
        self.barrier = ClusterBarrier::default();
    }

    pub fn run(&mut self, run: &mut Run<'_>) -> Result<Stop, Box<Fault>> {
        let mut spinning_rounds = 0;
        loop {
            let (mut worked, mut spun) = (false, false);
            for rank in run.order.round(self.blocks.len()) {
                for warp in run.order.round(self.blocks[rank].warps.len()) {
                    if self.blocks[rank].warps[warp].can_run() {
                        let pause = self.turn(rank, warp, run)?;
                        (worked, spun) =
                            (worked || pause != Pause::Spinning, spun || pause == Pause::Spinning);
                    }
                }
            }
            worked |= self.barrier.settle(&mut self.blocks, run);
            spinning_rounds += u32::from(spun);
            if self.blocks.iter().all(|block| block.common.alive == 0) {
                return Ok(Stop::Finished);
            } else if !worked && !spun {
                return Err(self.fault(FaultKind::Deadlock, run));
            } else if !worked || spinning_rounds == PATIENCE {
                return Ok(Stop::Spinning);
            } else if run.order.preempts() {
                return Ok(Stop::Preempted);
            }
        }
    }

    fn turn(&mut self, rank: usize, index: usize, run: &mut Run<'_>) -> Result<Pause, Box<Fault>> {
        let (block, pace) = (&mut self.blocks[rank], run.order.pace());
        let (warp, common) = (&mut block.warps[index], &mut block.common);
        let pause = Turn::new(run, warp, common, &mut self.shared, &mut self.barrier).take(pace);
        run.counts.longest_block = run.counts.longest_block.max(common.instructions);
        let pause = pause?;
        if common.instructions > run.options.budget && warp.alive != 0 {
            return Err(fault_in(warp, common.serial, FaultKind::Hang { budget: run.options.budget }, run));
        }
        if warp.alive == 0 {
            common.alive &= !(1 << index);
        }
        if common.alive == 0 {
            self.shared[rank].region.len = 0;
            run.races_incomplete |= run.options.check && common.clock.has_run_out();
        }
        block.settle_barriers(index, run);
        Ok(pause)
    }

    fn warps(&self) -> impl Iterator<Item = (u32, &Warp)> {
        self.blocks.iter().flat_map(|block| block.warps.iter().map(|warp| (block.common.serial, warp)))
    }

    pub fn is_stuck(&self, progress: u64) -> bool {
        self.warps().all(|(_, warp)| warp.is_stuck(progress))
    }

    /// Attributes the fault to a spinning warp, or else to one that waits for its own lanes. The rest are
    /// only blocked by those.
    pub fn fault(&self, kind: FaultKind, run: &Run<'_>) -> Box<Fault> {
        let waits_within =
            |warp: &Warp| warp.waiting.iter().any(|(_, wait)| matches!(wait, Wait::Collective(_)));
        let living = self.warps().filter(|(_, warp)| warp.alive != 0);
        let culprit = living.min_by_key(|(_, warp)| (!warp.can_run(), !waits_within(warp)));
        let (serial, warp) = culprit.expect("a cluster that has not finished has a living warp");
        fault_in(warp, serial, kind, run)
    }
}

fn fault_in(warp: &Warp, serial: u32, kind: FaultKind, run: &Run<'_>) -> Box<Fault> {
    let group = warp.whereabouts().expect("a living warp has a group");
    run.log.fault(kind, group.pc, run.thread(serial, warp.index * WARP + lanes::first(group.lanes)))
}
