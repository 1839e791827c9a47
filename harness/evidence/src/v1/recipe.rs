//! How a batch is put to a sampler.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How a batch is put to a sampler.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Recipe {
    pub options: Options,
    pub variations: Vec<Variation>,
    /// For each row, from a sampler that draws. The plan raises it to what the size allows.
    pub draws: usize,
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
}

impl Variation {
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
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Options {
    /// The order in which emulated threads and blocks take turns. Other samplers ignore it.
    pub thread_order: ThreadOrder,
    /// How many multiprocessors an emulated or interpreted device claims, which sets the slices of a row.
    /// A real GPU ignores it.
    pub multiprocessors: Option<u32>,
    /// Further identical calls to queue first, each on a fresh copy of the input, with no wait between them.
    /// The answer is that of the last call.
    pub queued: u32,
    /// Asks for dispatch receipts, from a sampler that can write them.
    pub receipts: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ThreadOrder {
    #[default]
    Forward,
    Reversed,
    /// Shuffled with this seed.
    Shuffled(u32),
}
