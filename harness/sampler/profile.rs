//! What a sampler says of itself once it has loaded.

use std::collections::BTreeMap;
use std::fmt;

use samplegate_reference::Semantics;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Function;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Profile {
    pub semantics: Semantics,
    pub abilities: Abilities,
    pub pace: Pace,
    pub execution: Execution,
    /// Each kernel's name, and a hash of its code and of all that it calls, comments aside.
    #[serde(default)]
    pub kernels: BTreeMap<String, String>,
    #[serde(default)]
    pub build: Build,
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

impl Profile {
    /// Of a sampler that is compiled into samplegate.
    pub fn on_cpu(semantics: Semantics, abilities: Abilities, pace: Pace) -> Self {
        Self {
            semantics,
            abilities,
            pace,
            execution: Execution::Cpu,
            kernels: BTreeMap::new(),
            build: Build::default(),
        }
    }
}

/// Picks the size of the plan. It follows from the kind of sampler and is never timed, so plans repeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Pace {
    Fast,
    /// Every draw filters the whole row again.
    PerDraw,
    /// Triton's interpreter: a tenth of a second or more for each row.
    Interpreted,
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

/// What built and loaded the sampler. Names only: no absolute paths.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Build {
    /// Name to version, such as `c++`, `nvrtc`, `python`, `numpy`, `torch` and `triton`.
    pub toolchain: BTreeMap<String, String>,
    pub flags: Vec<String>,
    /// The binaries that really loaded.
    pub modules: BTreeMap<String, Module>,
    /// File name to SHA-256 of the compiler's own files.
    pub compiler_files: BTreeMap<String, String>,
    /// Cache key to SHA-256 of each object that came from the compile cache.
    pub reused: BTreeMap<String, String>,
    /// The same, for objects that had to be compiled.
    pub rebuilt: BTreeMap<String, String>,
    /// Name to SHA-256 of samplegate's own code that stood between the harness and the sampler.
    pub adapters: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Module {
    pub path: String,
    pub sha256: String,
}
