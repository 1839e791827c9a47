//! The barriers of a block. As on a GPU they count warps, and a warp arrives when all its lanes have.

use super::block::Block;
use super::log::Event;
use super::run::Run;
use super::turn::Turn;
use super::warp::{Group, Wait};
use crate::check::{Taint, View};
use crate::lanes::{self, Lanes, Mask, WARP};
use crate::program::{Action, Barrier, Program};
use crate::report::{AccessKind, HazardKind, Space};

const BARRIERS: u32 = 16;

#[derive(Default)]
pub struct Barriers {
    states: [State; BARRIERS as usize],
    /// Those that the block has used so far.
    in_use: Mask,
}

#[derive(Clone, Copy, Default)]
struct State {
    /// The warps that wait here.
    waiting: Mask,
    /// The warps that have arrived and gone on, and what they released.
    passed: Mask,
    released: View,
    /// `None` is every thread that has not exited.
    threads: Option<u32>,
}

impl Turn<'_, '_> {
    /// Returns the lanes that continue without waiting.
    pub fn arrive(&mut self, pc: u32, barrier: &Barrier, active: Mask) -> Mask {
        let operand = |slot| self.warp.registers.read(slot)[lanes::first(active)];
        let id = operand(barrier.id) % BARRIERS;
        let (barriers, warp) = (&mut self.block.barriers, self.warp.index);
        barriers.in_use |= 1 << id;
        let state = &mut barriers.states[id as usize];
        state.threads =
            barrier.threads.map(operand).filter(|&threads| (threads as usize) < self.run.geometry.threads());
        if barrier.waits {
            self.warp.park(pc, active, Wait::Barrier(id));
            return 0;
        }
        state.passed |= 1 << warp;
        if self.run.options.check {
            let history = &mut self.run.detector.history;
            let view = self.block.clock.release(warp, active, history);
            state.released = history.join(state.released, view);
        }
        active
    }
}

impl Block {
    /// Called after `warp` has run. Registers its arrival if it waits at a barrier, and releases each barrier
    /// that is complete.
    pub fn settle_barriers(&mut self, warp: usize, run: &mut Run<'_>) {
        let (barriers, own) = (&mut self.common.barriers, &self.warps[warp]);
        if let Some(&(_, wait @ Wait::Barrier(id))) = own.waiting.first()
            && own.waiting_for(wait).fold(0, |lanes, group| lanes | group.lanes) == own.alive
        {
            barriers.states[id as usize].waiting |= 1 << warp;
        }
        for id in lanes::each(barriers.in_use) {
            let state = self.common.barriers.states[id];
            let arrived = state.waiting | state.passed;
            let is_full = match state.threads {
                Some(threads) => arrived.count_ones() * WARP as u32 >= threads,
                None => self.common.alive & !arrived == 0,
            };
            if is_full && arrived != 0 {
                let next = &mut self.common.barriers.states[id];
                *next = State { threads: state.threads, ..State::default() };
                self.open(id as u32, state, run);
            }
        }
    }

    fn open(&mut self, id: u32, state: State, run: &mut Run<'_>) {
        run.counts.barriers += 1;
        run.progress += 1;
        let wait = Wait::Barrier(id);
        let Some((first_warp, first)) = self.waiters(state, wait).next() else { return };
        let barrier = barrier_at(run.program, first.pc);
        let stranger = self.waiters(state, wait).find(|&(warp, group)| {
            let must_match = barrier.aligned && (barrier.threads.is_none() || warp == first_warp);
            group.pc != first.pc
                && must_match
                && barrier_at(run.program, group.pc).aligned
                && run.log.place(group.pc) != run.log.place(first.pc)
        });
        if let Some(stranger) = stranger {
            let [event, other] = [stranger, (first_warp, first)].map(|(warp, group)| Event {
                kind: AccessKind::Barrier,
                pc: group.pc,
                thread: run.thread(self.common.serial, warp * WARP + lanes::first(group.lanes)),
            });
            run.log.hazard(HazardKind::DivergentBarrier, Space::Shared, id.into(), event, Some(other));
        }
        if barrier.vote.is_some() {
            self.vote(state, wait, run.program);
        }
        if run.options.check {
            self.order(state, run);
        }
        lanes::each(state.waiting).for_each(|warp| _ = self.warps[warp].wake(wait));
    }

    fn waiters(&self, state: State, wait: Wait) -> impl Iterator<Item = (usize, Group)> {
        lanes::each(state.waiting)
            .flat_map(move |warp| self.warps[warp].waiting_for(wait).map(move |group| (warp, group)))
    }

    /// `bar.red`
    fn vote(&mut self, state: State, wait: Wait, program: &Program) {
        let waiters: Vec<_> = self.waiters(state, wait).collect();
        let (mut ayes, mut voters, mut taint) = (0, 0, Taint::NONE);
        for &(warp, group) in &waiters {
            let (warp, input) = (&self.warps[warp], barrier_at(program, group.pc).input);
            ayes += (warp.registers.test(input) & group.lanes).count_ones();
            voters += group.lanes.count_ones();
            taint = taint.or(warp.taints.get(input).within(group.lanes));
        }
        for (warp, group) in waiters {
            let (warp, barrier) = (&mut self.warps[warp], barrier_at(program, group.pc));
            let carries = barrier.vote.is_some_and(|vote| vote.carries(ayes, voters));
            warp.registers.write(barrier.count, &Lanes::splat(ayes), group.lanes);
            warp.registers.set(barrier.flag, if carries { lanes::ALL } else { 0 }, group.lanes);
            warp.taints.set(barrier.count, taint.spread(), group.lanes);
            warp.taints.set(barrier.flag, taint.spread(), group.lanes);
        }
    }

    fn order(&mut self, state: State, run: &mut Run<'_>) {
        let (clock, history) = (&mut self.common.clock, &mut run.detector.history);
        if state.passed == 0 && state.waiting == self.common.alive {
            return clock.sync_block(history);
        }
        let mut view = state.released;
        for warp in lanes::each(state.waiting) {
            let released = clock.release(warp, lanes::ALL, history);
            view = history.join(view, released);
        }
        lanes::each(state.waiting).for_each(|warp| clock.acquire(warp, lanes::ALL, view, history));
    }
}

fn barrier_at(program: &Program, pc: u32) -> &Barrier {
    match &program.instructions[pc as usize].action {
        Action::Barrier(barrier) => barrier,
        _ => unreachable!("lanes wait for a barrier only at one"),
    }
}
