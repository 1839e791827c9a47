//! Exact temperature, top-k, top-p and min-p sampling on the CPU.

mod cut;
mod definition;
mod distribution;
mod error;
mod params;
mod semantics;
mod weights;

pub use cut::Cut;
pub use definition::cut;
pub use distribution::Distribution;
pub use error::Error;
pub use params::Params;
pub use semantics::{RanksBy, Semantics, Stage, StageOrder, Ties, TopPMass};
pub use weights::weights;
