//! What a sampler can do, where it ran, and what ran in it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use samplegate_reference::Semantics;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Conventions, Dispatch, Features};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SamplerSummary {
    pub name: String,
    /// The engine's name.
    pub kind: String,
    /// Of the sampler's main file. None for one that is compiled into samplegate.
    pub sha256: Option<String>,
    pub execution: Execution,
    /// Of its first route, if it has several.
    pub abilities: Abilities,
    /// What it declares, which may differ from what it was held to.
    pub semantics: Semantics,
    /// Empty for a sampler with one way through it.
    pub routes: Vec<RouteSummary>,
    /// Empty for a sampler that verifies no drafts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub verifiers: Vec<super::VerifierSummary>,
    /// The parts of the engine that could not run here, a sentence each.
    pub left_out: Vec<String>,
    /// The engine's features that the run left switched off.
    pub features_off: Vec<String>,
    /// The paths, in its source tree, of the files whose code ran.
    pub files_run: BTreeSet<String>,
}

/// One way through an engine, which has semantics of its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RouteSummary {
    pub name: String,
    pub summary: String,
    pub abilities: Abilities,
    pub semantics: Semantics,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Function {
    Mask,
    /// The distribution after the filters.
    Probs,
    Sample,
    /// One draw, with its log-probability and rank, and those of the likeliest tokens.
    Logprobs,
}

impl Function {
    /// As the Python contract spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Mask => "mask",
            Self::Probs => "probs",
            Self::Sample => "sample",
            Self::Logprobs => "logprobs",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Abilities {
    pub mask: bool,
    pub sample: bool,
    pub probs: bool,
    pub mask_takes_temperature: bool,
    pub mask_takes_min_p: bool,
    pub sample_takes_temperature: bool,
    pub sample_takes_min_p: bool,
    pub probs_takes_temperature: bool,
    pub probs_takes_min_p: bool,
    /// It can write dispatch receipts.
    pub receipts: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub logprobs: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub logprobs_takes_temperature: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub logprobs_takes_min_p: bool,
    /// The optional inputs of each function.
    #[serde(skip_serializing_if = "Features::is_empty")]
    pub mask_takes: Features,
    #[serde(skip_serializing_if = "Features::is_empty")]
    pub probs_takes: Features,
    #[serde(skip_serializing_if = "Features::is_empty")]
    pub sample_takes: Features,
    #[serde(skip_serializing_if = "Features::is_empty")]
    pub logprobs_takes: Features,
    #[serde(skip_serializing_if = "Conventions::is_default")]
    pub conventions: Conventions,
}

impl Abilities {
    /// Whether it has the function, and whether that takes the temperature and min-p.
    fn of(self, function: Function) -> [bool; 3] {
        match function {
            Function::Mask => [self.mask, self.mask_takes_temperature, self.mask_takes_min_p],
            Function::Probs => [self.probs, self.probs_takes_temperature, self.probs_takes_min_p],
            Function::Sample => [self.sample, self.sample_takes_temperature, self.sample_takes_min_p],
            Function::Logprobs => [self.logprobs, self.logprobs_takes_temperature, self.logprobs_takes_min_p],
        }
    }

    /// What any of its functions takes.
    pub fn taken(self) -> Features {
        self.mask_takes | self.probs_takes | self.sample_takes | self.logprobs_takes
    }

    pub fn takes(self, function: Function) -> Features {
        match function {
            Function::Mask => self.mask_takes,
            Function::Probs => self.probs_takes,
            Function::Sample => self.sample_takes,
            Function::Logprobs => self.logprobs_takes,
        }
    }

    pub fn has(self, function: Function) -> bool {
        self.of(function)[0]
    }

    pub fn takes_temperature(self, function: Function) -> bool {
        self.of(function)[1]
    }

    pub fn takes_min_p(self, function: Function) -> bool {
        self.of(function)[2]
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
    /// The real compiler's PTX, run on the CPU under this card's limits.
    Executor {
        card: String,
        architecture: String,
    },
    /// CUDA source, compiled for the CPU as C++.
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

    /// Only the executor has the race and memory checkers, and counts.
    pub fn is_executor(&self) -> bool {
        matches!(self, Self::Executor { .. })
    }
}

impl fmt::Display for Execution {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gpu { name, architecture, driver } => {
                write!(f, "One {name} GPU ({architecture}, driver {driver})")
            }
            Self::StandIn => f.write_str("No GPU: a stand-in driver emulated the CUDA source on the CPU"),
            Self::Executor { card, architecture } => write!(
                f,
                "No GPU: the PTX executor emulated the compiled kernels on the CPU, for {architecture} and the limits of the {card}"
            ),
            Self::Emulated => f.write_str(
                "No GPU: the CUDA source was emulated on the CPU by the C++ emulator, which cannot see races",
            ),
            Self::Interpreted => {
                f.write_str("No GPU: the Triton source ran in Triton's interpreter on the CPU")
            }
            Self::Cpu => f.write_str("No GPU: the sampler ran on the CPU"),
        }
    }
}

/// What ran during the calls of a case.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Activity {
    /// Kernel name to number of launches.
    pub launches: BTreeMap<String, u64>,
    /// The routes that the engine's own code was seen to take.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub routes: BTreeSet<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub receipts: Vec<Dispatch>,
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
    /// PTX that the executor does not model. It says nothing of the sampler, and the case did not run.
    Unmodelled,
    /// A kill from outside, exhausted memory or an unusable card. Nor does this say anything of the sampler.
    Machine,
}
