//! Warp collectives, such as shuffles and votes. As on Volta and later, lanes may join one from different
//! instructions.

use super::turn::Turn;
use super::warp::{Group, Wait};
use crate::check::Taint;
use crate::lanes::{self, ALL, Lanes, Mask, ballot};
use crate::program::{Action, Collective, Exchange, Route, Vote};
use crate::report::{AccessKind, HazardKind, Space};
use crate::simd;

/// Each lane's operands.
struct Offers {
    lanes: Mask,
    low: Lanes,
    high: Lanes,
    ayes: Mask,
    taint: Taint,
}

impl<'a> Turn<'_, 'a> {
    /// Returns the lanes that continue without waiting.
    pub fn collective(&mut self, pc: u32, collective: &Collective, active: Mask) -> Mask {
        let is_complete = simd::run(
            #[inline(always)]
            || {
                let members = self.warp.registers.read(collective.members);
                let first = members[lanes::first(active)];
                let is_complete = first & self.warp.alive == active
                    && (collective.members.is_uniform || ballot(|lane| members[lane] != first) & active == 0);
                if is_complete {
                    self.deliver(collective, &self.offers(collective, active), active);
                }
                is_complete
            },
        );
        if is_complete {
            self.synchronize(active);
            return active;
        }
        let (members, mut rest) = (*self.warp.registers.read(collective.members), active);
        while rest != 0 {
            let named = members[lanes::first(rest)];
            let lanes = rest & ballot(|lane| members[lane] == named);
            if lanes & !named != 0 {
                let event = self.event(AccessKind::Barrier, pc, lanes::first(lanes & !named));
                self.run.log.hazard(HazardKind::DivergentBarrier, Space::Shared, 0, event, None);
            }
            self.warp.park(pc, lanes, Wait::Collective(named | lanes));
            rest &= !lanes;
        }
        self.finish_collectives();
        0
    }

    /// Runs each collective whose members have all arrived or exited.
    pub fn finish_collectives(&mut self) {
        while let Some((wait, groups)) = self.complete_collective() {
            let mut all = self.offers(self.collective_at(groups[0].pc), groups[0].lanes);
            for group in &groups[1..] {
                let own = self.offers(self.collective_at(group.pc), group.lanes);
                all = Offers {
                    lanes: all.lanes | own.lanes,
                    low: Lanes::select(own.lanes, &own.low, &all.low),
                    high: Lanes::select(own.lanes, &own.high, &all.high),
                    ayes: all.ayes | own.ayes,
                    taint: all.taint.or(own.taint),
                };
            }
            groups.iter().for_each(|group| self.deliver(self.collective_at(group.pc), &all, group.lanes));
            self.synchronize(all.lanes);
            self.warp.wake(wait);
        }
    }

    fn complete_collective(&self) -> Option<(Wait, Vec<Group>)> {
        self.warp.waiting.iter().find_map(|&(first, wait)| {
            let Wait::Collective(members) = wait else { return None };
            let exchange = self.collective_at(first.pc).exchange;
            let alike =
                self.warp.waiting_for(wait).filter(|group| self.collective_at(group.pc).exchange == exchange);
            let present = alike.fold(0, |lanes, group| lanes | group.lanes);
            (present == members & self.warp.alive).then(|| (wait, self.warp.waiting_for(wait).collect()))
        })
    }

    fn collective_at(&self, pc: u32) -> &'a Collective {
        match &self.run.program.instructions[pc as usize].action {
            Action::Collective(collective) => collective,
            _ => unreachable!("lanes wait for a collective only at one"),
        }
    }

    /// PTX guarantees memory ordering only for `bar.warp.sync`. Hardware gives it for every collective, and
    /// Triton's reductions rely on that.
    #[inline(always)]
    pub fn synchronize(&mut self, lanes: Mask) {
        if self.run.options.check {
            self.block.clock.sync_warp(
                self.warp.index,
                lanes,
                lanes == self.warp.alive,
                &mut self.run.detector.history,
            );
        }
    }

    #[inline(always)]
    fn offers(&self, collective: &Collective, lanes: Mask) -> Offers {
        let (registers, taints) = (&self.warp.registers, &self.warp.taints);
        let low = registers.read(collective.value.low);
        Offers {
            lanes,
            // A shuffle from an inactive lane gives an undefined value.
            low: if lanes == ALL {
                *low
            } else {
                Lanes::select(lanes, low, &Lanes::splat(self.run.memory.poison()))
            },
            high: *registers.read(collective.value.high),
            ayes: registers.test(collective.input) & lanes,
            taint: if taints.any() {
                taints.get(collective.value.low).or(taints.get(collective.input)).within(lanes)
            } else {
                Taint::NONE
            },
        }
    }

    #[inline(always)]
    fn deliver(&mut self, collective: &Collective, offers: &Offers, lanes: Mask) {
        let everyone = |flag: bool| if flag { ALL } else { 0 };
        let peers = |lane: usize| {
            offers.lanes
                & ballot(|other| {
                    (offers.low[other] == offers.low[lane]) & (offers.high[other] == offers.high[lane])
                })
        };
        let mut taint = offers.taint.spread();
        let (result, flag) = match collective.exchange {
            Exchange::Nothing => return,
            Exchange::Shuffle(mode) => {
                let Route { sources, in_range } = match &collective.route {
                    Some(route) => *route,
                    None => {
                        let [lane, bounds] = collective.selectors;
                        mode.route(self.warp.registers.read(lane), self.warp.registers.read(bounds))
                    }
                };
                if taint.lanes != 0 {
                    taint.lanes = ballot(|lane| lanes::has(offers.taint.lanes, sources[lane] as usize));
                }
                (offers.low.permuted(&sources), in_range)
            }
            Exchange::Vote(vote) => (
                Lanes::splat(offers.ayes),
                everyone(vote.carries(offers.ayes.count_ones(), offers.lanes.count_ones())),
            ),
            Exchange::Reduce(reduction) => {
                let values = lanes::each(offers.lanes).map(|lane| offers.low[lane]);
                (Lanes::splat(values.reduce(|a, b| reduction.combine(a, b)).unwrap_or(0)), 0)
            }
            Exchange::MatchAny => (Lanes::from_fn(peers), 0),
            Exchange::MatchAll => {
                let agree = everyone(peers(lanes::first(offers.lanes)) == offers.lanes);
                (Lanes::splat(offers.lanes & agree), agree)
            }
            Exchange::Elect => {
                (Lanes::splat(lanes::first(offers.lanes) as u32), 1 << lanes::first(offers.lanes))
            }
        };
        self.warp.registers.write(collective.result, &result, lanes);
        self.warp.registers.set(collective.flag, flag, lanes);
        if self.warp.taints.any() {
            // Each bit of a ballot depends on one lane, and code masks off the lanes that it ignores.
            let is_ballot = collective.exchange == Exchange::Vote(Vote::Tally);
            let is_shuffle = matches!(collective.exchange, Exchange::Shuffle(_));
            self.warp.taints.set(
                collective.result,
                if is_ballot && offers.taint.lanes != offers.lanes { Taint::NONE } else { taint },
                lanes,
            );
            self.warp.taints.set(collective.flag, if is_shuffle { Taint::NONE } else { taint }, lanes);
        }
    }
}
