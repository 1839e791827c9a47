//! Instructions that touch memory.

use super::registers::{Pair, Slot};
use crate::report::{AccessKind, Space};

#[derive(Clone, Copy, Debug)]
pub struct Address {
    /// `None` is generic.
    pub space: Option<Space>,
    pub base: Pair,
    pub offset: i64,
}

/// The threads among which an access is atomic, or a fence orders.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Block,
    Cluster,
    Device,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Order {
    pub acquire: bool,
    pub release: bool,
}

/// A strong access's ordering and scope, in the PTX memory model. `volatile` is relaxed, at device scope.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Semantics {
    pub order: Order,
    pub scope: Scope,
}

/// The static properties of a memory instruction, which shadow memory refers to by index.
#[derive(Clone, Copy, Debug)]
pub struct Site {
    pub pc: u32,
    pub kind: AccessKind,
    /// `None` for a weak access.
    pub strong: Option<Semantics>,
}

impl Site {
    /// Bits for a site's index, in shadow memory.
    pub const BITS: u32 = 15;
}

/// A load or a store, cut into pieces of at most a word.
#[derive(Clone, Debug)]
pub struct Transfer {
    pub site: u32,
    pub address: Address,
    /// 1, 2 or 4.
    pub piece_bytes: usize,
    pub pieces: Vec<Slot>,
    /// Whether a load extends with the sign.
    pub signed: bool,
    /// Registers that are wider than what is loaded into them.
    pub widened: Vec<Pair>,
}

impl Transfer {
    /// A vector has at most 256 bits.
    pub const MAX_PIECES: usize = 8;
}

/// From the old value, the operands, and whether the memory is global, to the new value.
pub type Update = Box<dyn Fn(u64, [u64; 2], bool) -> u64 + Send + Sync>;

/// `atom` or `red`.
pub struct Atomic {
    pub site: u32,
    pub address: Address,
    /// 2, 4 or 8.
    pub bytes: usize,
    /// The sink, for `red`.
    pub result: Pair,
    pub operands: [Pair; 2],
    pub update: Update,
    /// Histograms make these hot, so the machine adds without calling `update`.
    pub is_integer_sum: bool,
    /// Whether the new value is independent of the old.
    pub is_exchange: bool,
}

/// `ldmatrix` or `stmatrix`: a register for each matrix of 8 × 8 halves.
#[derive(Clone, Debug)]
pub struct Matrix {
    pub site: u32,
    pub address: Address,
    pub fragments: Vec<Slot>,
    pub transposed: bool,
}

/// `cp.async`
#[derive(Clone, Debug)]
pub struct AsyncCopy {
    pub read_site: u32,
    pub write_site: u32,
    pub from: Address,
    pub to: Address,
    /// 4, 8 or 16.
    pub bytes: usize,
    /// How many of them are read. The rest are zero.
    pub source_bytes: Slot,
}
