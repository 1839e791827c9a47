//! Takes accesses to shadow memory: runs of cells at once where all is ordered, and the rest to the [`Judge`].

use std::hint::select_unpredictable;

use super::clock::Clock;
use super::history::History;
use super::race::{Effect, Horizon, Judge, Race, Races};
use super::shadow::{PAGE_BYTES, Page, Pages, Plane, Shadow};
use super::stamp::Stamp;
use crate::program::Site;

#[derive(Default)]
pub struct Detector {
    pub history: History,
    pages: Pages,
    races: Races,
}

impl Detector {
    pub fn reset(&mut self, blocks: u64) {
        self.history.reset(blocks);
        self.pages.reset();
        self.races = Races::default();
    }

    /// A race that has not been handed out yet.
    #[inline(always)]
    pub fn next_race(&mut self) -> Option<Race> {
        self.races.new.pop()
    }

    /// Watches one instruction of one warp, whose lane 0 has `stamp`, in one allocation.
    #[inline(always)]
    pub fn watch<'a>(
        &'a mut self,
        shadow: &'a mut Shadow,
        clock: &'a Clock,
        sites: &'a [Site],
        stamp: Stamp,
        is_shared: bool,
    ) -> Watch<'a> {
        let horizon = Horizon::new(clock, is_shared);
        let judge = Judge { horizon, clock, sites, history: &mut self.history, races: &mut self.races };
        Watch { pages: &mut self.pages, shadow, stamp, judge }
    }
}

pub struct Watch<'a> {
    pages: &'a mut Pages,
    shadow: &'a mut Shadow,
    stamp: Stamp,
    judge: Judge<'a>,
}

impl Watch<'_> {
    /// Reads of `count` adjacent pieces of `bytes` each. `lane` says who reads each.
    #[inline(always)]
    pub fn read(&mut self, offset: usize, bytes: usize, count: usize, lane: impl Fn(usize) -> usize) {
        let run = Run { horizon: self.judge.horizon, stamp: self.stamp, count, lane: &lane };
        let page = self.pages.at(self.shadow, offset);
        if let Some(cell) = whole_cells(page, offset, bytes, count)
            && run.follows(&page.writes[0], cell)
            && run.follows(&page.writes[1], cell)
        {
            let cells = page.cells();
            let [latest, other] = &mut page.reads;
            if !run.follows(latest, cell) {
                let (latest, other) = (latest.run_mut(cell, count, cells), other.run_mut(cell, count, cells));
                for piece in 0..count {
                    other[piece] = run.horizon.furthest(latest[piece], other[piece], run.stamp(piece));
                }
            }
            return run.record(latest.run_mut(cell, count, cells), |_| true);
        }
        (0..count).for_each(|piece| self.examine(offset + piece * bytes, bytes, lane(piece), Effect::Read));
    }

    /// Weak stores, likewise. `changes` says which pieces get a new value.
    #[inline(always)]
    pub fn write(
        &mut self,
        offset: usize,
        bytes: usize,
        count: usize,
        lane: impl Fn(usize) -> usize,
        changes: impl Fn(usize) -> bool,
    ) {
        let run = Run { horizon: self.judge.horizon, stamp: self.stamp, count, lane: &lane };
        let page = self.pages.at(self.shadow, offset);
        if let Some(cell) = whole_cells(page, offset, bytes, count)
            && run.follows(&page.writes[0], cell)
            && run.follows(&page.writes[1], cell)
            && run.follows(&page.reads[0], cell)
            && run.follows(&page.reads[1], cell)
        {
            let cells = page.cells();
            run.record(page.writes[0].run_mut(cell, count, cells), &changes);
            if (0..count).fold(false, |any, piece| any | !changes(piece)) {
                run.record(page.reads[0].run_mut(cell, count, cells), |piece| !changes(piece));
            }
            if page.writes[1].run(cell, count).is_some() {
                for (piece, other) in page.writes[1].run_mut(cell, count, cells).iter_mut().enumerate() {
                    *other = select_unpredictable(changes(piece), Stamp::NONE, *other);
                }
            }
            return;
        }
        for piece in 0..count {
            self.examine(offset + piece * bytes, bytes, lane(piece), Effect::of_write(changes(piece)));
        }
    }

    /// A strong store or an atomic.
    #[inline(always)]
    pub fn write_strongly(&mut self, offset: usize, bytes: usize, lane: usize, changes: bool) {
        let (now, horizon) = (self.stamp.lane(lane), self.judge.horizon);
        let page = self.pages.at(self.shadow, offset);
        // A histogram's bin, which only this instruction has touched since it was cleared.
        if let Some(cell) = whole_cells(page, offset, bytes, 1)
            && changes
        {
            let (write, other, cells) = (page.writes[0].get(cell), page.writes[1].get(cell), page.cells());
            if self.judge.is_same_atomic(write, now)
                && (horizon.is_past(other, now) || self.judge.is_same_atomic(other, now))
                && page.reads.iter().all(|plane| horizon.is_past(plane.get(cell), now))
            {
                page.writes[0].run_mut(cell, 1, cells)[0] = now;
                page.writes[1].run_mut(cell, 1, cells)[0] = horizon.furthest(write, other, now);
                return;
            }
        }
        self.examine(offset, bytes, lane, Effect::of_write(changes));
    }

    /// How many pieces there are from `offset` to the end of its page, within which a run is quick.
    #[inline(always)]
    pub fn room(offset: usize, bytes: usize) -> usize {
        (PAGE_BYTES - offset % PAGE_BYTES) / bytes
    }

    #[inline(never)]
    fn examine(&mut self, offset: usize, bytes: usize, lane: usize, effect: Effect) {
        let page = self.pages.at(self.shadow, offset);
        page.split(bytes);

        let (cells, first) = (page.cells(), (offset % PAGE_BYTES) >> page.shift);
        let mut judged = None;
        for cell in first..first + (bytes >> page.shift) {
            let mut reads = [page.reads[0].get(cell), page.reads[1].get(cell)];
            let mut writes = [page.writes[0].get(cell), page.writes[1].get(cell)];
            // In a page that one flag has split, the bytes of every other word still share their history.
            match judged {
                Some((before, after)) if before == (reads, writes) => (reads, writes) = after,
                _ => {
                    let before = (reads, writes);
                    self.judge.examine(&mut reads, &mut writes, self.stamp.lane(lane), effect, offset);
                    judged = Some((before, (reads, writes)));
                }
            }
            for plane in 0..2 {
                page.reads[plane].set(cell, reads[plane], cells);
                page.writes[plane].set(cell, writes[plane], cells);
            }
        }
    }
}

/// An access to adjacent cells.
struct Run<'a, F> {
    horizon: Horizon,
    stamp: Stamp,
    count: usize,
    lane: &'a F,
}

impl<F: Fn(usize) -> usize> Run<'_, F> {
    #[inline(always)]
    fn stamp(&self, piece: usize) -> Stamp {
        self.stamp.lane((self.lane)(piece))
    }

    /// Whether all that the plane holds from `cell` on is plainly in the past.
    #[inline(always)]
    fn follows(&self, plane: &Plane, cell: usize) -> bool {
        let Some(earlier) = plane.run(cell, self.count) else { return true };
        let mut all = true;
        for (piece, &earlier) in earlier.iter().enumerate() {
            all &= self.horizon.is_past(earlier, self.stamp(piece));
        }
        all
    }

    #[inline(always)]
    fn record(&self, stamps: &mut [Stamp], wanted: impl Fn(usize) -> bool) {
        for (piece, stamp) in stamps.iter_mut().enumerate() {
            *stamp = select_unpredictable(wanted(piece), self.stamp(piece), *stamp);
        }
    }
}

/// The first cell, if each piece is one cell of this page.
#[inline(always)]
fn whole_cells(page: &Page, offset: usize, bytes: usize, count: usize) -> Option<usize> {
    let offset = offset % PAGE_BYTES;
    (1 << page.shift == bytes && offset + count * bytes <= PAGE_BYTES).then_some(offset >> page.shift)
}
