//! Version 1. It is released, so nothing in this folder is ever edited.

pub mod build;
mod case;
mod check;
mod draws;
pub mod identity;
pub mod kernel;
mod label;
pub mod manifest;
mod pattern;
mod plan;
mod recipe;
pub(crate) mod rederive;
mod results;
pub mod review;
mod sampler;
pub mod seal;
mod speed;
pub mod statistics;
pub mod verdict;

pub use case::*;
pub use check::*;
pub use draws::*;
pub use label::*;
pub use pattern::*;
pub use plan::*;
pub use recipe::*;
pub use results::*;
pub use sampler::*;
pub use speed::*;
