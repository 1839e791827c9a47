//! Exact temperature, top-k, top-p and min-p sampling on the CPU.

mod params;
mod semantics;

pub use params::Params;
pub use semantics::{RanksBy, Semantics, Stage, StageOrder, Ties, TopPMass};
