//! The fast path for most loads: whole words, at a uniform address or consecutive ones, with no hazard.

use super::movement::{is_written, watch_adjacent, watch_one};
use super::run::Latest;
use super::turn::Turn;
use crate::lanes::{self, ALL, Lanes, Mask, WARP, ballot};
use crate::program::{Transfer, Value, window};
use crate::report::Space;
use crate::simd;

impl Turn<'_, '_> {
    /// Returns false, with no side effect, if the load needs the general path.
    #[inline(always)]
    pub fn plain_load(&mut self, load: &Transfer, active: Mask) -> bool {
        let is_plain = load.piece_bytes == 4
            && load.widened.is_empty()
            && self.run.program.sites[load.site as usize].strong.is_none()
            && !self.warp.taints.any()
            && !self.run.options.count_traffic;
        match load.pieces.len() {
            _ if !is_plain => false,
            1 => simd::run(
                #[inline(always)]
                || self.load_words::<1>(load, active).is_some(),
            ),
            2 => simd::run(
                #[inline(always)]
                || self.load_words::<2>(load, active).is_some(),
            ),
            4 => simd::run(
                #[inline(always)]
                || self.load_words::<4>(load, active).is_some(),
            ),
            _ => false,
        }
    }

    #[inline(always)]
    fn load_words<const N: usize>(&mut self, load: &Transfer, active: Mask) -> Option<()> {
        let (address, is_adjacent) = self.first_address(load, active, 4 * N as u32)?;
        let words = if is_adjacent { N * WARP } else { N };
        let space = load.address.space.unwrap_or(window::space((address >> 32) as u32));
        let (index, base, region) = match space {
            Space::Global => {
                let index = self.run.latest[load.site as usize].buffer as usize;
                let buffer = self.run.memory.buffers.get(index)?;
                (index, buffer.address, &buffer.region)
            }
            Space::Shared => {
                (self.block.rank, window::SHARED_START.into(), &self.shared[self.block.rank].region)
            }
            Space::Local | Space::Param => return None,
        };
        let address = if space == Space::Global { address } else { (address as u32).into() };
        let offset = address.checked_sub(base)? as usize;
        let fits = offset <= region.len.checked_sub(4 * words)? && address.is_multiple_of(4 * N as u64);
        if !fits || self.run.options.check && !is_written::<N>(region, offset / 4, is_adjacent) {
            return None;
        }

        let (start, poison) = (offset / 4, region.poison);
        for (piece, &slot) in load.pieces[..N].iter().enumerate() {
            let value = if is_adjacent {
                let words = &region.words[start..][..N * WARP];
                Lanes::from_fn(|lane| words[lane * N + piece] ^ poison)
            } else {
                Lanes::splat(region.words[start + piece] ^ poison)
            };
            self.warp.registers.write(slot, &value, active);
        }
        if space == Space::Global {
            let now = Latest { buffer: index as u32, offset: offset as u32 };
            self.run.latest[load.site as usize].move_to(now, &region.words);
            self.run.counts.global_sectors += (address % 32 + 4 * words as u64).div_ceil(32);
            self.run.counts.global_bytes_read += 4 * N as u64 * u64::from(active.count_ones());
        }
        if let Some(mut watch) = self.open_at(space, index, load.site).watch {
            if is_adjacent {
                watch_adjacent::<N>(&mut watch, start);
            } else {
                watch_one::<N>(&mut watch, start, active);
            }
            self.close_at(space, base);
        }
        Some(())
    }

    /// The first lane's address, and whether the addresses are consecutive (true) or uniform (false).
    #[inline(always)]
    fn first_address(&self, load: &Transfer, active: Mask, bytes: u32) -> Option<(u64, bool)> {
        let (registers, base, lane) = (&self.warp.registers, load.address.base, lanes::first(active));
        let (low, high) = (registers.read(base.low), registers.read(base.high));
        let (first, upper) = (low[lane], high[lane]);
        first.checked_add(bytes * WARP as u32)?;
        let is_adjacent = active == ALL && low.matches(|lane| first + lane as u32 * bytes);
        let is_regular = (is_adjacent || ballot(|lane| low[lane] != first) & active == 0)
            && ballot(|lane| high[lane] != upper) & active == 0;
        is_regular.then(|| (u64::join(first, upper).wrapping_add_signed(load.address.offset), is_adjacent))
    }
}
