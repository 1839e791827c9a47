//! The interpreter's loop: one warp runs until it waits, exits or gives way.

use super::block::{Common, SharedMemory};
use super::cluster::ClusterBarrier;
use super::log::Event;
use super::order::Pace;
use super::run::Run;
use super::warp::{Group, Wait, Warp};
use crate::check::Taint;
use crate::lanes::{self, Mask, WARP};
use crate::program::{Action, Cell, Instruction, Slot};
use crate::report::{AccessKind, Fault, FaultKind, Space};

/// Why a turn ended.
#[derive(Clone, Copy, PartialEq)]
pub enum Pause {
    /// Every lane waits or has exited.
    Blocked,
    Yielded,
    Spinning,
}

pub struct Turn<'t, 'a> {
    pub run: &'t mut Run<'a>,
    pub warp: &'t mut Warp,
    pub block: &'t mut Common,
    /// Of each block of the cluster.
    pub shared: &'t mut [SharedMemory],
    cluster: &'t mut ClusterBarrier,
    /// Whether the running group is less than the whole warp.
    pub is_diverged: bool,
    /// Whether this turn has stored, or has loaded.
    phase: Option<bool>,
}

/// What a group does after an instruction.
enum Next {
    /// These of its lanes go on to the next instruction. The rest have been placed elsewhere.
    Proceed(Mask),
    Jump(u32),
    /// The instruction was a poll that found nothing new.
    Spin,
}

impl<'t, 'a> Turn<'t, 'a> {
    pub fn new(
        run: &'t mut Run<'a>,
        warp: &'t mut Warp,
        block: &'t mut Common,
        shared: &'t mut [SharedMemory],
        cluster: &'t mut ClusterBarrier,
    ) -> Self {
        Self { run, warp, block, shared, cluster, is_diverged: false, phase: None }
    }

    pub fn take(&mut self, pace: Pace) -> Result<Pause, Box<Fault>> {
        if self.warp.ready.is_empty() {
            self.warp.wake(Wait::Spin);
        }
        let (code, deadline) = (&self.run.program.instructions[..], self.block.instructions + pace.quantum);
        while let Some(Group { mut pc, lanes }) = self.warp.ready.pop() {
            self.is_diverged = lanes != self.warp.alive;
            // Where this group reaches another, and the two merge.
            let meeting = self.warp.ready.last().map_or(code.len() as u32, |group| group.pc);
            let pause = loop {
                pc = self.compute(pc, meeting, lanes);
                if pc >= meeting {
                    self.warp.resume(pc, lanes);
                    break None;
                }
                let instruction = &code[pc as usize];
                let is_late = self.block.instructions >= deadline;
                if self.gives_way(&instruction.action, pace, is_late) {
                    self.warp.resume(pc, lanes);
                    break Some(Pause::Yielded);
                }
                match self.step(pc, instruction, lanes)? {
                    Next::Proceed(going) if going == lanes => pc += 1,
                    Next::Proceed(going) => {
                        self.warp.resume(pc + 1, going);
                        break is_late.then_some(Pause::Yielded);
                    }
                    Next::Jump(target) if is_late && target <= pc => {
                        self.warp.resume(target, lanes);
                        break Some(Pause::Yielded);
                    }
                    Next::Jump(target) => pc = target,
                    Next::Spin => {
                        self.warp.park(pc, lanes, Wait::Spin);
                        self.warp.spun(self.run.progress);
                        break Some(Pause::Spinning);
                    }
                }
            };
            if let Some(pause) = pause {
                return Ok(pause);
            }
        }
        Ok(Pause::Blocked)
    }

    /// Runs arithmetic from `start`, and returns where it ends. Most of a launch's time is spent here.
    #[inline(always)]
    fn compute(&mut self, start: u32, end: u32, lanes: Mask) -> u32 {
        let program = self.run.program;
        let Warp { registers, taints, .. } = self.warp;
        let is_watched = taints.any() || self.run.observer.is_some();
        let (mut pc, mut approximate) = (start, false);
        for instruction in program.instructions.get(start as usize..end as usize).unwrap_or_default() {
            let Action::Compute(compute) = &instruction.action else { break };
            let active = lanes & registers.test(instruction.guard);
            if is_watched && taints.any() {
                taints.follow(&program.notes[pc as usize].flow, instruction.guard, registers, lanes);
            }
            if active != 0 {
                approximate |= instruction.is_approximate;
                compute(registers, active);
            }
            if is_watched && let Some(observer) = &mut self.run.observer {
                observer.record(pc, &program.notes[pc as usize].probe, registers, lanes, active);
            }
            pc += 1;
        }
        self.run.approximate |= approximate;
        self.count(pc - start, lanes);
        pc
    }

    #[inline(always)]
    fn count(&mut self, instructions: u32, lanes: Mask) {
        let width = if lanes == lanes::ALL { WARP as u32 } else { lanes.count_ones() };
        self.block.instructions += u64::from(instructions);
        self.run.counts.warp_instructions += u64::from(instructions);
        self.run.counts.thread_instructions += u64::from(instructions) * u64::from(width);
    }

    /// Whether the turn ends before this access. Its guard has no say, so that warps stay in step.
    #[inline(always)]
    fn gives_way(&mut self, action: &Action, pace: Pace, is_late: bool) -> bool {
        let (stores, space) = match action {
            Action::Load(load) => (false, load.address.space),
            Action::Store(store) => (true, store.address.space),
            Action::LoadMatrix(_) => (false, None),
            Action::Atomic(_) | Action::StoreMatrix(_) => (true, None),
            _ => return false,
        };
        !matches!(space, Some(Space::Local | Space::Param))
            && self.phase.replace(stores).is_some_and(|stored| is_late || pace.in_phases && stored != stores)
    }

    /// Any instruction but arithmetic.
    #[inline(always)]
    fn step(&mut self, pc: u32, instruction: &Instruction, lanes: Mask) -> Result<Next, Box<Fault>> {
        let active = lanes & self.warp.registers.test(instruction.guard);
        self.count(1, lanes);
        self.consume(instruction.guard, lanes, pc);
        if let Some(observer) = &mut self.run.observer {
            observer.record(
                pc,
                &self.run.program.notes[pc as usize].probe,
                &self.warp.registers,
                lanes,
                active,
            );
        }
        let mut going = active;
        match &instruction.action {
            _ if active == 0 => {}
            Action::Compute(_) => unreachable!("`compute` stops only at other instructions"),
            Action::Special(output, special) => self.special(*output, *special, active),
            Action::Branch(target) if active == lanes => return Ok(Next::Jump(*target)),
            Action::Branch(target) => self.warp.resume(*target, std::mem::take(&mut going)),
            Action::Switch(switch) => self.switch(pc, switch.0, &switch.1, std::mem::take(&mut going))?,
            Action::Exit => self.exit(std::mem::take(&mut going)),
            Action::Trap => return Err(self.fault(FaultKind::Trap, pc, active)),
            Action::FailAssertion => return Err(self.fault(FaultKind::Assertion, pc, active)),
            Action::Load(load) if self.load(load, active) => return Ok(Next::Spin),
            Action::Atomic(atomic) if self.atomic(atomic, active) => return Ok(Next::Spin),
            Action::Load(_) | Action::Atomic(_) => {}
            Action::Store(store) => self.store(store, active),
            Action::LoadMatrix(matrix) => self.load_matrix(matrix, active),
            Action::StoreMatrix(matrix) => self.store_matrix(matrix, active),
            Action::StartCopy(copy) => self.start_copy(copy, active),
            Action::CommitCopies => self.warp.copies.commit(active),
            Action::AwaitCopies(spared) => self.await_copies(*spared, active),
            Action::Fence(fence) if self.run.options.check => {
                self.block.clock.fence(self.warp.index, active, *fence, &mut self.run.detector.history);
            }
            Action::Fence(_) => {}
            Action::Barrier(barrier) => going = self.arrive(pc, barrier, active),
            Action::ClusterArrive { release } => self.cluster_arrive(*release, active),
            Action::ClusterWait => going = self.cluster_wait(pc, active),
            Action::Collective(collective) => going = self.collective(pc, collective, active),
        }
        Ok(Next::Proceed(going | lanes & !active))
    }

    /// The instruction at `pc` acts on this register's value, which must then have been written.
    #[inline(always)]
    pub fn consume(&mut self, cell: impl Into<Cell>, lanes: Mask, pc: u32) {
        if self.warp.taints.any() {
            let cell = cell.into();
            let taint = self.warp.taints.get(cell).within(lanes);
            if taint.lanes != 0 {
                self.run.log.used_unwritten(taint.origin, pc);
                self.warp.taints.set(cell, Taint::NONE, lanes);
            }
        }
    }

    fn switch(&mut self, pc: u32, index: Slot, targets: &[u32], active: Mask) -> Result<(), Box<Fault>> {
        self.consume(index, active, pc);
        for lane in lanes::each(active) {
            match targets.get(self.warp.registers.read(index)[lane] as usize) {
                Some(&target) => self.warp.resume(target, 1 << lane),
                None => return Err(self.fault(FaultKind::Trap, pc, 1 << lane)),
            }
        }
        Ok(())
    }

    fn exit(&mut self, active: Mask) {
        self.await_copies(None, active);
        self.warp.alive &= !active;
        self.finish_collectives();
    }

    fn cluster_arrive(&mut self, release: bool, active: Mask) {
        self.warp.cluster_arrived |= active;
        self.cluster.is_in_use = true;
        if self.run.options.check {
            let (clock, history, warp) =
                (&mut self.block.clock, &mut self.run.detector.history, self.warp.index);
            let view = if release {
                clock.release(warp, active, history)
            } else {
                clock.fenced(warp, active, history)
            };
            self.cluster.arriving = history.join(self.cluster.arriving, view);
        }
    }

    /// Returns the lanes for which the barrier has already opened.
    fn cluster_wait(&mut self, pc: u32, active: Mask) -> Mask {
        let going = active & self.warp.cluster_opened;
        self.warp.cluster_opened &= !going;
        self.warp.park(pc, active & !going, Wait::Cluster);
        if self.run.options.check {
            self.block.clock.acquire(
                self.warp.index,
                going,
                self.cluster.opened,
                &mut self.run.detector.history,
            );
        }
        going
    }

    #[inline(always)]
    pub fn thread(&self, lane: usize) -> usize {
        self.warp.index * WARP + lane
    }

    pub fn event(&self, kind: AccessKind, pc: u32, lane: usize) -> Event {
        Event { kind, pc, thread: self.run.thread(self.block.serial, self.thread(lane)) }
    }

    fn fault(&self, kind: FaultKind, pc: u32, lanes: Mask) -> Box<Fault> {
        self.run.log.fault(kind, pc, self.run.thread(self.block.serial, self.thread(lanes::first(lanes))))
    }
}
