//! How a batch is put to a sampler.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Feature, ThreadOrder};

/// How a batch is put to a sampler.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Recipe {
    pub options: Options,
    pub variations: Vec<Variation>,
    /// For each row, from a sampler that draws. The plan raises it to what the size allows.
    pub draws: usize,
    /// How many of the likeliest tokens `logprobs` is asked for. None leaves that function out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub logprobs: Option<usize>,
}

/// Another way to put the same rows to a sampler, which must not change its answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Variation {
    Again,
    AfterAnotherCall,
    InNewWorker,
    RowsReversed,
    /// The last row, with no batchmates.
    LastAlone,
    /// Each row alone, one call after another, as a server decodes.
    InTurn,
    /// The rows repeated until the batch is over 64.
    Crowded,
    Threads(ThreadOrder),
    Queued(u32),
    /// The first draws in a call each, at positions that advance.
    Stepwise,
    /// In scattered slots that other requests held before, with the end of each history decoded step by step.
    InSlots,
    /// Followed by rows of junk, as in a batch that is smaller than its captured graph.
    PaddingRows,
}

impl Variation {
    /// The rows of a crowded batch: over every common threshold for a small one.
    pub const CROWD: usize = 67;

    /// What a function must take to be called in this way.
    pub fn needs(self) -> Option<Feature> {
        match self {
            Self::Stepwise => Some(Feature::Positions),
            Self::InSlots => Some(Feature::Slots),
            Self::PaddingRows => Some(Feature::PaddingRows),
            _ => None,
        }
    }

    pub fn phrase(self) -> &'static str {
        match self {
            Self::Again => "when called again",
            Self::AfterAnotherCall => "after another call",
            Self::InNewWorker => "in a new process",
            Self::RowsReversed => "with the rows reversed",
            Self::LastAlone => "alone in its batch",
            Self::InTurn => "with the rows called one by one",
            Self::Crowded => "in a larger batch",
            Self::Threads(ThreadOrder::Reversed) => "with threads reversed and other poison in memory",
            Self::Threads(_) => "with threads shuffled and other poison in memory",
            Self::Queued(_) => "after queued calls",
            Self::Stepwise => "with one draw a call and the position advanced",
            Self::InSlots => "in a slot that another request held",
            Self::PaddingRows => "with padding rows after the batch",
        }
    }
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
    /// A variation that the worker carries out: `InSlots` or `PaddingRows`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub manner: Option<Variation>,
}
