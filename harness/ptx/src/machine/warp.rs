//! A warp: groups of lanes, each at its own instruction.
//!
//! The group with the lowest program counter runs, and groups at the same `pc` merge. Compilers lay out code
//! so that this reconverges where a GPU does. Only speed and `activemask` depend on it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use super::staged::Copies;
use crate::check::Taints;
use crate::lanes::{Lanes, Mask};
use crate::program::{Cell, Predicate, RegisterFrame, Registers};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Group {
    pub pc: u32,
    pub lanes: Mask,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Wait {
    /// With this number.
    Barrier(u32),
    /// For the lanes of this mask.
    Collective(Mask),
    Cluster,
    /// It polls memory, and has yielded to the warp's other lanes.
    Spin,
}

/// The state of a warp's lanes at the cluster barrier.
#[derive(Clone, Copy, Default)]
pub struct Arrivals {
    pub arrived: Mask,
    /// Lanes that wait immediately after arriving, so that their release can be deferred until the barrier
    /// opens.
    pub deferred: Mask,
    /// Those for which it has opened, and which have not waited yet.
    pub opened: Mask,
}

#[derive(Default)]
pub struct Warp {
    pub index: usize,
    pub registers: Registers,
    pub taints: Taints,
    /// The lanes that have not exited.
    pub alive: Mask,
    /// By descending `pc`.
    pub ready: Vec<Group>,
    /// Each at the instruction that it waits in.
    pub waiting: Vec<(Group, Wait)>,
    pub cluster: Arrivals,
    pub copies: Copies,
    pub polls: Polls,
}

impl Warp {
    pub fn reset(&mut self, index: usize, alive: Mask, frame: &RegisterFrame, uniforms: &Arc<[Lanes]>) {
        let Registers { slots, predicates, uniforms: own } = &mut self.registers;
        slots.resize(frame.slots.max(slots.len()), Lanes::default());
        frame.read_first.iter().for_each(|slot| slots[slot.index() as usize] = Lanes::default());
        predicates.clear();
        predicates.resize(frame.predicates, 0);
        predicates[Predicate::TRUE.index as usize] = Mask::MAX;
        if !Arc::ptr_eq(own, uniforms) {
            *own = uniforms.clone();
        }
        self.taints.reset(Cell::count(frame.slots, frame.predicates));
        self.ready.clear();
        self.ready.push(Group { pc: 0, lanes: alive });
        self.waiting.clear();
        self.copies.reset();
        (self.index, self.alive, self.cluster) = (index, alive, Arrivals::default());
        self.polls = Polls::default();
    }

    #[inline]
    pub fn resume(&mut self, pc: u32, lanes: Mask) {
        if lanes == 0 {
            return;
        }
        let place = self.ready.iter().take_while(|group| group.pc > pc).count();
        match self.ready.get_mut(place) {
            Some(group) if group.pc == pc => group.lanes |= lanes,
            Some(_) => self.ready.insert(place, Group { pc, lanes }),
            None => self.ready.push(Group { pc, lanes }),
        }
    }

    pub fn park(&mut self, pc: u32, lanes: Mask, wait: Wait) {
        match self.waiting.iter_mut().find(|(group, reason)| group.pc == pc && *reason == wait) {
            Some((group, _)) => group.lanes |= lanes,
            None if lanes != 0 => self.waiting.push((Group { pc, lanes }, wait)),
            None => {}
        }
    }

    pub fn waiting_for(&self, wait: Wait) -> impl Iterator<Item = Group> {
        self.waiting.iter().filter(move |(_, reason)| *reason == wait).map(|&(group, _)| group)
    }

    /// Advances the lanes that are blocked on `wait` to their next instruction, and returns them.
    pub fn wake(&mut self, wait: Wait) -> Mask {
        let mut woken = 0;
        while let Some(index) = self.waiting.iter().position(|(_, reason)| *reason == wait) {
            let (group, _) = self.waiting.remove(index);
            self.resume(group.pc + 1, group.lanes);
            woken |= group.lanes;
        }
        woken
    }

    #[inline]
    pub fn can_run(&self) -> bool {
        !self.ready.is_empty() || self.waiting_for(Wait::Spin).next().is_some()
    }

    /// The group to report in a fault. A group at a barrier comes last, since it is only blocked by the
    /// others.
    pub fn whereabouts(&self) -> Option<Group> {
        let waiting =
            self.waiting.iter().min_by_key(|(_, wait)| matches!(wait, Wait::Barrier(_) | Wait::Cluster));
        self.ready.last().copied().or(waiting.map(|&(group, _)| group))
    }

    /// Notes that the warp yielded from a poll. If its whole state recurs with no progress anywhere, it is
    /// livelocked. Uses Brent's cycle detection.
    pub fn spun(&mut self, progress: u64) {
        let cycle = &mut self.polls.cycle;
        if cycle.progress != progress {
            *cycle = Cycle { progress, ..Cycle::default() };
            return;
        }
        cycle.spins += 1;
        // Most waits are short, and hashing is not free.
        if cycle.spins >= 8 && !cycle.is_closed {
            let mut hasher = DefaultHasher::new();
            (&self.registers.slots, &self.registers.predicates, &self.ready, &self.waiting).hash(&mut hasher);
            cycle.is_closed = cycle.state == Some(hasher.finish());
            if cycle.spins.is_power_of_two() {
                cycle.state = Some(hasher.finish());
            }
        }
    }

    pub fn is_stuck(&self, progress: u64) -> bool {
        !self.can_run() || self.polls.cycle.is_closed && self.polls.cycle.progress == progress
    }
}

/// Detects spin-waits.
#[derive(Default)]
pub struct Polls {
    /// The instruction, address and value of the latest strong reads.
    recent: [Option<[u32; 3]>; 4],
    count: usize,
    cycle: Cycle,
}

#[derive(Default)]
struct Cycle {
    progress: u64,
    spins: u64,
    state: Option<u64>,
    is_closed: bool,
}

impl Polls {
    /// Whether the warp should yield: it has read the same value again, or has polled many addresses.
    pub fn is_spinning(&mut self, poll: [u32; 3]) -> bool {
        if self.recent.contains(&Some(poll)) {
            return true;
        }
        self.count += 1;
        self.recent[self.count % self.recent.len()] = Some(poll);
        self.count.is_multiple_of(1024)
    }
}
