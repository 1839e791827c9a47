//! One call of a sampler, and what comes back.

mod batch;
mod drafted;
mod state;

use std::collections::BTreeSet;

pub use batch::{Batch, PADDING};
pub use drafted::{Drafts, PLACEHOLDER, VerifyCall};
use evidence::{Activity, Check, Cost, Failure, FaultKind, Function, Hazard, Options};
use serde::{Deserialize, Serialize};
pub use state::{RowState, rounded};

#[derive(Clone, Copy)]
pub struct Call<'c> {
    pub function: Function,
    pub batch: &'c Batch,
    /// For each row, from a function that draws. For `logprobs`, the number of likeliest tokens.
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

/// What ran during a call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Trace {
    #[serde(flatten)]
    pub activity: Activity,
    /// The paths, in the sampler's source tree, of the files whose code ran.
    pub files: BTreeSet<String>,
    pub hazards: Vec<Hazard>,
    /// Those of them that the even schedule showed.
    #[serde(skip)]
    pub even_hazards: Vec<Hazard>,
    /// Empty unless the sampler is instrumented.
    pub probes: samplegate_ptx::Readings,
    /// Of one call that asked to be counted. It is not absorbed.
    pub cost: Cost,
}

impl Trace {
    /// Adds what ran in another call. The first receipts stand, and the first example of each hazard.
    pub fn absorb(&mut self, Self { activity, files, hazards, even_hazards, probes, .. }: Self) {
        self.probes.merge(&probes);
        for (kernel, count) in activity.launches {
            *self.activity.launches.entry(kernel).or_default() += count;
        }
        self.activity.routes.extend(activity.routes);
        if self.activity.receipts.is_empty() {
            self.activity.receipts = activity.receipts;
        }
        self.files.extend(files);
        add_places(&mut self.hazards, hazards);
        add_places(&mut self.even_hazards, even_hazards);
    }
}

/// Keeps the first hazard at each place.
pub fn add_places(known: &mut Vec<Hazard>, more: impl IntoIterator<Item = Hazard>) {
    for hazard in more {
        if !known.iter().any(|one| one.is_at_place_of(&hazard)) {
            known.push(hazard);
        }
    }
}

/// The error of a call that says nothing of the sampler. Its case did not run, and the run goes on.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.detail)]
pub struct NotRun(pub Fault);

/// The same number of values for each row, row after row.
#[derive(Clone, Debug)]
pub enum Output {
    /// Laid out as [`Batch::logits`] is, with the padding as the sampler left it.
    Floats(Vec<f32>),
    Ids(Vec<i64>),
    /// The drawn id, its score and its rank; then the likeliest ids; then their scores.
    Scores(Vec<f64>),
}

impl Output {
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Floats(values) => bytemuck::cast_slice(values),
            Self::Ids(ids) => bytemuck::cast_slice(ids),
            Self::Scores(scores) => bytemuck::cast_slice(scores),
        }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Floats(values) => bytemuck::cast_slice_mut(values),
            Self::Ids(ids) => bytemuck::cast_slice_mut(ids),
            Self::Scores(scores) => bytemuck::cast_slice_mut(scores),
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

/// A call that gave no usable output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{detail}")]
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

pub const OVERWRITES_PARAMETERS: &str = "overwrites its parameters";

impl From<&Fault> for Failure {
    fn from(fault: &Fault) -> Self {
        let (check, symptom) = match fault.kind {
            FaultKind::Crash => (Check::Crash, "crashes"),
            FaultKind::Hang => (Check::Hang, "hangs"),
            FaultKind::Exception => (Check::Exception, "raises an error"),
            FaultKind::Shape => (Check::Shape, "returns the wrong type or shape"),
            FaultKind::Bounds => (Check::Bounds, "touches memory outside its buffers"),
            FaultKind::Parameters => (Check::Bounds, OVERWRITES_PARAMETERS),
            FaultKind::Barrier => (Check::Barrier, "diverges at a barrier"),
            FaultKind::Unmodelled | FaultKind::Machine => unreachable!("a worker turns these into `NotRun`"),
        };
        Self { is_fault: true, ..Self::new(check, symptom, "an answer", &fault.detail, 1.0) }
    }
}
