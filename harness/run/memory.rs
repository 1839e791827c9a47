//! How much of a card's memory a run takes, and whether that much is free.

use anyhow::{Result, bail};
use evidence::{Execution, FaultKind};

use super::Session;
use crate::call::{Fault, NotRun};
use crate::cases::Case;
use crate::sampler::{Sampler, card};

const MIB: u64 = 1 << 20;
/// A worker's context, its kernels and its allocator's slack.
const CONTEXT_BYTES: u64 = 640 * MIB;
/// Beside the batch, for its pristine copy and the sampler's scratch and results. A sort takes about this many.
const COPIES: u64 = 8;
/// Many draws are made from copies of a row, in batches of up to this size.
const LEAST_BATCH_BYTES: u64 = 16 * MIB;
/// The largest batch that is timed, and the sweep of the L2 cache.
const TIMED_BATCH_BYTES: u64 = 256 * MIB;
const SWEEP_BYTES: u64 = 512 * MIB;

impl Session<'_> {
    /// A sentence for the user, if the run is on a card. It is an error if the batches alone cannot fit.
    pub fn device_memory(&self) -> Result<Option<String>> {
        let is_on_card = |execution: &Execution| execution.is_gpu() || *execution == Execution::StandIn;
        let workers =
            self.workers.iter().filter(|worker| is_on_card(&worker.profile().execution)).count() as u64;
        if workers == 0 {
            return Ok(None);
        }
        let largest = |bytes: fn(&Case) -> usize| self.work.cases.iter().map(bytes).max().unwrap_or(0) as u64;
        let dense = largest(|case| 4 * case.rows * (case.vocab + case.padding));
        let span = dense.max(largest(|case| 4 * (case.rows - 1) * case.stride.unwrap_or(0)));
        let is_timed = self.job.policy.max_slowdown.or(self.job.policy.max_peak_mib).is_some();
        let (batch, sweep) = if is_timed { (TIMED_BATCH_BYTES, SWEEP_BYTES) } else { (LEAST_BATCH_BYTES, 0) };
        let need = workers * (CONTEXT_BYTES + span + COPIES * dense.max(batch) + sweep);
        let sentence = format!("This run needs about {} MiB of device memory", need.div_ceil(MIB));
        match card::free_memory() {
            Some(free) if free < workers * span => {
                let detail =
                    format!("{sentence}, and only {} MiB are free. Stop the server first.", free / MIB);
                bail!(NotRun(Fault::new(FaultKind::Machine, detail)))
            }
            Some(free) if free < need => Ok(Some(format!(
                "{sentence}, and only {} MiB are free. A case that does not fit will not run.",
                free / MIB
            ))),
            Some(free) => Ok(Some(format!("{sentence}, and {} MiB are free.", free / MIB))),
            None => Ok(Some(format!("{sentence}. NVML does not say how much is free."))),
        }
    }
}
