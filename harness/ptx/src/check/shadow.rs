//! Shadow memory: the latest accesses to each word, kept only for the pages that a launch touches.

use super::stamp::Stamp;

pub const PAGE_BYTES: usize = 1024;

/// One stamp for each cell of a page. Not allocated until a stamp is set.
#[derive(Default)]
pub struct Plane(Vec<Stamp>);

impl Plane {
    #[inline(always)]
    pub fn run(&self, cell: usize, count: usize) -> Option<&[Stamp]> {
        self.0.get(cell..cell + count)
    }

    #[inline(always)]
    pub fn run_mut(&mut self, cell: usize, count: usize, cells: usize) -> &mut [Stamp] {
        if self.0.is_empty() {
            self.0.resize(cells, Stamp::NONE);
        }
        &mut self.0[cell..cell + count]
    }

    #[inline(always)]
    pub fn get(&self, cell: usize) -> Stamp {
        self.0.get(cell).copied().unwrap_or(Stamp::NONE)
    }

    #[inline(always)]
    pub fn set(&mut self, cell: usize, stamp: Stamp, cells: usize) {
        if stamp != self.get(cell) {
            self.run_mut(cell, 1, cells)[0] = stamp;
        }
    }
}

/// A cell covers a word, until a narrower access splits the page. It holds two reads and two writes. Each of
/// the four is a separate array (a plane), so that runs of cells vectorise and most pages allocate only two.
#[derive(Default)]
pub struct Page {
    /// log₂ of a cell's size in bytes.
    pub shift: u32,
    pub reads: [Plane; 2],
    pub writes: [Plane; 2],
}

impl Page {
    #[inline(always)]
    pub fn cells(&self) -> usize {
        PAGE_BYTES >> self.shift
    }

    /// Makes cells no larger than `bytes`.
    #[inline(always)]
    pub fn split(&mut self, bytes: usize) {
        if bytes < 1 << self.shift {
            let copies = (1 << self.shift) / bytes;
            for Plane(stamps) in self.reads.iter_mut().chain(&mut self.writes) {
                *stamps = stamps.iter().flat_map(|&stamp| std::iter::repeat_n(stamp, copies)).collect();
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

/// The pool of shadow pages. It is reused across launches, to avoid page faults.
#[derive(Default)]
pub struct Pages {
    pages: Vec<Page>,
    used: usize,
}

impl Pages {
    /// Every [`Shadow`] must be cleared too.
    pub fn reset(&mut self) {
        // Shrink the pool, so that one huge launch does not pin its memory.
        self.pages.truncate(self.used.max(1 << 14));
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
        page.reads.iter_mut().chain(&mut page.writes).for_each(|Plane(stamps)| stamps.clear());
        self.used += 1;
        shadow.0.resize(shadow.0.len().max(index + 1), 0);
        shadow.0[index] = self.used as u32;
        shadow.0[index]
    }
}
