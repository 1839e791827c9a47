//! Records coverage as a launch runs.

use std::collections::HashMap;

use crate::coverage::{Comparison, Coverage, Number, Operands, Sides, Site};
use crate::lanes::{self, Mask};
use crate::launch::Observe;
use crate::numeric::Format;
use crate::program::{Action, Predicate, Probe, Program, Registers};
use crate::syntax::ast::Type;

pub struct Observer {
    /// For each instruction.
    seen: Vec<Seen>,
    comparisons: Option<HashMap<u32, Comparison>>,
}

#[derive(Clone, Copy, Default)]
struct Seen {
    ran: bool,
    sides: Sides,
}

impl Observer {
    pub fn new(program: &Program, observe: Observe) -> Option<Self> {
        let seen = || vec![Seen::default(); program.instructions.len()];
        (observe != Observe::Nothing)
            .then(|| Self { seen: seen(), comparisons: (observe == Observe::Comparisons).then(HashMap::new) })
    }

    /// Records that the lanes of `mask` reached `pc`, and that `active` passed its guard. Called after a
    /// comparison or a selection has run.
    #[inline]
    pub fn record(&mut self, pc: u32, probe: &Probe, registers: &Registers, mask: Mask, active: Mask) {
        let (voters, ayes) = match *probe {
            Probe::Guard => (mask, active),
            Probe::Select(result) | Probe::Compare { result, .. } => {
                (active, active & registers.test(result))
            }
        };
        let seen = &mut self.seen[pc as usize];
        seen.ran |= active != 0;
        seen.sides.when_true |= ayes != 0;
        seen.sides.when_false |= ayes != voters;

        if let (Some(comparisons), &Probe::Compare { left, right, ty, .. }) = (&mut self.comparisons, probe) {
            let comparison = comparisons.entry(pc).or_default();
            let (left, right) = (registers.column::<u64>(left), registers.column::<u64>(right));
            let format = Format::of(ty);
            let distance = |lane| distance(ty, format, left(lane), right(lane));
            for (result, lanes) in [(true, ayes), (false, voters & !ayes)] {
                if let Some(lane) = lanes::each(lanes).min_by_key(|&lane| distance(lane)) {
                    let [left, right] = [left(lane), right(lane)].map(|bits| number(ty, format, bits));
                    comparison.record(result, Operands { left, right, distance: distance(lane) });
                }
            }
        }
    }

    /// Whether this unguarded instruction is fully covered already.
    #[inline]
    pub fn has_seen_all(&self, pc: u32, probe: &Probe) -> bool {
        let sides = self.seen[pc as usize].sides;
        match probe {
            Probe::Guard => true,
            Probe::Compare { .. } if self.comparisons.is_some() => false,
            Probe::Select(_) | Probe::Compare { .. } => sides.when_true && sides.when_false,
        }
    }

    pub fn finish(self, program: &Program) -> Coverage {
        let location = |pc: usize| program.notes[pc].location as usize;
        let site = |pc: usize| Site {
            index: pc as u32,
            kernel: program.name.clone(),
            location: program.locations[location(pc)].clone(),
        };
        let mut reached = vec![false; program.locations.len()];
        let mut branches = Vec::new();
        for (pc, (seen, instruction)) in self.seen.iter().zip(&program.instructions).enumerate() {
            let came = seen.sides != Sides::default();
            reached[location(pc)] |=
                seen.ran || came && matches!(instruction.action, Action::Branch(_) | Action::Exit);
            if came
                && (instruction.guard != Predicate::TRUE || !matches!(program.notes[pc].probe, Probe::Guard))
            {
                branches.push((site(pc), seen.sides));
            }
        }
        let lines = program.locations.iter().zip(reached).filter(|&(_, reached)| reached);
        let comparisons = self.comparisons.into_iter().flatten();
        Coverage {
            lines: lines.map(|(location, _)| location.clone()).collect(),
            branches: branches.into_iter().collect(),
            comparisons: comparisons.map(|(pc, comparison)| (site(pc as usize), comparison)).collect(),
        }
    }
}

#[inline(always)]
fn distance(ty: Type, format: Option<Format>, left: u64, right: u64) -> u64 {
    match format {
        None => ty.integer(left).abs_diff(ty.integer(right)) as u64,
        Some(format) => {
            let [left, right] = [left, right].map(|bits| format.rank(bits));
            let has_nan = left.unsigned_abs().max(right.unsigned_abs()) > format.infinity();
            if has_nan { u64::MAX } else { left.abs_diff(right) }
        }
    }
}

fn number(ty: Type, format: Option<Format>, bits: u64) -> Number {
    match format {
        Some(format) => Number::Float(format.value(bits)),
        None if ty.is_signed() => Number::Signed(ty.integer(bits) as i64),
        None => Number::Unsigned(ty.integer(bits) as u64),
    }
}
