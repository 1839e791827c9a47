//! From a warp's addresses to offsets in allocations.

use super::batch::{Batch, Request, Shape};
use super::log::Event;
use super::run::{Latest, Staging};
use super::turn::Turn;
use crate::check::{Race, Watch, Word};
use crate::lanes::{self, ALL, Lanes, Mask, WARP, ballot};
use crate::memory::Region;
use crate::program::{Address, Value, window};
use crate::report::{AccessKind, HazardKind, Space};

/// The disjoint borrows that serving a batch needs.
pub struct Opened<'t> {
    pub region: &'t mut Region,
    /// The race checker, if it is on.
    pub watch: Option<Watch<'t>>,
    pub staging: &'t mut Staging,
}

impl Turn<'_, '_> {
    #[inline(always)]
    pub fn request(&mut self, site: u32, address: &Address, bytes: usize, lanes: Mask) -> Request {
        if self.warp.taints.any() {
            self.consume(address.base.low, lanes, self.run.program.sites[site as usize].pc);
        }
        let (low, high) =
            (self.warp.registers.read(address.base.low), self.warp.registers.read(address.base.high));
        let (offset_low, offset_high) = i64::split(address.offset);
        let sum = Lanes::from_fn(|lane| low[lane].wrapping_add(offset_low));
        let high = match address.space.and_then(window::of) {
            Some(window) => Lanes::splat(window),
            None => Lanes::from_fn(|lane| {
                high[lane].wrapping_add(offset_high).wrapping_add((sum[lane] < low[lane]).into())
            }),
        };
        Request { site, low: sum, high, is_global: address.space == Some(Space::Global), bytes, lanes }
    }

    /// Moves the request's next lanes into `batch`, if there are any. Out-of-bounds and misaligned lanes are
    /// reported and skipped.
    #[inline(always)]
    pub fn next_batch(&mut self, request: &mut Request, batch: &mut Batch) -> bool {
        while request.lanes != 0 {
            let lane = lanes::first(request.lanes);
            let (space, index, start, len) = self.allocation(request, lane);
            let (start_low, start_high) = u64::split(start);
            let offsets = Lanes::from_fn(|lane| request.low[lane].wrapping_sub(start_low));
            let (last, alignment) = (len.saturating_sub(request.bytes) as u32, request.bytes as u32 - 1);
            let fits = ballot(|lane| {
                let high = start_high.wrapping_add((request.low[lane] < start_low).into());
                (request.high[lane] == high) & (offsets[lane] <= last) & (request.low[lane] & alignment == 0)
            });
            let lanes = if len < request.bytes { 0 } else { request.lanes & fits };
            if !lanes::has(lanes, lane) {
                self.reject(request);
                continue;
            }
            request.lanes &= !lanes;
            (batch.space, batch.index, batch.lanes, batch.offsets) = (space, index, lanes, offsets);
            batch.base = if space == Space::Global { start } else { start_low.into() };
            self.run.has_addressed_params |= space == Space::Param;
            if space == Space::Local {
                let stride = self.run.program.local_stride();
                batch.offsets =
                    Lanes::from_fn(|lane| offsets[lane].wrapping_add((self.thread(lane) * stride) as u32));
            }
            if lanes != ALL {
                let last = Lanes::splat(batch.offsets[lanes.ilog2() as usize]);
                batch.offsets = Lanes::select(lanes, &batch.offsets, &last);
            }
            batch.shape = Shape::of(&batch.offsets, lanes, request.bytes);
            if space == Space::Global {
                let now = Latest { buffer: index as u32, offset: batch.offsets[0] };
                let latest = &mut self.run.latest[request.site as usize];
                if latest.move_to(now, &self.run.memory.buffers[index].region.words).buffer != now.buffer {
                    self.run.touch(index, request.site);
                }
                self.run.counts.global_sectors += u64::from(batch.sectors(request.bytes));
            }
            if self.run.options.count_traffic {
                self.count_traffic(batch, request);
            }
            return true;
        }
        false
    }

    #[inline(never)]
    fn count_traffic(&mut self, batch: &Batch, request: &Request) {
        let (kind, counts) = (self.run.program.sites[request.site as usize].kind, &mut self.run.counts);
        if batch.space == Space::Global && kind != AccessKind::Write {
            counts.global_sectors_read += u64::from(batch.sectors(request.bytes));
        }
        if kind == AccessKind::Atomic {
            let repeats = |&lane: &usize| {
                batch.lanes & ballot(|other| batch.offsets[other] == batch.offsets[lane]) & ((1 << lane) - 1)
                    != 0
            };
            counts.contended_atomics += lanes::each(batch.lanes).filter(repeats).count() as u64;
        }
    }

    /// The space, index, generic address and length of the allocation that a lane addresses.
    #[inline(always)]
    fn allocation(&self, request: &Request, lane: usize) -> (Space, usize, u64, usize) {
        let (low, high) = (request.low[lane], request.high[lane]);
        let space = if request.is_global { Space::Global } else { window::space(high) };
        let (index, start, len) = match space {
            Space::Global => {
                let (buffers, address) = (&self.run.memory.buffers, request.address(lane));
                let holds = |index: &usize| buffers.get(*index).is_some_and(|buffer| buffer.holds(address));
                let latest = Some(self.run.latest[request.site as usize].buffer as usize).filter(holds);
                let index = latest.or_else(|| Some(self.run.memory.locate(address, 1).ok()?.0));
                index.map_or((0, 0, 0), |index| (index, buffers[index].address, buffers[index].region.len))
            }
            Space::Shared => {
                let rank =
                    (low >> window::RANK_SHIFT).checked_sub(1).map_or(self.block.rank, |rank| rank as usize);
                let len = self.shared.get(rank).map_or(0, |shared| shared.region.len);
                (rank, u64::join((low & !window::OFFSET_MASK) + window::SHARED_START, high), len)
            }
            Space::Local => (0, u64::join(0, high), self.run.program.signature.local as usize),
            Space::Param => (0, u64::join(0, high), self.run.params.len),
        };
        (space, index, start, len)
    }

    /// Reports the request's first lane, and removes it with all other lanes that fail in the same way.
    #[cold]
    fn reject(&mut self, request: &mut Request) {
        let verdict = |lane| {
            let (space, _, start, len) = self.allocation(request, lane);
            let (address, bytes) = (request.address(lane), request.bytes as u64);
            let room = (len as u64).saturating_sub(address.wrapping_sub(start));
            let kind = if room > 0 && !address.is_multiple_of(bytes) {
                Some(HazardKind::Misaligned)
            } else {
                (room < bytes).then_some(HazardKind::Stray)
            };
            (kind, space)
        };
        let lane = lanes::first(request.lanes);
        let (kind, space) = verdict(lane);
        let alike = lanes::each(request.lanes).filter(|&other| verdict(other) == (kind, space));
        request.lanes &= !alike.fold(0, |lanes, lane| lanes | 1 << lane);
        let address = if space == Space::Global { request.address(lane) } else { request.low[lane].into() };
        self.hazard(kind.expect("the lane does not fit"), request.site, space, address, lane);
    }

    pub fn hazard(&mut self, kind: HazardKind, site: u32, space: Space, address: u64, lane: usize) {
        let site = self.run.program.sites[site as usize];
        let event = self.event(site.kind, site.pc, lane);
        self.run.log.hazard(kind, space, address, event, None);
    }

    #[inline(always)]
    pub fn open(&mut self, batch: &Batch, site: u32) -> Opened<'_> {
        self.open_at(batch.space, batch.index, site)
    }

    #[inline(always)]
    pub fn open_at(&mut self, space: Space, index: usize, site: u32) -> Opened<'_> {
        let (run, clock) = (&mut *self.run, &self.block.clock);
        let (region, shadow) = match space {
            Space::Global => (&mut run.memory.buffers[index].region, Some(&mut run.buffers[index].shadow)),
            Space::Shared => {
                let shared = &mut self.shared[index];
                (&mut shared.region, Some(&mut shared.shadow))
            }
            Space::Local => (&mut self.block.local, None),
            Space::Param => (&mut run.params, None),
        };
        let watch = match shadow {
            Some(shadow) if run.options.check => {
                let stamp = clock.packing.stamp(
                    clock.serial,
                    clock.now,
                    self.warp.index * WARP,
                    self.is_diverged,
                    site,
                );
                Some(run.detector.watch(shadow, clock, &run.program.sites, stamp, space == Space::Shared))
            }
            _ => None,
        };
        Opened { region, watch, staging: &mut run.staging }
    }

    /// After a batch has been served: reports its races.
    #[inline(always)]
    pub fn close(&mut self, batch: &Batch) {
        self.close_at(batch.space, batch.base);
    }

    #[inline(always)]
    pub fn close_at(&mut self, space: Space, base: u64) {
        while let Some(race) = self.run.detector.next_race() {
            self.report(race, space, base);
        }
    }

    #[cold]
    fn report(&mut self, race: Race, space: Space, base: u64) {
        let [later, earlier] = [race.later, race.earlier].map(|stamp| {
            let site = self.run.program.sites[stamp.site()];
            let thread = self.run.thread(self.block.clock.packing.serial(stamp), stamp.thread());
            Event { kind: site.kind, pc: site.pc, thread }
        });
        self.run.log.hazard(
            HazardKind::Race,
            space,
            base.wrapping_add(race.offset as u64),
            later,
            Some(earlier),
        );
    }

    /// Notes that a batch has written memory.
    #[inline(always)]
    pub fn wrote(&mut self, batch: &Batch, bytes: usize, may_have_changed: bool) {
        self.run.progress += u64::from(may_have_changed);
        if batch.space == Space::Global {
            self.run.global_progress += u64::from(may_have_changed);
            self.run.buffers[batch.index].is_stored_to = true;
            self.run.counts.global_bytes_written += (bytes * batch.lanes.count_ones() as usize) as u64;
        }
    }

    /// A lane's address as a synchronisation variable, if other threads can access it.
    pub fn word(&self, batch: &Batch, lane: usize) -> Option<Word> {
        let offset = batch.offset(lane);
        match batch.space {
            Space::Global => Some(Word { owner: None, address: batch.address(offset) }),
            Space::Shared => Some(Word {
                owner: Some(self.block.clock.cluster.start + batch.index as u32),
                address: offset as u64,
            }),
            Space::Local | Space::Param => None,
        }
    }
}
