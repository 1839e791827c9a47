//! How a batch is put to a sampler.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ThreadOrder, Variation};

/// How a batch is put to a sampler.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Recipe {
    pub options: Options,
    pub variations: Vec<Variation>,
    /// For each row, from a sampler that draws. The plan raises it to what the size allows.
    pub draws: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Options {
    /// The order in which threads and blocks take turns with no GPU. On the executor, `forward` is the even schedule.
    pub thread_order: ThreadOrder,
    /// How many multiprocessors the sampler is told of, which sets the slices of a row.
    /// A real GPU claims no more than it has.
    pub multiprocessors: Option<u32>,
    /// Further identical calls to queue first, each on a fresh copy of the input, with no wait between them.
    /// The answer is that of the last call.
    pub queued: u32,
    /// Asks for dispatch receipts, from a sampler that can write them.
    pub receipts: bool,
    /// Has the executor look for races and for uses of unwritten memory.
    pub checkers: bool,
    /// None for a sampler's first or only route.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub route: Option<String>,
    /// Makes the call as it would be timed, and has the executor give its cost.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub counted: bool,
}
