//! Decides whether an access races with the earlier ones in its cell of shadow memory.
//!
//! A cell keeps two reads: the latest, and the earlier unordered read whose thread is furthest from it. So if
//! any reader is in a different warp or block from a later writer, one of the two is. It also keeps two
//! writes: the latest, and either an atomic that was not ordered before it or an *echo*, which is a silent
//! store (one that wrote the value already there).
//!
//! A silent store conflicts only with later stores that change the value, so it is recorded as a read.

use std::collections::HashSet;
use std::hint::select_unpredictable;

use super::clock::Clock;
use super::history::History;
use super::stamp::{Distance, Stamp};
use crate::program::{Scope, Site};
use crate::report::AccessKind;

#[derive(Clone, Copy, Debug)]
pub struct Race {
    pub earlier: Stamp,
    pub later: Stamp,
    pub offset: usize,
}

#[derive(Default)]
pub struct Races {
    /// The pairs of sites already known to race, with the most recently repeated pair cached.
    known: HashSet<[usize; 2]>,
    latest: Option<[usize; 2]>,
    pub new: Vec<Race>,
}

/// The branch-free fast path, which decides nearly every access.
#[derive(Clone, Copy)]
pub struct Horizon {
    stale: u64,
    block: u64,
    span: u64,
    identity: u64,
}

impl Horizon {
    #[inline(always)]
    pub fn new(clock: &Clock, is_shared: bool) -> Self {
        let packing = clock.packing;
        let block = packing.start(clock.serial, 0);
        Self {
            // Shared memory's shadow is not cleared between clusters.
            stale: packing.start(if is_shared { clock.cluster.start } else { 0 }, 0),
            block,
            span: packing.start(clock.serial, clock.floor).wrapping_sub(block),
            identity: packing.identity(),
        }
    }

    /// Whether `earlier` is empty, by the same thread, or from before this block's last barrier.
    #[inline(always)]
    pub fn is_past(self, earlier: Stamp, now: Stamp) -> bool {
        (earlier.0 < self.stale)
            | (earlier.0.wrapping_sub(self.block) < self.span)
            | (self.apart(earlier, now) == 0)
    }

    #[inline(always)]
    fn apart(self, a: Stamp, b: Stamp) -> u64 {
        (a.0 ^ b.0) & self.identity
    }

    /// Which of two accesses to keep beside `now`: the one whose thread is further from it.
    #[inline(always)]
    pub fn furthest(self, latest: Stamp, other: Stamp, now: Stamp) -> Stamp {
        let is_further = self.is_past(other, now) | (self.apart(latest, now) >= self.apart(other, now));
        select_unpredictable(!self.is_past(latest, now) & is_further, latest, other)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Read,
    /// A silent store: it writes the value that is already there.
    Echo,
    Change,
}

impl Effect {
    pub fn of_write(changes: bool) -> Self {
        if changes { Self::Change } else { Self::Echo }
    }
}

pub struct Judge<'a> {
    pub horizon: Horizon,
    pub clock: &'a Clock,
    pub sites: &'a [Site],
    pub history: &'a mut History,
    pub races: &'a mut Races,
}

impl Judge<'_> {
    /// Checks an access against one cell, and records it there.
    #[inline(always)]
    pub fn examine(
        &mut self,
        reads: &mut [Stamp; 2],
        writes: &mut [Stamp; 2],
        now: Stamp,
        effect: Effect,
        offset: usize,
    ) {
        let (horizon, [write, other]) = (self.horizon, *writes);
        let is_store = self.kind(now) == AccessKind::Write;
        match effect {
            Effect::Change => {
                for earlier in [write, other, reads[0], reads[1]] {
                    if self.conflicts(earlier, now) && !self.is_in_lockstep(earlier, now) {
                        self.report(earlier, now, offset);
                    }
                }
                *writes = [now, Stamp::NONE];
                if self.sites[now.site()].strong.is_some() && write.0 >= horizon.stale {
                    // Later atomics may be unordered with this one, so it cannot replace the last write.
                    match self.kind(write) {
                        AccessKind::Atomic => writes[1] = horizon.furthest(write, other, now),
                        _ if self.sites[write.site()].strong.is_none() => reads[1] = write,
                        _ => {}
                    }
                }
                return;
            }
            Effect::Echo if is_store => {
                if !horizon.is_past(write, now) && self.kind(write) == AccessKind::Write {
                    let is_further =
                        other.0 < horizon.stale || horizon.apart(now, write) > horizon.apart(other, write);
                    writes[1] = if is_further { now } else { other };
                }
            }
            Effect::Read | Effect::Echo => {
                let echo = Some(other)
                    .filter(|&other| other.0 >= horizon.stale && self.kind(other) == AccessKind::Write);
                if self.conflicts(write, now)
                    && !echo.is_some_and(|echo| self.may_follow_echo(write, echo, now))
                {
                    self.report(write, now, offset);
                }
                if echo.is_none() && self.conflicts(other, now) {
                    self.report(other, now, offset);
                }
            }
        }
        *reads = [now, horizon.furthest(reads[0], reads[1], now)];
    }

    fn kind(&self, access: Stamp) -> AccessKind {
        self.sites[access.site()].kind
    }

    /// Whether both come from one atomic instruction, and lie within its scope.
    #[inline(always)]
    pub fn is_same_atomic(&self, earlier: Stamp, now: Stamp) -> bool {
        earlier.site() == now.site()
            && earlier.0 >= self.horizon.stale
            && self.kind(now) == AccessKind::Atomic
            && self.are_morally_strong(earlier, now)
    }

    /// Whether the two are unordered, not atomic with respect to each other, and not yet known to race.
    #[inline(always)]
    fn conflicts(&mut self, earlier: Stamp, now: Stamp) -> bool {
        !self.horizon.is_past(earlier, now)
            && !self.are_morally_strong(earlier, now)
            && self.races.latest != Some([earlier.site(), now.site()])
            && !self.clock.is_after(earlier, now.thread(), self.history)
    }

    /// "Morally strong" in the PTX memory model: both are strong, and each has the other's thread in its
    /// scope.
    #[inline(always)]
    fn are_morally_strong(&self, a: Stamp, b: Stamp) -> bool {
        let (Some(first), Some(second)) = (self.sites[a.site()].strong, self.sites[b.site()].strong) else {
            return false;
        };
        let serial = self.clock.packing.serial(a);
        match first.scope.min(second.scope) {
            Scope::Block => serial == self.clock.serial,
            Scope::Cluster => self.clock.cluster.contains(&serial),
            Scope::Device => true,
        }
    }

    /// A load by a whole warp is issued before any later store of that warp. Triton relies on it when
    /// several lanes hold one element, and one of them stores it back.
    fn is_in_lockstep(&self, earlier: Stamp, now: Stamp) -> bool {
        self.kind(earlier) == AccessKind::Read
            && !earlier.had_diverged()
            && self.clock.packing.distance(earlier, now) == Distance::Warp
    }

    /// A read is safe if it is ordered after any one of the threads that stored the same value. Only the two
    /// furthest apart are recorded, so a reader within their distance is assumed to have been a third.
    fn may_follow_echo(&mut self, write: Stamp, echo: Stamp, now: Stamp) -> bool {
        let packing = self.clock.packing;
        packing.distance(now, write) <= packing.distance(echo, write)
            || self.clock.is_after(echo, now.thread(), self.history)
    }

    fn report(&mut self, earlier: Stamp, later: Stamp, offset: usize) {
        let sites = [earlier.site(), later.site()];
        self.races.latest = Some(sites);
        if self.races.known.insert(sites) {
            self.races.new.push(Race { earlier, later, offset });
        }
    }
}
