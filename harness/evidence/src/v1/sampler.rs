//! What a sampler can do, where it ran, and what ran in it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Function {
    Mask,
    Sample,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Abilities {
    pub mask: bool,
    pub sample: bool,
    pub mask_takes_temperature: bool,
    pub mask_takes_min_p: bool,
    pub sample_takes_temperature: bool,
    pub sample_takes_min_p: bool,
    /// It can write dispatch receipts.
    pub receipts: bool,
}

impl Abilities {
    pub fn has(self, function: Function) -> bool {
        if function == Function::Mask { self.mask } else { self.sample }
    }

    pub fn takes_temperature(self, function: Function) -> bool {
        if function == Function::Mask { self.mask_takes_temperature } else { self.sample_takes_temperature }
    }

    pub fn takes_min_p(self, function: Function) -> bool {
        if function == Function::Mask { self.mask_takes_min_p } else { self.sample_takes_min_p }
    }
}

/// Where a sampler's code really ran.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "on", rename_all = "snake_case")]
pub enum Execution {
    Gpu {
        name: String,
        architecture: String,
        driver: String,
    },
    /// The GPU code path, against a test driver that has no GPU behind it.
    StandIn,
    /// CUDA source, compiled for the CPU.
    Emulated,
    /// Triton source, in Triton's interpreter.
    Interpreted,
    /// Code that was written for the CPU.
    Cpu,
}

impl Execution {
    pub fn is_gpu(&self) -> bool {
        matches!(self, Self::Gpu { .. })
    }
}

impl fmt::Display for Execution {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gpu { name, architecture, driver } => {
                write!(f, "One {name} GPU ({architecture}, driver {driver})")
            }
            Self::StandIn => f.write_str("No GPU: a stand-in driver emulated the CUDA source on the CPU"),
            Self::Emulated => f.write_str("No GPU: the CUDA source was emulated on the CPU"),
            Self::Interpreted => {
                f.write_str("No GPU: the Triton source ran in Triton's interpreter on the CPU")
            }
            Self::Cpu => f.write_str("No GPU: the sampler ran on the CPU"),
        }
    }
}

/// What ran during a call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Trace {
    /// Kernel name to number of launches.
    pub launches: BTreeMap<String, u64>,
    /// The paths, in the sampler's source tree, of the files whose code ran.
    pub files: BTreeSet<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub receipts: Vec<Dispatch>,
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

/// One row's dispatch receipt: the path that it took through the kernels, as named numbers.
pub type Dispatch = BTreeMap<String, i64>;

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
