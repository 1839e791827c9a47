use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Execution, Function};

pub const BENCH_SCHEMA: &str = "samplegate.bench/v1";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Benchmark {
    pub schema: String,
    pub function: Function,
    /// Two samplers are the same if the ratio of their times is within this of 1.
    pub margin: f64,
    pub baseline: Contender,
    pub candidate: Contender,
    /// What NVML says of the card. None without one.
    pub card: Option<CardState>,
    /// What was not measured, or may be off, a sentence each.
    pub warnings: Vec<String>,
    /// Empty where neither sampler has a time.
    pub workloads: Vec<Workload>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Contender {
    pub name: String,
    pub sha256: Option<String>,
    pub execution: Execution,
    /// The architecture that `kernels` was compiled for.
    pub architecture: Option<String>,
    pub kernels: BTreeMap<String, Resources>,
    /// For each kind of call, the launches of each kernel.
    pub launches: BTreeMap<String, BTreeMap<String, u64>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CardState {
    pub name: String,
    pub driver: String,
    /// The lowest and highest seen while timing.
    pub sm_clock_mhz: Option<[u32; 2]>,
    pub memory_clock_mhz: Option<u32>,
    pub power_limit_watts: Option<u32>,
    /// Every reason for throttling that was seen.
    pub throttling: Vec<String>,
    /// How many other processes held the card before the samplers loaded.
    pub other_processes: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Workload {
    /// `top-p`, `top-k` or `top-k-top-p`.
    pub filter: String,
    /// `flat` or `real`.
    pub rows: String,
    pub batch: usize,
    pub vocab: usize,
    /// None on a CPU.
    pub cache: Option<Cache>,
    /// Rounds that were dropped because the card was throttled.
    pub throttled: usize,
    /// The time to read and write the logits once, at the copy bandwidth of this run.
    pub floor_microseconds: Option<f64>,
    pub baseline: Option<Timing>,
    pub candidate: Option<Timing>,
    pub ratio: Option<Ratio>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Timing {
    /// None if every round was throttled.
    pub median_microseconds: Option<f64>,
    pub samples: usize,
    pub graph: bool,
    pub peak_bytes: Option<u64>,
    /// What is wrong with the answer of the timed call.
    pub wrong_answer: Option<String>,
}

/// The candidate's time over the baseline's, paired by round.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Ratio {
    pub median: f64,
    /// A 95% confidence interval. None if there were too few rounds for one.
    pub interval: Option<[f64; 2]>,
    pub finding: Speed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Speed {
    Faster,
    Slower,
    Same,
    Ambiguous,
}

/// What a kernel takes, in ptxas's words.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Resources {
    pub registers: u32,
    pub shared_bytes: u32,
    pub spill_bytes: u32,
}

/// What the L2 cache holds when the clock starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Cache {
    /// Nothing of the input.
    Cold,
    /// The input, as after the model's last layer.
    Hot,
}

impl Workload {
    pub fn name(&self) -> String {
        let cache = self.cache.map_or("", |cache| if cache == Cache::Cold { "/cold" } else { "/hot" });
        format!("{}/{}/b{}-v{}{cache}", self.filter, self.rows, self.batch, self.vocab)
    }
}
