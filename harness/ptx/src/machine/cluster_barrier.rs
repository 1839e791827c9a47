//! The barrier of a cluster, at which threads arrive and then wait.

use super::block::Block;
use super::run::Run;
use super::turn::Turn;
use super::warp::{Arrivals, Wait};
use crate::check::{History, View};
use crate::lanes::{ALL, Mask};
use crate::program::{Action, Instruction, Predicate};

#[derive(Default)]
pub struct ClusterBarrier {
    is_in_use: bool,
    /// What the arrivals so far have released, and what those before the last opening did.
    arriving: View,
    opened: View,
}

impl Turn<'_, '_> {
    pub fn cluster_arrive(&mut self, pc: u32, release: bool, active: Mask) {
        self.warp.cluster.arrived |= active;
        self.cluster.is_in_use = true;
        let next = &self.run.program.instructions[pc as usize + 1];
        if release && matches!(next, Instruction { guard: Predicate::TRUE, action: Action::ClusterWait, .. })
        {
            self.warp.cluster.deferred |= active;
        } else if self.run.options.check {
            let (clock, history, warp) =
                (&mut self.block.clock, &mut self.run.detector.history, self.warp.index);
            let view = if release {
                clock.release(warp, active, history)
            } else {
                clock.fenced(warp, active, history)
            };
            self.cluster.arriving = history.join(self.cluster.arriving, view);
        }
    }

    /// Returns the lanes for which the barrier has already opened.
    pub fn cluster_wait(&mut self, pc: u32, active: Mask) -> Mask {
        let going = active & self.warp.cluster.opened;
        self.warp.cluster.opened &= !going;
        self.warp.park(pc, active & !going, Wait::Cluster);
        if self.run.options.check {
            self.block.clock.acquire(
                self.warp.index,
                going,
                self.cluster.opened,
                &mut self.run.detector.history,
            );
        }
        going
    }
}

impl ClusterBarrier {
    /// Opens the barrier if every thread has arrived or exited. Returns whether it did.
    pub fn settle(&mut self, blocks: &mut [Block], run: &mut Run<'_>) -> bool {
        let mut warps = blocks.iter().flat_map(|block| &block.warps);
        if !self.is_in_use || warps.any(|warp| warp.alive & !warp.cluster.arrived != 0) {
            return false;
        }
        run.counts.barriers += 1;
        run.progress += 1;
        let (check, history) = (run.options.check, &mut run.detector.history);
        let mut view = self.arriving;
        for block in blocks.iter_mut().filter(|_| check) {
            view = release_the_rest(block, view, history);
        }
        *self = Self { is_in_use: false, arriving: View::EMPTY, opened: view };
        for block in blocks {
            let is_whole = waits_whole(block);
            if check && is_whole {
                block.common.clock.acquire_all(view, history);
            }
            for warp in &mut block.warps {
                let woken = warp.wake(Wait::Cluster);
                warp.cluster = Arrivals { opened: warp.cluster.arrived & !woken, ..Arrivals::default() };
                if check && !is_whole {
                    block.common.clock.acquire(warp.index, woken, view, history);
                }
            }
        }
        true
    }
}

/// `cluster.sync()` is also a block-wide barrier, so one history fact covers all of a block's warps.
fn waits_whole(block: &Block) -> bool {
    block.warps.iter().all(|warp| warp.alive & !warp.cluster.deferred == 0)
}

/// Adds the lanes that deferred their release, and those that have exited.
fn release_the_rest(block: &mut Block, mut view: View, history: &mut History) -> View {
    let is_whole = waits_whole(block);
    let clock = &mut block.common.clock;
    if is_whole {
        clock.sync_block(history);
        let released = clock.release(0, ALL, history);
        return history.join(view, released);
    }
    for warp in &block.warps {
        let lanes = warp.cluster.deferred | !warp.alive;
        if lanes != 0 {
            let released = clock.release(warp.index, lanes, history);
            view = history.join(view, released);
        }
    }
    view
}
