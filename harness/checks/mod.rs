//! Pure functions from a row's inputs and a sampler's outputs to what is wrong with them.

pub mod drawn;
pub mod harm;
pub mod mask;
pub mod peers;
mod scan;
#[cfg(test)]
mod tests;
mod ties;
pub mod tolerance;
mod truth;

use samplegate_reference::Semantics;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use truth::Truth;

/// What a sampler is held to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rules {
    pub semantics: Semantics,
    /// The band of tree sums, and not the wider one of serial sums.
    pub strict: bool,
}
