//! Tracks uninitialised values through a warp's registers, as Valgrind's Memcheck does.
//!
//! Correct code loads uninitialised memory and discards it: CUB's scans do, and so does any copy of a
//! struct's padding. So a load only taints its result, and the hazard is the use of a tainted value.

use crate::lanes::{ALL, Mask};
use crate::program::{Cell, Flow, Predicate, Registers, Slot};

/// The lanes of one register that hold an unwritten value.
#[derive(Clone, Copy, Debug, Default)]
pub struct Taint {
    pub lanes: Mask,
    /// The site of the load that some of them came from.
    pub origin: u32,
}

impl Taint {
    pub const NONE: Self = Self { lanes: 0, origin: 0 };

    #[inline(always)]
    pub fn within(self, lanes: Mask) -> Self {
        Self { lanes: self.lanes & lanes, ..self }
    }

    /// The taint of a result that is computed from all these lanes and broadcast to every lane.
    pub fn spread(self) -> Self {
        Self { lanes: if self.lanes == 0 { 0 } else { ALL }, ..self }
    }

    #[inline(always)]
    pub fn or(self, other: Self) -> Self {
        Self {
            lanes: self.lanes | other.lanes,
            origin: if self.lanes != 0 { self.origin } else { other.origin },
        }
    }
}

#[derive(Default)]
pub struct Taints {
    cells: Vec<Taint>,
    /// The number of tainted cells. Propagation is skipped while it is 0.
    tainted: usize,
}

impl Taints {
    pub fn reset(&mut self, cells: usize) {
        if self.any() {
            self.cells.clear();
        }
        self.cells.resize(cells, Taint::NONE);
        self.tainted = 0;
    }

    #[inline(always)]
    pub fn any(&self) -> bool {
        self.tainted != 0
    }

    #[inline(always)]
    pub fn get(&self, cell: impl Into<Cell>) -> Taint {
        self.cells[cell.into().0 as usize]
    }

    #[inline(always)]
    pub fn set(&mut self, cell: impl Into<Cell>, taint: Taint, mask: Mask) {
        let cell = cell.into();
        if cell != Slot::SINK.into() && cell != Predicate::SINK.into() {
            let old = &mut self.cells[cell.0 as usize];
            let new = taint.within(mask).or(old.within(!mask));
            self.tainted = self.tainted + usize::from(new.lanes != 0) - usize::from(old.lanes != 0);
            *old = new;
        }
    }

    /// Propagates taint through the arithmetic that `lanes` are about to run.
    pub fn follow(&mut self, flow: &Flow, guard: Predicate, registers: &Registers, lanes: Mask) {
        // A tainted guard taints the result, whether or not the instruction runs.
        let doubt = self.get(guard).within(lanes);
        let written = lanes & registers.test(guard) | doubt.lanes;
        let set = |taints: &mut Self, cell: Cell, taint: Taint| taints.set(cell, taint.or(doubt), written);
        match flow {
            Flow::Derive { inputs, outputs, needs_all } => {
                let inputs = inputs.iter().map(|&[low, high]| self.get(low).within(self.get(high).lanes));
                let taint = inputs.reduce(|a, b| if *needs_all { a.within(b.lanes) } else { a.or(b) });
                outputs.iter().for_each(|&output| set(self, output, taint.unwrap_or_default()));
            }
            Flow::Copy(moves) => {
                for &[to, from] in moves {
                    let taint = self.get(from);
                    set(self, to, taint);
                }
            }
            Flow::Select(choice, moves) => {
                let chosen = registers.test(*choice);
                for &[to, a, b] in moves {
                    let taint =
                        self.get(a).within(chosen).or(self.get(b).within(!chosen)).or(self.get(*choice));
                    set(self, to, taint);
                }
            }
            Flow::Settle { output, inputs } => {
                let settled = |input: Predicate| registers.test(input) & !self.get(input).lanes;
                let open = !(settled(inputs[0]) | settled(inputs[1]));
                let taint = self.get(inputs[0]).or(self.get(inputs[1])).within(open);
                set(self, *output, taint);
            }
        }
    }
}
