//! Pure functions from a row's inputs and a sampler's outputs to what is wrong with them.

pub mod drawn;
pub mod harm;
pub mod mask;
pub mod peers;
pub mod probabilities;
mod scan;
#[cfg(test)]
mod tests;
mod ties;
pub mod tolerance;
mod truth;

use evidence::Rules;
pub use truth::Truth;
