//! The interpreter's loop: one warp runs until it blocks, exits or is preempted.

use super::block::{Common, SharedMemory};
use super::cluster_barrier::ClusterBarrier;
use super::log::Event;
use super::order::Pace;
use super::run::Run;
use super::warp::{Group, Wait, Warp};
use crate::check::Taint;
use crate::lanes::{self, Mask, WARP};
use crate::program::{Action, Cell, Instruction, Pair, Predicate, Probe, Registers, Slot};
use crate::report::{AccessKind, Fault, FaultKind, Space};
use crate::simd::Compiled;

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
    /// The shared memory of each block of the cluster.
    pub shared: &'t mut [SharedMemory],
    pub cluster: &'t mut ClusterBarrier,
    /// Whether the running group is less than the whole warp.
    pub is_diverged: bool,
    /// Whether this turn has stored, or has loaded.
    phase: Option<bool>,
}

/// What a group does after an instruction.
enum Next {
    /// These lanes continue at the next instruction. The rest have been requeued.
    Proceed(Mask),
    Jump(u32),
    /// The instruction was a poll that saw no change.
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
        let deadline = self.block.instructions + pace.quantum;
        while let Some(group) = self.warp.ready.pop() {
            let before = self.block.instructions;
            let pause = self.advance(group, pace, deadline);
            let instructions = self.block.instructions - before;
            self.run.counts.warp_instructions += instructions;
            self.run.counts.thread_instructions += instructions * u64::from(group.lanes.count_ones());
            if let Some(pause) = pause? {
                return Ok(pause);
            }
        }
        Ok(Pause::Blocked)
    }

    /// Runs a group of lanes until it diverges, blocks or reconverges, or until the turn ends.
    #[inline(always)]
    fn advance(
        &mut self,
        Group { mut pc, lanes }: Group,
        pace: Pace,
        deadline: u64,
    ) -> Result<Option<Pause>, Box<Fault>> {
        let code = &self.run.program.instructions[..];
        let code = self.warp.ready.last().map_or(code, |next| &code[..next.pc as usize]);
        self.is_diverged = lanes != self.warp.alive;
        loop {
            let start = pc;
            pc = self.compute(code, pc, lanes);
            self.block.instructions += u64::from(pc - start);
            let is_late = self.block.instructions >= deadline;
            let Some(instruction) = code.get(pc as usize) else {
                self.warp.resume(pc, lanes);
                return Ok(None);
            };
            if !is_late && let Some(next) = self.plain_branch(pc, instruction, lanes) {
                self.block.instructions += 1;
                pc = next;
                continue;
            }
            if self.gives_way(&instruction.action, pace, is_late) {
                self.warp.resume(pc, lanes);
                return Ok(Some(Pause::Yielded));
            }
            self.block.instructions += 1;
            match self.step(pc, instruction, lanes)? {
                Next::Proceed(going) if going == lanes => pc += 1,
                Next::Proceed(going) => {
                    self.warp.resume(pc + 1, going);
                    return Ok(is_late.then_some(Pause::Yielded));
                }
                Next::Jump(target) if is_late && target <= pc => {
                    self.warp.resume(target, lanes);
                    return Ok(Some(Pause::Yielded));
                }
                Next::Jump(target) => pc = target,
                Next::Spin => {
                    self.warp.park(pc, lanes, Wait::Spin);
                    self.warp.spun(self.run.progress);
                    return Ok(Some(Pause::Spinning));
                }
            }
        }
    }

    /// Runs arithmetic from `pc`, and returns where it ends. Most of a launch's time is spent here.
    #[inline(always)]
    fn compute(&mut self, code: &[Instruction], mut pc: u32, lanes: Mask) -> u32 {
        loop {
            if !self.warp.taints.any() {
                pc = run_routine(code, &self.run.is_routine, pc, &mut self.warp.registers, lanes);
            }
            match code.get(pc as usize) {
                Some(instruction @ Instruction { action: Action::Compute(compute), .. }) => {
                    self.compute_with_care(pc, instruction, compute, lanes);
                }
                _ => return pc,
            }
            pc += 1;
        }
    }

    /// The slow path, for arithmetic that is guarded or observed, may carry taint, or has not run before.
    #[inline(always)]
    fn compute_with_care(
        &mut self,
        pc: u32,
        instruction: &Instruction,
        compute: &Compiled<Registers>,
        lanes: Mask,
    ) {
        let (Warp { registers, taints, .. }, guard) = (&mut *self.warp, instruction.guard);
        let (note, active) = (&self.run.program.notes[pc as usize], lanes & registers.test(guard));
        if taints.any() {
            taints.follow(&note.flow, guard, registers, lanes);
        }
        if active != 0 {
            self.run.approximate |= instruction.is_approximate;
            compute(registers, active);
        }
        let mut is_routine = guard == Predicate::TRUE;
        if let Some(observer) = &mut self.run.observer {
            observer.record(pc, &note.probe, registers, lanes, active);
            is_routine = is_routine && observer.has_seen_all(pc, &note.probe);
        }
        self.run.is_routine[pc as usize] = is_routine;
    }

    /// The next `pc`, if this is a branch that the lanes take uniformly.
    #[inline(always)]
    fn plain_branch(&mut self, pc: u32, instruction: &Instruction, lanes: Mask) -> Option<u32> {
        let Action::Branch(target) = instruction.action else { return None };
        let active = lanes & self.warp.registers.test(instruction.guard);
        if active != 0 && active != lanes || self.warp.taints.any() {
            return None;
        }
        if let Some(observer) = &mut self.run.observer {
            observer.record(pc, &Probe::Guard, &self.warp.registers, lanes, active);
        }
        Some(if active == 0 { pc + 1 } else { target })
    }

    /// Whether the warp is preempted before this access. The guard is ignored, so that warps stay in step.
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
            Action::Load(load) if self.plain_load(load, active) => {}
            Action::Probe(probe) => self.probe(**probe, active),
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
            Action::ClusterArrive { release } => self.cluster_arrive(pc, *release, active),
            Action::ClusterWait => going = self.cluster_wait(pc, active),
            Action::Collective(collective) => going = self.collective(pc, collective, active),
        }
        Ok(Next::Proceed(going | lanes & !active))
    }

    /// Reports a hazard if the instruction at `pc` uses this register while it is tainted.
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

    #[inline(never)]
    fn probe(&mut self, (id, outcomes, operands): (u32, Slot, Option<[Pair; 2]>), active: Mask) {
        let (reading, registers) = (self.run.probes.entry(id), &self.warp.registers);
        let outcomes = registers.read(outcomes);
        let ayes = active & lanes::ballot(|lane| outcomes[lane] != 0);
        for (outcome, voters) in [(true, ayes), (false, active & !ayes)] {
            let closest = reading.of(outcome).map(|[left, right]| (left - right).abs());
            match operands {
                _ if voters == 0 || closest == Some(0.0) => {}
                Some([left, right]) => {
                    let (left, right) = (registers.column::<u64>(left), registers.column::<u64>(right));
                    let operands = |lane| [left(lane), right(lane)].map(f64::from_bits);
                    let is_closer = |lane, gap: f64| (operands(lane)[0] - operands(lane)[1]).abs() < gap;
                    let closer =
                        closest.map_or(voters, |gap| voters & lanes::ballot(|lane| is_closer(lane, gap)));
                    lanes::each(closer).for_each(|lane| reading.record(outcome, operands(lane)));
                }
                None => reading.record(outcome, [f64::NAN; 2]),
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

/// Runs the fast-path instructions from `pc`, and returns the first `pc` after them.
#[inline(always)]
fn run_routine(
    code: &[Instruction],
    is_routine: &[bool],
    pc: u32,
    registers: &mut Registers,
    lanes: Mask,
) -> u32 {
    let (mut pc, is_routine) = (pc as usize, &is_routine[..code.len()]);
    while is_routine.get(pc) == Some(&true)
        && let Action::Compute(compute) = &code[pc].action
    {
        compute(registers, lanes);
        pc += 1;
    }
    pc as u32
}
