//! How a sampler is called, and what comes back.

use evidence::{Check, Failure, FaultKind, Trace};
use serde::{Deserialize, Serialize};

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
