//! Version 2. What is the same as in version 1 is taken from there.

mod case;
mod check;
mod cost;
mod draws;
mod features;
mod hazard;
mod lines;
mod plan;
mod recipe;
pub(crate) mod rederive;
mod rejections;
mod results;
mod sampler;
mod serving;
mod speculation;
mod speed;
pub mod verdict;

pub use case::*;
pub use check::*;
pub use cost::*;
pub use draws::*;
pub use features::*;
pub use hazard::*;
pub use lines::*;
pub use plan::*;
pub use recipe::*;
pub use rejections::*;
pub use results::*;
pub use sampler::*;
pub use serving::*;
pub use speculation::*;
pub use speed::*;

pub use crate::v1::{
    Bin, Cache, CardState, Counts, CutToken, Dispatch, Label, PeerRules, PlannedDraws, Ratio, Reach,
    Resources, Rules, Ruling, Speed, Status, Suite, TestResult, ThreadOrder, Timing, Verdict, Workload,
    build, identity, kernel, manifest, matches, review, seal, statistics,
};
