//! Atomics, and the ordering that strong accesses establish.

use super::batch::Batch;
use super::locate::Opened;
use super::turn::Turn;
use crate::check::{Publication, Taint};
use crate::lanes::{self, Lanes, Mask};
use crate::program::{Atomic, Semantics, Slot, Value};
use crate::report::{AccessKind, Space};
use crate::simd;

impl Turn<'_, '_> {
    /// Lanes take effect in ascending order. Returns whether this was a poll that saw no change.
    pub fn atomic(&mut self, atomic: &Atomic, active: Mask) -> bool {
        let (pc, lane) = (self.run.program.sites[atomic.site as usize].pc, lanes::first(active));
        atomic.operands.iter().for_each(|operand| self.consume(operand.low, active, pc));
        self.run.counts.atomics += u64::from(active.count_ones());
        self.run.staging.taints = Default::default();
        let (mut old, mut changed) = ([Lanes::splat(self.run.memory.poison()); 2], false);
        let address = simd::run(
            #[inline(always)]
            || {
                let mut request = self.request(atomic.site, &atomic.address, atomic.bytes, active);
                let mut batch = Batch::EMPTY;
                while self.next_batch(&mut request, &mut batch) {
                    if self.drop_forbidden(&mut batch, &request) {
                        changed |= match atomic.bytes {
                            2 => self.update(atomic, &batch, &mut old, 2, 1),
                            4 => self.update(atomic, &batch, &mut old, 4, 1),
                            _ => self.update(atomic, &batch, &mut old, 4, 2),
                        };
                    }
                }
                self.warp.registers.put::<u64>(atomic.result, &old, active);
                request.address(lane)
            },
        );
        for slot in [atomic.result.low, atomic.result.high] {
            self.warp.taints.set(slot, self.run.staging.taints[0], active);
        }
        !changed
            && atomic.result.low != Slot::SINK
            && self.warp.polls.is_spinning([pc, address as u32, old[0][lane]])
    }

    /// Updates `count` pieces of `bytes` each, and returns whether memory changed.
    #[inline(always)]
    fn update(
        &mut self,
        atomic: &Atomic,
        batch: &Batch,
        old: &mut [Lanes; 2],
        bytes: usize,
        count: usize,
    ) -> bool {
        let (check, is_global) = (self.run.options.check, batch.space == Space::Global);

        if check {
            self.check_written(atomic, batch);
            self.observe(batch, atomic.site);
        }
        let registers = &self.warp.registers;
        let [first, second] = atomic.operands;
        let a = [*registers.read(first.low), *registers.read(first.high)];
        let b = [*registers.read(second.low), *registers.read(second.high)];
        let Opened { region, mut watch, .. } = self.open(batch, atomic.site);
        let mut changed = false;

        // In a histogram many lanes share a bin, so memory and its shadow are visited once for each address.
        for (offset, group) in batch.groups() {
            let high = if count == 2 { region.get(offset + 4, 4) } else { 0 };
            let (mut value, mut changers) = (u64::join(region.get(offset, bytes), high), [0; 2]);
            for lane in lanes::each(group) {
                (old[0][lane], old[1][lane]) = u64::split(value);
                let operand = |halves: &[Lanes; 2]| u64::join(halves[0][lane], halves[1][lane]);
                let new = if atomic.is_integer_sum {
                    value.wrapping_add(operand(&a))
                } else {
                    (atomic.update)(value, [operand(&a), operand(&b)], is_global)
                } & u64::MAX >> (64 - 8 * bytes * count);
                let (low, high) = u64::split(new ^ std::mem::replace(&mut value, new));
                changers[0] |= Mask::from(low != 0) << lane;
                changers[1] |= Mask::from(high != 0) << lane;
            }
            for (piece, changers) in changers.into_iter().take(count).enumerate() {
                let offset = offset + 4 * piece;
                let changers = changers | Mask::from(region.is_blank(offset, bytes)) << lanes::first(group);
                if let Some(watch) = &mut watch {
                    for lane in lanes::each(lanes::ends(changers) | lanes::ends(group & !changers)) {
                        watch.write_strongly(offset, bytes, lane, lanes::has(changers, lane));
                    }
                }
                region.set(offset, bytes, (value >> (32 * piece)) as u32);
                changed |= changers != 0;
            }
        }
        self.close(batch);
        self.wrote(batch, atomic.bytes, changed);
        if check {
            self.publish(batch, atomic.site);
        }
        changed
    }

    /// A read-modify-write of uninitialised memory is a use. An exchange only propagates the taint, as a load
    /// does.
    #[inline(always)]
    fn check_written(&mut self, atomic: &Atomic, batch: &Batch) {
        let bytes = atomic.bytes.min(4);
        let region = self.open(batch, atomic.site).region;
        if batch.groups().any(|(offset, _)| region.is_blank(offset, bytes)) {
            self.taint_blanks(batch, atomic.site, bytes, 1);
            if !atomic.is_exchange {
                let taint = std::mem::replace(&mut self.run.staging.taints[0], Taint::NONE);
                self.run.log.used_unwritten(taint.origin, self.run.program.sites[atomic.site as usize].pc);
            }
        }
    }

    fn semantics(&self, site: u32) -> Semantics {
        self.run.program.sites[site as usize].strong.expect("the access is strong")
    }

    /// The lanes of a strong read observe the releases at their addresses.
    #[inline(never)]
    pub fn observe(&mut self, batch: &Batch, site: u32) {
        if !self.run.detector.history.has_published(batch.space == Space::Shared) {
            return;
        }
        for lane in lanes::each(batch.lanes) {
            if let Some(word) = self.word(batch, lane) {
                let (thread, semantics) = (self.thread(lane), self.semantics(site));
                self.block.clock.observe(thread, word, semantics, &mut self.run.detector.history);
            }
        }
    }

    /// The lanes of a strong write publish a release, by their own semantics or by an earlier fence.
    #[inline(never)]
    pub fn publish(&mut self, batch: &Batch, site: u32) {
        let Semantics { order, scope } = self.semantics(site);
        let (clock, history) = (&mut self.block.clock, &mut self.run.detector.history);
        let released = order.release.then(|| clock.release(self.warp.index, batch.lanes, history));
        // A fence before the block's last barrier orders nothing that the barrier did not.
        let stays_in_block = batch.space == Space::Shared && clock.cluster.len() == 1;
        if history.is_empty() || stays_in_block && released.is_none() && !clock.is_informed(self.warp.index) {
            return;
        }
        let continues = self.run.program.sites[site as usize].kind == AccessKind::Atomic;
        for lane in lanes::each(batch.lanes) {
            if let Some(word) = self.word(batch, lane) {
                let write = Publication { scope, released, continues };
                self.block.clock.publish(self.thread(lane), word, write, &mut self.run.detector.history);
            }
        }
    }
}
