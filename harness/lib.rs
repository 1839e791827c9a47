//! A regression gate for top-k/top-p sampling kernels.
//!
//! The command line is the interface, and [`main`] is all of this crate's API. For the exact sampler as a library,
//! see `samplegate-reference`.

mod bench;
mod bundle;
mod call;
mod cases;
mod checks;
mod cleanup;
mod cli;
mod clock;
mod comparison;
mod deploy;
mod digest;
mod draws;
mod engines;
mod exhaustion;
mod exit;
mod functions;
#[cfg(test)]
mod fuzz;
mod gate_file;
mod git;
mod gpu_check;
mod imports;
mod job;
mod json;
mod limits;
mod lines;
mod logits;
mod pair;
mod patch;
mod progress;
mod report;
mod reproducer;
mod review;
mod route;
mod run;
mod sampler;
mod search;
mod setup;
mod shipped;
mod source;
mod speculation;
mod suite;
mod text;
mod tree;
mod verify;

pub use cli::main;

/// For this package's own benchmarks. It is no part of the API, and may change in any release.
#[doc(hidden)]
pub mod internals {
    pub use evidence::Rules;

    pub use crate::call::{Batch, Call};
    pub use crate::cases::real::models;
    pub use crate::cases::rows::Dice;
    pub use crate::checks::Truth;
    pub use crate::checks::mask::judge;
    pub use crate::digest::seeded_rng;
    pub use crate::engines::cuda::shipped_sampler;
    pub use crate::engines::open;
    pub use crate::sampler::{Device, Host, Sampler};
}
