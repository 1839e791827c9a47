//! A regression gate for top-k/top-p sampling kernels.

pub mod cases;
pub mod checks;
pub mod cleanup;
pub mod cli;
pub mod digest;
pub mod draws;
pub mod exit;
pub mod findings;
pub mod limits;
pub mod logits;
pub mod patch;
pub mod sampler;
pub mod source;
pub mod suite;
pub mod text;
pub mod tree;
