//! One call of a sampler, and what comes back.

mod batch;

pub use batch::{Batch, PADDING};
use evidence::{Check, Failure, FaultKind, Function, Options, Trace};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy)]
pub struct Call<'c> {
    pub function: Function,
    pub batch: &'c Batch,
    /// For each row, from a function that draws.
    pub draws: usize,
    pub options: &'c Options,
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub output: Result<Output, Fault>,
    pub trace: Trace,
}

impl Answer {
    pub fn untraced(output: Result<Output, Fault>) -> Self {
        Self { output, trace: Trace::default() }
    }
}

/// The same number of values for each row, row after row.
#[derive(Clone, Debug)]
pub enum Output {
    /// Laid out as [`Batch::logits`] is, with the padding as the sampler left it.
    Floats(Vec<f32>),
    Ids(Vec<i64>),
}

impl Output {
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Floats(values) => bytemuck::cast_slice(values),
            Self::Ids(ids) => bytemuck::cast_slice(ids),
        }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Floats(values) => bytemuck::cast_slice_mut(values),
            Self::Ids(ids) => bytemuck::cast_slice_mut(ids),
        }
    }

    pub fn into_ids(self) -> Vec<i64> {
        if let Self::Ids(ids) = self { ids } else { Vec::new() }
    }

    /// The answer for one of the batch's `rows`.
    pub fn row(&self, row: usize, rows: usize) -> &[u8] {
        let length = self.bytes().len() / rows;
        &self.bytes()[row * length..][..length]
    }
}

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

impl From<&Fault> for Failure {
    fn from(fault: &Fault) -> Self {
        let (check, symptom) = match fault.kind {
            FaultKind::Crash => (Check::Crash, "crashes"),
            FaultKind::Hang => (Check::Hang, "hangs"),
            FaultKind::Exception => (Check::Exception, "raises an error"),
            FaultKind::Shape => (Check::Shape, "returns the wrong type or shape"),
            FaultKind::Bounds => (Check::Bounds, "touches memory outside its buffers"),
            FaultKind::Parameters => (Check::Bounds, "overwrites its parameters"),
            FaultKind::Barrier => (Check::Barrier, "diverges at a barrier"),
        };
        Self::new(check, symptom, "an answer", &fault.detail, 1.0)
    }
}
