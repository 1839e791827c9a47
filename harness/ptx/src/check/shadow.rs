//! Shadow memory: the latest accesses to each word, kept only for the pages that a launch touches.

use super::stamp::Stamp;

pub const PAGE_BYTES: usize = 1024;

/// Two reads and two writes for each cell. A cell is a word, until a narrower access splits the page.
#[derive(Default)]
pub struct Page {
    /// The log of a cell's bytes.
    pub shift: u32,
    /// The latest of each cell, and then the other of each. Planes, so that a run of cells vectorises.
    pub reads: Vec<Stamp>,
    /// Likewise, or empty where nothing has been written.
    pub writes: Vec<Stamp>,
}

impl Page {
    #[inline(always)]
    pub fn cells(&self) -> usize {
        PAGE_BYTES >> self.shift
    }

    #[inline(always)]
    pub fn allow_writes(&mut self) {
        if self.writes.is_empty() {
            self.writes.resize(self.reads.len(), Stamp::NONE);
        }
    }

    /// Makes cells no larger than `bytes`.
    #[inline(always)]
    pub fn split(&mut self, bytes: usize) {
        if bytes < 1 << self.shift {
            let copies = (1 << self.shift) / bytes;
            for planes in [&mut self.reads, &mut self.writes] {
                *planes = planes.iter().flat_map(|&stamp| std::iter::repeat_n(stamp, copies)).collect();
            }
            self.shift = bytes.ilog2();
        }
    }
}

/// The page table of one allocation: 0, or a page's number in the [`Pages`] plus one.
#[derive(Clone, Default)]
pub struct Shadow(Vec<u32>);

impl Shadow {
    pub fn clear(&mut self) {
        self.0.clear();
    }
}

/// All the pages of a launch. They outlive it, so that the next one need not fault them in again.
#[derive(Default)]
pub struct Pages {
    pages: Vec<Page>,
    used: usize,
}

impl Pages {
    /// Every [`Shadow`] must be cleared too.
    pub fn reset(&mut self) {
        // One huge launch must not hold its memory for ever.
        self.pages.truncate(self.used.max(1 << 13));
        self.used = 0;
    }

    #[inline(always)]
    pub fn at(&mut self, shadow: &mut Shadow, offset: usize) -> &mut Page {
        let number = match shadow.0.get(offset / PAGE_BYTES) {
            Some(&number) if number != 0 => number,
            _ => self.map(shadow, offset / PAGE_BYTES),
        };
        &mut self.pages[number as usize - 1]
    }

    #[cold]
    fn map(&mut self, shadow: &mut Shadow, index: usize) -> u32 {
        if self.used == self.pages.len() {
            self.pages.push(Page::default());
        }
        let page = &mut self.pages[self.used];
        page.shift = 2;
        page.writes.clear();
        page.reads.clear();
        page.reads.resize(2 * page.cells(), Stamp::NONE);
        self.used += 1;
        shadow.0.resize(shadow.0.len().max(index + 1), 0);
        shadow.0[index] = self.used as u32;
        shadow.0[index]
    }
}
