//! How a sampler is called, and what comes back.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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

#[derive(Clone, Debug)]
pub struct Answer<T> {
    pub output: Result<T, Fault>,
    pub trace: Trace,
}

impl<T> Answer<T> {
    pub fn untraced(output: Result<T, Fault>) -> Self {
        Self { output, trace: Trace::default() }
    }

    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Answer<U> {
        Answer { output: self.output.map(convert), trace: self.trace }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Function {
    Mask,
    Sample,
}

#[derive(Clone, Debug)]
pub enum Output {
    Masked(Masked),
    /// The draws of each row, row after row.
    Ids(Vec<i64>),
}

impl Output {
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Masked(masked) => bytemuck::cast_slice(&masked.0),
            Self::Ids(ids) => bytemuck::cast_slice(ids),
        }
    }
}

/// The rows after masking, laid out as in [`super::Batch::logits`], with their padding as the sampler left it.
#[derive(Clone, Debug)]
pub struct Masked(pub Vec<f32>);

/// What ran during a call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Trace {
    /// Kernel name to number of launches.
    pub launches: BTreeMap<String, u64>,
    /// The paths, in the sampler's source tree, of the files whose code ran.
    pub files: BTreeSet<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub receipts: Vec<Receipt>,
}

impl Trace {
    /// Adds what ran in another call. The first receipts stand.
    pub fn absorb(&mut self, other: Self) {
        for (kernel, count) in other.launches {
            *self.launches.entry(kernel).or_default() += count;
        }
        self.files.extend(other.files);
        if self.receipts.is_empty() {
            self.receipts = other.receipts;
        }
    }
}

/// One row's record of the route that it took, as named numbers.
pub type Receipt = BTreeMap<String, i64>;

/// A call that gave no usable output, through the sampler's own doing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fault {
    pub kind: FaultKind,
    /// The message or traceback. It names files by their path in the source tree.
    pub detail: String,
}

impl Fault {
    pub fn new(kind: FaultKind, detail: impl Into<String>) -> Self {
        Self { kind, detail: detail.into() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FaultKind {
    /// The worker died.
    Crash,
    Hang,
    /// An exception was raised, or a launch failed.
    Exception,
    /// The result has the wrong type or shape.
    Shape,
    /// Memory outside a buffer was touched.
    Bounds,
    /// Threads of a block or warp did not meet at the same barrier.
    Barrier,
    /// k, p, the temperature, min-p or the seeds were overwritten.
    Parameters,
}
