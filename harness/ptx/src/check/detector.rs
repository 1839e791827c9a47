//! Takes accesses to shadow memory: runs of cells at once where all is ordered, and the rest to the [`Judge`].

use std::hint::select_unpredictable;

use super::clock::Clock;
use super::history::History;
use super::race::{Effect, Horizon, Judge, Race, Races};
use super::shadow::{PAGE_BYTES, Page, Pages, Shadow};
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
        let (stamp, horizon) = (self.stamp, self.judge.horizon);
        let page = self.pages.at(self.shadow, offset);
        if let Some(cell) = whole_cells(page, offset, bytes, count) {
            let cells = page.cells();
            let mut is_past = true;
            if !page.writes.is_empty() {
                let (latest, other) = planes(&mut page.writes, cells, cell, count);
                for piece in 0..count {
                    let now = stamp.lane(lane(piece));
                    is_past &= horizon.is_past(latest[piece], now) & horizon.is_past(other[piece], now);
                }
            }
            if is_past {
                let (latest, other) = planes(&mut page.reads, cells, cell, count);
                for piece in 0..count {
                    let now = stamp.lane(lane(piece));
                    (latest[piece], other[piece]) = (now, horizon.furthest(latest[piece], other[piece], now));
                }
                return;
            }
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
        let (stamp, horizon) = (self.stamp, self.judge.horizon);
        let page = self.pages.at(self.shadow, offset);
        if let Some(cell) = whole_cells(page, offset, bytes, count) {
            page.allow_writes();
            let cells = page.cells();
            let (read, other_read) = planes(&mut page.reads, cells, cell, count);
            let (write, other_write) = planes(&mut page.writes, cells, cell, count);
            let mut is_past = true;
            for piece in 0..count {
                let past = |earlier| horizon.is_past(earlier, stamp.lane(lane(piece)));
                is_past &= past(read[piece])
                    & past(other_read[piece])
                    & past(write[piece])
                    & past(other_write[piece]);
            }
            if is_past {
                for piece in 0..count {
                    let (now, changes) = (stamp.lane(lane(piece)), changes(piece));
                    write[piece] = select_unpredictable(changes, now, write[piece]);
                    read[piece] = select_unpredictable(changes, read[piece], now);
                    other_write[piece] = select_unpredictable(changes, Stamp::NONE, other_write[piece]);
                }
                return;
            }
        }
        for piece in 0..count {
            self.examine(offset + piece * bytes, bytes, lane(piece), Effect::of_write(changes(piece)));
        }
    }

    /// A strong store or an atomic.
    pub fn write_strongly(&mut self, offset: usize, bytes: usize, lane: usize, changes: bool) {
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
        page.allow_writes();
        let (cells, first) = (page.cells(), (offset % PAGE_BYTES) >> page.shift);
        for cell in first..first + (bytes >> page.shift) {
            let [mut reads, mut writes] =
                [&page.reads, &page.writes].map(|planes| [planes[cell], planes[cells + cell]]);
            self.judge.examine(&mut reads, &mut writes, self.stamp.lane(lane), effect, offset);
            [page.reads[cell], page.reads[cells + cell]] = reads;
            [page.writes[cell], page.writes[cells + cell]] = writes;
        }
    }
}

/// The first cell, if each piece is one cell of this page.
#[inline(always)]
fn whole_cells(page: &Page, offset: usize, bytes: usize, count: usize) -> Option<usize> {
    let offset = offset % PAGE_BYTES;
    (1 << page.shift == bytes && offset + count * bytes <= PAGE_BYTES).then_some(offset >> page.shift)
}

#[inline(always)]
fn planes(both: &mut [Stamp], cells: usize, cell: usize, count: usize) -> (&mut [Stamp], &mut [Stamp]) {
    let (latest, other) = both.split_at_mut(cells);
    (&mut latest[cell..][..count], &mut other[cell..][..count])
}
