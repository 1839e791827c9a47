//! Records accesses in shadow memory. Runs of cells that are trivially ordered take a vectorised fast path,
//! and the rest go to the [`Judge`].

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

    /// Takes the next race that has not been reported.
    #[inline(always)]
    pub fn next_race(&mut self) -> Option<Race> {
        self.races.new.pop()
    }

    /// Starts checking one warp instruction's accesses to one allocation. `stamp` is that of lane 0.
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
    /// Records reads of `count` adjacent pieces of `bytes` each. `lane` maps a piece to the lane that reads
    /// it.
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

    /// Records weak stores, as `read` does reads. `changes` says which pieces get a new value.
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
        // Fast path for a histogram bin, which only this instruction has touched since it was cleared.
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

    /// The number of pieces from `offset` to the end of its page. The fast path handles one page at a time.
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
            // One narrow access splits a whole page into bytes, but the bytes of its other words still share
            // one history.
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

    /// Whether every access in the plane from `cell` on is trivially ordered before this one.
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
