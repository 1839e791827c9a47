//! Timing a sampler: one batch is staged, then run again and again.

use std::time::Instant;

use anyhow::{Context, Result, anyhow};
use evidence::{Cache, Function, Options};
use serde::{Deserialize, Serialize};

use super::{Profile, Sampler};
use crate::call::{Answer, Batch, Call, Output, VerifyCall};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Staged {
    /// The call is replayed as a graph.
    pub graph: bool,
    /// Device memory: the logits, and all that the sampler takes.
    pub peak_bytes: Option<u64>,
    /// The peak includes memory held from earlier calls, so it must be measured again in a fresh worker.
    #[serde(default)]
    pub is_inflated: bool,
    /// Bytes read and written in a second by a large device copy.
    pub bandwidth: Option<f64>,
}

pub trait Timer: Sampler {
    /// Prepares a batch for timing. A timed `sample` makes one draw per row.
    fn stage(&mut self, batch: &Batch, function: Function) -> Result<Staged>;
    /// One call on a fresh copy of the batch, in microseconds.
    fn time(&mut self, cache: Cache) -> Result<f64>;
    /// The answer of the last timed call.
    fn timed_output(&mut self) -> Result<Output>;
}

/// Times a CPU sampler by the wall clock.
pub struct WallClock<S> {
    sampler: S,
    staged: Option<(Batch, Function)>,
    output: Option<Output>,
}

impl<S> WallClock<S> {
    pub fn new(sampler: S) -> Self {
        Self { sampler, staged: None, output: None }
    }
}

impl<S: Sampler> Sampler for WallClock<S> {
    fn profile(&self) -> &Profile {
        self.sampler.profile()
    }

    fn call(&mut self, call: Call) -> Result<Answer> {
        self.sampler.call(call)
    }

    fn verify(&mut self, call: VerifyCall) -> Result<Answer> {
        self.sampler.verify(call)
    }
}

impl<S: Sampler> Timer for WallClock<S> {
    fn stage(&mut self, batch: &Batch, function: Function) -> Result<Staged> {
        self.staged = Some((batch.clone(), function));
        Ok(Staged::default())
    }

    fn time(&mut self, _cache: Cache) -> Result<f64> {
        let (batch, function) = self.staged.as_ref().context("no batch is staged")?;
        let started = Instant::now();
        let output = self
            .sampler
            .call(Call { function: *function, batch, draws: 1, options: &Options::default() })?
            .output;
        let elapsed = started.elapsed();
        self.output = Some(output.map_err(|fault| anyhow!(fault.detail))?);
        Ok(1e6 * elapsed.as_secs_f64())
    }

    fn timed_output(&mut self) -> Result<Output> {
        self.output.take().context("nothing was timed")
    }
}
