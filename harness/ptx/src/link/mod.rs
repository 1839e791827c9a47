//! From a kernel's statements to one flat list of instructions, with every name resolved.
//!
//! Calls are inlined, variables get their addresses, and registers are packed by liveness.

mod allocate;
mod call;
mod flatten;
mod header;
mod layout;
mod locations;
mod names;

pub use flatten::link;

use crate::program::{Global, Pair, Predicate, RegisterFrame, SharedLayout, Special};
use crate::signature::Signature;
use crate::source::Location;
use crate::syntax::ast::{Literal, Type};

pub struct Linked<'a> {
    pub signature: Signature,
    pub operations: Vec<Operation<'a>>,
    /// For each label, the index of the operation that follows it.
    pub labels: Vec<u32>,
    /// The physical location of each virtual register.
    pub homes: Vec<Home>,
    pub frame: RegisterFrame,
    pub locations: Vec<Location>,
    pub globals: Vec<Global>,
    pub shared: SharedLayout,
}

/// The pseudo-opcode for a call to `__assertfail`. It contains a space, so no real opcode can clash with it.
pub const FAIL_ASSERTION: &str = "fail assertion";

pub struct Operation<'a> {
    pub guard: Option<Argument>,
    pub opcode: &'a str,
    pub arguments: Vec<Argument>,
    pub line: u32,
    pub location: u32,
}

impl<'a> Operation<'a> {
    /// The opcode without its modifiers.
    pub fn mnemonic(&self) -> &'a str {
        self.opcode.split('.').next().unwrap_or_default()
    }
}

#[derive(Clone, Debug)]
pub enum Argument {
    /// A virtual register, and whether it is negated.
    Register(usize, bool),
    /// `_`
    Sink,
    Literal(Literal),
    Special(Special),
    Symbol(Symbol, i64),
    Address(Box<Argument>, i64),
    List(Vec<Argument>),
    /// One label, or a table of them.
    Labels(Vec<usize>),
}

/// A variable's location: an index for a global, and an offset otherwise.
#[derive(Clone, Copy, Debug)]
pub enum Symbol {
    Global(usize),
    Shared(u32),
    DynamicShared,
    /// The arguments and results of calls lie here too.
    Local(u32),
    Param(u32),
}

#[derive(Clone, Copy, Debug)]
pub enum Home {
    Predicate(Predicate),
    /// Up to 32 bits, in `low`. Its `high` reads as zero.
    Narrow(Pair),
    Wide(Pair),
}

/// The register class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Predicate,
    Narrow,
    Wide,
}

impl Class {
    pub fn of(ty: Type) -> Self {
        match ty.bits() {
            1 => Self::Predicate,
            64 => Self::Wide,
            _ => Self::Narrow,
        }
    }
}
