//! Loads and stores. Values pass through the run's staging area, a piece of each lane at a time.

use super::batch::{Batch, Request, Shape};
use super::locate::Opened;
use super::movement::{gather, scatter};
use super::turn::Turn;
use crate::check::Taint;
use crate::lanes::{self, Lanes, Mask, ballot};
use crate::program::Transfer;
use crate::report::{HazardKind, Space};
use crate::simd;

impl Turn<'_, '_> {
    /// Returns whether this was a poll that saw no change.
    pub fn load(&mut self, load: &Transfer, active: Mask) -> bool {
        let address = simd::run(
            #[inline(always)]
            || {
                let mut request =
                    self.request(load.site, &load.address, load.piece_bytes * load.pieces.len(), active);
                self.read(&mut request, load.piece_bytes);
                self.unstage(load, active);
                request.address(lanes::first(active))
            },
        );
        let site = &self.run.program.sites[load.site as usize];
        let value = self.run.staging.pieces[0][lanes::first(active)];
        site.strong.is_some() && self.warp.polls.is_spinning([site.pc, address as u32, value])
    }

    #[inline(always)]
    fn unstage(&mut self, load: &Transfer, active: Mask) {
        let (registers, taints, staging) =
            (&mut self.warp.registers, &mut self.warp.taints, &mut self.run.staging);
        let unused = 32 - 8 * load.piece_bytes;
        for ((&slot, piece), &taint) in load.pieces.iter().zip(&mut staging.pieces).zip(&staging.taints) {
            if load.signed && unused > 0 {
                *piece = Lanes::from_fn(|lane| ((piece[lane] << unused) as i32 >> unused) as u32);
            }
            registers.write(slot, piece, active);
            if taint.lanes != 0 || taints.any() {
                taints.set(slot, taint, active);
            }
        }
        for pair in &load.widened {
            let (low, sign) = (registers.read(pair.low), u32::from(load.signed).wrapping_neg());
            registers.write(
                pair.high,
                &Lanes::from_fn(|lane| (low[lane] as i32 >> 31) as u32 & sign),
                active,
            );
            taints.set(pair.high, taints.get(pair.low), active);
        }
    }

    pub fn store(&mut self, store: &Transfer, active: Mask) {
        simd::run(
            #[inline(always)]
            || {
                let staging = &mut self.run.staging;
                for ((&slot, piece), taint) in
                    store.pieces.iter().zip(&mut staging.pieces).zip(&mut staging.taints)
                {
                    *piece = *self.warp.registers.read(slot);
                    *taint = if self.warp.taints.any() { self.warp.taints.get(slot) } else { Taint::NONE };
                }
                let mut request =
                    self.request(store.site, &store.address, store.piece_bytes * store.pieces.len(), active);
                self.write(&mut request, store.piece_bytes);
            },
        );
    }

    /// From memory into the staging area.
    #[inline(always)]
    pub fn read(&mut self, request: &mut Request, piece_bytes: usize) {
        let (count, mut unserved) = (request.bytes >> piece_bytes.ilog2(), request.lanes);
        self.run.staging.taints = Default::default();
        let is_strong = self.run.program.sites[request.site as usize].strong.is_some();
        let (check, whole) = (self.run.options.check, request.lanes);
        let mut batch = Batch::EMPTY;
        while self.next_batch(request, &mut batch) {
            let Opened { region, watch, staging } = self.open(&batch, request.site);
            let may_be_blank = gather(
                region,
                watch,
                &batch,
                piece_bytes,
                &mut staging.pieces[..count],
                batch.lanes != whole,
            );
            self.close(&batch);
            if batch.space == Space::Global {
                self.run.counts.global_bytes_read +=
                    (request.bytes * batch.lanes.count_ones() as usize) as u64;
            }
            if check && (may_be_blank || batch.space == Space::Local) {
                self.taint_blanks(&batch, request.site, piece_bytes, count);
            }
            if check && is_strong {
                self.observe(&batch, request.site);
            }
            unserved &= !batch.lanes;
        }
        if unserved != 0 {
            let poison = Lanes::splat(self.run.memory.poison() >> (32 - 8 * piece_bytes));
            self.run
                .staging
                .pieces
                .iter_mut()
                .for_each(|piece| *piece = Lanes::select(unserved, &poison, piece));
        }
    }

    /// Taints the staged pieces that came from unwritten memory.
    #[inline(never)]
    pub fn taint_blanks(&mut self, batch: &Batch, site: u32, piece_bytes: usize, count: usize) {
        for piece in 0..count {
            let offset = |lane| batch.offset(lane) + piece * piece_bytes;
            let region = self.open(batch, site).region;
            let lanes = batch.lanes & ballot(|lane| region.is_blank(offset(lane), piece_bytes));
            if lanes == 0 {
                continue;
            }
            let lane = lanes::first(lanes);
            let copied = region.is_copied_blank(offset(lane));
            let origin = self.run.copied_taint.get(&(batch.space, offset(lane))).copied().filter(|_| copied);
            if origin.is_none() {
                let load = self.run.program.sites[site as usize];
                let event = self.event(load.kind, load.pc, lane);
                self.run.log.loaded_unwritten(site, batch.space, batch.address(offset(lane)), event);
            }
            let staged = &mut self.run.staging.taints[piece];
            *staged = staged.or(Taint { lanes, origin: origin.unwrap_or(site) });
        }
    }

    /// From the staging area into memory.
    #[inline(always)]
    pub fn write(&mut self, request: &mut Request, piece_bytes: usize) {
        let count = request.bytes >> piece_bytes.ilog2();
        let is_strong = self.run.program.sites[request.site as usize].strong.is_some();
        let mut batch = Batch::EMPTY;
        while self.next_batch(request, &mut batch) {
            if !self.drop_forbidden(&mut batch, request) {
                continue;
            }
            let Opened { region, watch, staging } = self.open(&batch, request.site);
            scatter(region, watch, &batch, piece_bytes, &staging.pieces[..count], is_strong);
            self.close(&batch);
            self.wrote(&batch, request.bytes, true);
            if self.run.staging.taints[..count].iter().any(|taint| taint.lanes & batch.lanes != 0) {
                self.store_taint(&batch, request.site, piece_bytes, count);
            }
            if is_strong && self.run.options.check {
                self.publish(&batch, request.site);
            }
        }
    }

    /// Removes the lanes that would write to parameters or to a red zone. Returns false if none is left.
    #[inline(always)]
    pub fn drop_forbidden(&mut self, batch: &mut Batch, request: &Request) -> bool {
        let mut forbidden = if batch.space == Space::Param { batch.lanes } else { 0 };
        if batch.space == Space::Shared {
            for gap in &self.run.program.shared.gaps {
                let start = (gap.start as u32 + 1).wrapping_sub(request.bytes as u32);
                let len = (gap.end as u32).wrapping_sub(start);
                forbidden |= batch.lanes & ballot(|lane| batch.offsets[lane].wrapping_sub(start) < len);
            }
        }
        if forbidden != 0 {
            let lane = lanes::first(forbidden);
            self.hazard(
                HazardKind::Stray,
                request.site,
                batch.space,
                batch.address(batch.offset(lane)),
                lane,
            );
            (batch.lanes, batch.shape) = (batch.lanes & !forbidden, Shape::Scattered);
        }
        batch.lanes != 0
    }

    /// Taint propagates through memory. A store counts as a use only if it is to global memory and all of the
    /// lane's value is tainted, since that is how a result leaves a kernel.
    #[cold]
    fn store_taint(&mut self, batch: &Batch, site: u32, piece_bytes: usize, count: usize) {
        let whole = self.run.staging.wholly_tainted(count, batch.lanes);
        let used = if batch.space == Space::Global { whole.lanes } else { 0 };
        if used != 0 {
            self.run.log.used_unwritten(whole.origin, self.run.program.sites[site as usize].pc);
        }
        for piece in 0..count {
            let taint = self.run.staging.taints[piece];
            for lane in lanes::each(taint.lanes & batch.lanes & !used) {
                let offset = batch.offset(lane) + piece * piece_bytes;
                self.open(batch, site).region.copy_blank(offset, piece_bytes);
                self.run.copied_taint.insert((batch.space, offset), taint.origin);
            }
        }
    }
}
