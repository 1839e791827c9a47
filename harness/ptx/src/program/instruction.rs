//! Decoded instructions.

use super::access::{AsyncCopy, Atomic, Matrix, Semantics, Transfer};
use super::collective::{Barrier, Collective};
use super::registers::{Pair, Predicate, Registers, Slot};
use crate::simd::Compiled;
use crate::syntax::ast::Type;

/// What the machine reads at every step. The rest is in the instruction's [`Note`].
pub struct Instruction {
    pub guard: Predicate,
    pub action: Action,
    /// Whether PTX leaves the result's exact bits to the hardware.
    pub is_approximate: bool,
}

pub enum Action {
    /// From registers to registers, and nothing else.
    Compute(Compiled<Registers>),
    Special(Pair, Special),
    Branch(u32),
    /// `brx.idx`
    Switch(Box<(Slot, Vec<u32>)>),
    Exit,
    Trap,
    FailAssertion,
    /// Its id, a condition's outcome, and a comparison's operands.
    Probe(Box<(u32, Slot, Option<[Pair; 2]>)>),
    Load(Box<Transfer>),
    Store(Box<Transfer>),
    Atomic(Box<Atomic>),
    LoadMatrix(Box<Matrix>),
    StoreMatrix(Box<Matrix>),
    StartCopy(Box<AsyncCopy>),
    CommitCopies,
    /// Finishes all but this many of the latest groups, or every copy.
    AwaitCopies(Option<u32>),
    Fence(Semantics),
    Barrier(Box<Barrier>),
    ClusterArrive {
        release: bool,
    },
    ClusterWait,
    Collective(Box<Collective>),
}

/// A value that depends on where the thread is. The numbers are axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Special {
    Thread(usize),
    BlockSize(usize),
    Block(usize),
    GridSize(usize),
    Cluster(usize),
    Clusters(usize),
    BlockInCluster(usize),
    ClusterSize(usize),
    Rank,
    Ranks,
    Lane,
    Warp,
    Warps,
    /// `%lanemask_lt` and the like: whether it includes the lower lanes, the lane itself, and the higher
    /// lanes.
    LaneMask([bool; 3]),
    ActiveMask,
    Sm,
    Sms,
    DynamicShared,
    TotalShared,
    /// The warp instructions that the launch has run.
    Clock,
}

/// What checkers and observers know of an instruction.
#[derive(Debug)]
pub struct Note {
    pub ptx_line: u32,
    /// An index into the program's locations.
    pub location: u32,
    pub flow: Flow,
    pub probe: Probe,
}

/// The predicate whose sides coverage records.
#[derive(Clone, Copy, Debug)]
pub enum Probe {
    /// The guard, if there is one.
    Guard,
    Select(Predicate),
    Compare {
        result: Predicate,
        left: Pair,
        right: Pair,
        ty: Type,
    },
}

/// A slot or a predicate, numbered together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cell(pub u32);

impl Cell {
    /// Stands for every constant.
    pub const CONSTANT: Self = Self(0);

    /// How many there are in a frame of this size.
    pub fn count(slots: usize, predicates: usize) -> usize {
        2 * slots.max(predicates)
    }
}

impl From<Slot> for Cell {
    fn from(slot: Slot) -> Self {
        if slot.is_uniform { Self::CONSTANT } else { Self(2 * slot.index() + 1) }
    }
}

impl From<Predicate> for Cell {
    fn from(predicate: Predicate) -> Self {
        Self(2 * predicate.index)
    }
}

/// How taint propagates through an instruction.
#[derive(Debug)]
pub enum Flow {
    /// Each input is given as its two halves, and taints the output only if both are tainted: one may be
    /// padding.
    Derive {
        inputs: Vec<[Cell; 2]>,
        outputs: Vec<Cell>,
        /// Masks and bit-field inserts may discard an input, so they taint the output only if every input is
        /// tainted.
        needs_all: bool,
    },
    /// Each `[to, from]`.
    Copy(Vec<[Cell; 2]>),
    /// Each `[to, when_true, when_false]`.
    Select(Predicate, Vec<[Cell; 3]>),
    /// `and.pred` and `or.pred`. A true input alone determines the output of `or`, so `and` negates both.
    Settle { output: Cell, inputs: [Predicate; 2] },
}
