use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CardState, Costs, Execution, Function, Resources, Workload};

pub const BENCH_SCHEMA: &str = "samplegate.bench/v2";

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
    /// None where nothing was counted.
    pub costs: Option<Costs>,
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
