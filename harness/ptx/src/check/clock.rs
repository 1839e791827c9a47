//! The happens-before state of each thread of a block, and how synchronisation updates it.
//!
//! A block has one logical clock, which ticks at each synchronisation. Most synchronisations are block-wide
//! or warp-wide barriers, which only advance a `floor` timestamp. All others are recorded in the [`History`].

use std::ops::Range;

use super::history::{Fact, History, Published, View, Word};
use super::stamp::{Packing, Stamp};
use crate::lanes::{self, Mask, WARP};
use crate::program::{Scope, Semantics};

#[derive(Clone, Copy, Debug, Default)]
struct Knowledge {
    seen: View,
    /// The releases that relaxed reads have observed, which the next fence acquires.
    observed: View,
    /// What later relaxed writes release, as of the last fence at any scope and the last at device scope.
    fenced: View,
    fenced_wide: View,
}

impl Knowledge {
    /// Merges two threads' state at a barrier. As on hardware, the barrier acquires what either observed, and
    /// one thread's write may release what the other fenced.
    fn pool(&mut self, other: &Self, history: &mut History) {
        let seen = history.join(other.seen, other.observed);
        self.seen = history.join(self.seen, seen);
        self.fenced = history.join(self.fenced, other.fenced);
        self.fenced_wide = history.join(self.fenced_wide, other.fenced_wide);
    }
}

#[derive(Default)]
pub struct Clock {
    pub packing: Packing,
    pub serial: u32,
    /// The serial numbers of this block's cluster.
    pub cluster: Range<u32>,
    pub now: u32,
    /// Accesses with an earlier timestamp happen before everything that the block does next.
    pub floor: u32,
    warp_floors: [u32; WARP],
    common: Knowledge,
    /// Each thread's state in addition to `common`. Empty outside the warps in `informed`.
    threads: Vec<Knowledge>,
    informed: Mask,
    /// The warps whose lanes may have different happens-before state.
    uneven: Mask,
}

impl Clock {
    pub fn reset(&mut self, serial: u32, cluster: Range<u32>, warps: usize, history: &mut History) {
        history.start_block();
        self.forget_threads();
        let mut threads = std::mem::take(&mut self.threads);
        threads.resize(warps * WARP, Knowledge::default());
        *self = Self { packing: history.packing, serial, cluster, threads, ..Self::default() };
    }

    fn forget_threads(&mut self) {
        lanes::each(self.informed)
            .for_each(|warp| self.threads[warp * WARP..][..WARP].fill(Knowledge::default()));
        (self.informed, self.uneven) = (0, 0);
    }

    /// Returns a timestamp after every access so far. On overflow it orders later accesses too, which avoids
    /// false positives.
    fn tick(&mut self) -> u32 {
        let after = self.now + 1;
        self.now = after.min(self.packing.last_time());
        after
    }

    pub fn has_run_out(&self) -> bool {
        self.now == self.packing.last_time()
    }

    fn thread(&mut self, warp: usize, lane: usize) -> &mut Knowledge {
        self.informed |= 1 << warp;
        self.uneven |= 1 << warp;
        &mut self.threads[warp * WARP + lane]
    }

    /// Whether the warp may be ordered after accesses that the rest of the block is not.
    pub fn is_informed(&self, warp: usize) -> bool {
        lanes::has(self.informed, warp)
    }

    /// Whether `access` happens before what `thread` does now.
    pub fn is_after(&self, access: Stamp, thread: usize, history: &mut History) -> bool {
        let warp = thread / WARP;
        let floor =
            if access.thread() / WARP == warp { self.warp_floors[warp].max(self.floor) } else { self.floor };
        self.packing.serial(access) == self.serial
            && (access.thread() == thread || self.packing.time(access) < floor)
            || history.knows(self.common.seen, access)
            || history.knows(self.threads[thread].seen, access)
    }

    pub fn sync_block(&mut self, history: &mut History) {
        self.floor = self.tick();
        for warp in lanes::each(self.informed) {
            self.threads[warp * WARP..][..WARP].iter().for_each(|thread| self.common.pool(thread, history));
        }
        self.forget_threads();
    }

    /// `whole` is true if `lanes` are all the warp's live lanes.
    #[inline]
    pub fn sync_warp(&mut self, warp: usize, lanes: Mask, whole: bool, history: &mut History) {
        if !whole {
            let view = self.release(warp, lanes, history);
            return self.acquire(warp, lanes, view, history);
        }
        self.warp_floors[warp] = self.tick();
        if lanes::has(self.uneven, warp) {
            let (threads, mut pooled) = (&mut self.threads[warp * WARP..][..WARP], Knowledge::default());
            threads.iter().for_each(|thread| pooled.pool(thread, history));
            threads.fill(pooled);
            self.uneven &= !(1 << warp);
        }
    }

    /// A release: a view of every access that these lanes made or are ordered after.
    pub fn release(&mut self, warp: usize, lanes: Mask, history: &mut History) -> View {
        let known = self.pooled(warp, lanes, history);
        let (serial, block_time, warp_time) = (self.serial, self.floor, self.warp_floors[warp]);
        let fact = Fact { serial, block_time, warp: warp as u32, warp_time, lanes, lane_time: self.tick() };
        history.release(fact, known.seen)
    }

    /// What a relaxed arrival at a cluster's barrier releases.
    pub fn fenced(&self, warp: usize, lanes: Mask, history: &mut History) -> View {
        self.pooled(warp, lanes, history).fenced
    }

    fn pooled(&self, warp: usize, lanes: Mask, history: &mut History) -> Knowledge {
        let mut pooled = self.common;
        if self.is_informed(warp) {
            lanes::each(lanes).for_each(|lane| pooled.pool(&self.threads[warp * WARP + lane], history));
        }
        pooled
    }

    pub fn acquire(&mut self, warp: usize, lanes: Mask, view: View, history: &mut History) {
        for lane in lanes::each(lanes) {
            let thread = self.thread(warp, lane);
            thread.seen = history.join(thread.seen, view);
        }
    }

    /// Makes every thread of the block acquire `view`.
    pub fn acquire_all(&mut self, view: View, history: &mut History) {
        self.common.seen = history.join(self.common.seen, view);
    }

    pub fn fence(&mut self, warp: usize, lanes: Mask, fence: Semantics, history: &mut History) {
        let released = fence.order.release.then(|| self.release(warp, lanes, history));
        for lane in lanes::each(lanes) {
            let thread = self.thread(warp, lane);
            if fence.order.acquire {
                thread.seen = history.join(thread.seen, std::mem::take(&mut thread.observed));
            }
            thread.fenced = released.unwrap_or(thread.fenced);
            thread.fenced_wide =
                released.filter(|_| fence.scope == Scope::Device).unwrap_or(thread.fenced_wide);
        }
    }

    /// A strong read, or the first half of an atomic.
    pub fn observe(&mut self, thread: usize, word: Word, read: Semantics, history: &mut History) {
        let Some(&published) = history.published(word).get(&word) else { return };
        let wide = if read.scope == Scope::Device { published.wide } else { View::EMPTY };
        let (near, cluster) = published.near;
        let view = if cluster == self.cluster.start { history.join(near, wide) } else { wide };
        let thread = self.thread(thread / WARP, thread % WARP);
        let known = if read.order.acquire { &mut thread.seen } else { &mut thread.observed };
        *known = history.join(*known, view);
    }

    pub fn publish(&self, thread: usize, word: Word, write: Publication, history: &mut History) {
        let own = &self.threads[thread];
        let near = write.released.unwrap_or_else(|| history.join(own.fenced, self.common.fenced));
        let wide = match write.scope {
            Scope::Device => {
                write.released.unwrap_or_else(|| history.join(own.fenced_wide, self.common.fenced_wide))
            }
            _ => View::EMPTY,
        };
        if near == View::EMPTY {
            if !write.continues {
                history.published(word).remove(&word);
            }
            return;
        }
        let before =
            history.published(word).get(&word).copied().filter(|_| write.continues).unwrap_or_default();
        let wide = history.join(before.wide, wide);
        let near =
            history.join(if before.near.1 == self.cluster.start { before.near.0 } else { View::EMPTY }, near);
        history.published(word).insert(word, Published { wide, near: (near, self.cluster.start) });
    }
}

/// A strong write.
#[derive(Clone, Copy)]
pub struct Publication {
    pub scope: Scope,
    /// What it releases itself, if it has release semantics.
    pub released: Option<View>,
    /// An atomic continues the existing release sequence, and a plain store ends it.
    pub continues: bool,
}
