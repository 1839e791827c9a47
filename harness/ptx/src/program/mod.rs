//! A decoded kernel, in the form that the machine runs.

mod access;
mod collective;
mod instruction;
mod registers;
mod value;
pub mod window;

use std::ops::Range;
use std::sync::Arc;

pub use access::{Address, AsyncCopy, Atomic, Matrix, Order, Scope, Semantics, Site, Transfer, Update};
pub use collective::{Barrier, Collective, Exchange, Reduction, Route, Shuffle, Vote};
pub use instruction::{Action, Cell, Flow, Instruction, Note, Probe, Special};
pub use registers::{Pair, Predicate, Registers, Slot};
pub use value::{Bf16, F16, F32, F32x2, F64, Value};

use crate::signature::Signature;
use crate::source::Location;

pub struct Program {
    pub name: Arc<str>,
    pub signature: Signature,
    /// The last one is always an exit.
    pub instructions: Vec<Instruction>,
    /// One for each instruction.
    pub notes: Vec<Note>,
    /// The instructions that touch memory.
    pub sites: Vec<Site>,
    /// Distinct, and each named by some note.
    pub locations: Vec<Location>,
    pub frame: RegisterFrame,
    pub uniforms: Vec<Uniform>,
    /// The module's variables that the kernel reaches.
    pub globals: Vec<Global>,
    pub shared: SharedLayout,
}

impl Program {
    /// The bytes from one thread's local memory to the next's.
    pub fn local_stride(&self) -> usize {
        (self.signature.local as usize).next_multiple_of(4)
    }
}

/// The registers of one warp.
#[derive(Clone, Debug, Default)]
pub struct RegisterFrame {
    pub slots: usize,
    pub predicates: usize,
    /// Slots that some path reads before writing. They are zeroed, so that a launch is deterministic.
    pub read_first: Vec<Slot>,
}

/// A word that is the same in every thread of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Uniform {
    Literal(u32),
    /// At this offset among the parameters.
    Param(u32),
    /// Half of an address in `globals[index]`.
    Global {
        index: usize,
        offset: i64,
        high: bool,
    },
}

/// A `.global` or `.const` variable.
#[derive(Clone, Debug, Default)]
pub struct Global {
    pub name: String,
    pub len: usize,
    /// The bytes after these are zero.
    pub initial: Vec<u8>,
    pub relocations: Vec<Relocation>,
}

/// At `at` goes the address of `globals[target]`, plus `offset`.
#[derive(Clone, Copy, Debug)]
pub struct Relocation {
    pub at: usize,
    pub target: usize,
    pub offset: i64,
}

/// Offsets into a block's shared memory.
#[derive(Clone, Debug, Default)]
pub struct SharedLayout {
    /// Red zones between variables, so that an overrun does not land in a neighbour.
    pub gaps: Vec<Range<usize>>,
    pub dynamic_start: u32,
}
