//! Pure functions from a row's inputs and a sampler's outputs to what is wrong with them.

pub mod drawn;
pub mod edits;
pub mod harm;
pub mod logprobs;
pub mod mask;
pub mod peers;
pub mod probabilities;
mod scan;
pub mod streams;
#[cfg(test)]
mod tests;
mod ties;
pub mod tolerance;
mod truth;

use evidence::Rules;
pub use truth::Truth;
