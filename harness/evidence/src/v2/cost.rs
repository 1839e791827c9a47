//! What the executor counts during a call. These are counts of PTX, and no measure of time.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Function;

/// What a gate can limit the growth of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Count {
    /// Of kernels, memsets and copies.
    Launches,
    /// The distinct 32-byte sectors of each warp's access to global memory, summed.
    Sectors,
    /// Those of loads and atomics.
    SectorsRead,
    WarpInstructions,
    /// One for each thread, in shared or global memory.
    Atomics,
    /// Those that share their address with a lower lane of the same warp instruction.
    ContendedAtomics,
    /// One each time that a block's or a cluster's barrier opens.
    Barriers,
    /// The warp instructions of each launch's longest block, summed.
    LongestBlock,
}

impl Count {
    pub const ALL: [Self; 8] = [
        Self::Launches,
        Self::Sectors,
        Self::SectorsRead,
        Self::WarpInstructions,
        Self::Atomics,
        Self::ContendedAtomics,
        Self::Barriers,
        Self::LongestBlock,
    ];

    pub fn words(self) -> &'static str {
        match self {
            Self::Launches => "launches",
            Self::Sectors => "sectors",
            Self::SectorsRead => "sectors read",
            Self::WarpInstructions => "warp instructions",
            Self::Atomics => "atomics",
            Self::ContendedAtomics => "contended atomics",
            Self::Barriers => "barriers",
            Self::LongestBlock => "longest block",
        }
    }
}

/// One launch. A memset or a copy is one with no blocks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Launched {
    pub kernel: String,
    pub blocks: u64,
    pub threads: u32,
    /// Static and dynamic together.
    pub shared_bytes: u32,
    /// How many of its blocks one multiprocessor holds.
    pub resident_blocks: u32,
    pub sectors: u64,
    pub sectors_read: u64,
    pub warp_instructions: u64,
    pub atomics: u64,
    pub contended_atomics: u64,
    pub barriers: u64,
    pub longest_block: u64,
}

impl Launched {
    pub fn count(&self, count: Count) -> u64 {
        match count {
            Count::Launches => 1,
            Count::Sectors => self.sectors,
            Count::SectorsRead => self.sectors_read,
            Count::WarpInstructions => self.warp_instructions,
            Count::Atomics => self.atomics,
            Count::ContendedAtomics => self.contended_atomics,
            Count::Barriers => self.barriers,
            Count::LongestBlock => self.longest_block,
        }
    }
}

/// The calls of one of torch's own operators on device tensors. They run on the CPU, so only their sizes are known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Operator {
    pub calls: u64,
    pub operand_bytes: u64,
    pub result_bytes: u64,
}

/// The work of one call.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Cost {
    /// In order.
    pub launches: Vec<Launched>,
    /// By the operator's name.
    pub uncounted: BTreeMap<String, Operator>,
}

impl Cost {
    pub fn total(&self, count: Count) -> u64 {
        self.launches.iter().fold(0, |total, launch| total.saturating_add(launch.count(count)))
    }
}

/// Both samplers' costs, on the card that the executor models.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Costs {
    pub card: String,
    pub multiprocessors: u32,
    pub threads_per_multiprocessor: u32,
    pub calls: Vec<CountedCall>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CountedCall {
    /// None where neither sampler has routes.
    pub route: Option<String>,
    /// A `sample` makes one draw a row.
    pub function: Function,
    pub filter: String,
    pub rows: String,
    pub batch: usize,
    pub vocab: usize,
    pub baseline: Counted,
    pub candidate: Counted,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Counted {
    Answered {
        cost: Cost,
        wrong_answer: Option<String>,
    },
    /// Why there is no count.
    Not(String),
}

impl Counted {
    pub fn cost(&self) -> Option<&Cost> {
        if let Self::Answered { cost, .. } = self { Some(cost) } else { None }
    }

    pub fn wrong_answer(&self) -> Option<&str> {
        if let Self::Answered { wrong_answer, .. } = self { wrong_answer.as_deref() } else { None }
    }
}

impl CountedCall {
    pub fn name(&self) -> String {
        let route = self.route.as_ref().map_or(String::new(), |route| format!("{route}/"));
        let function = match self.function {
            Function::Mask => "mask",
            Function::Probs => "probs",
            Function::Sample => "sample",
            Function::Logprobs => "logprobs",
        };
        format!("{route}{function}/{}/{}/b{}-v{}", self.filter, self.rows, self.batch, self.vocab)
    }

    /// The candidate's count over the baseline's: 1 if both are 0, and infinite if the baseline's alone is.
    pub fn growth(&self, count: Count) -> Option<f64> {
        let (old, new) = (self.baseline.cost()?.total(count), self.candidate.cost()?.total(count));
        Some(if old == new { 1.0 } else { new as f64 / old as f64 })
    }

    pub fn logit_bytes(&self) -> f64 {
        4.0 * self.batch as f64 * self.vocab as f64
    }

    /// What is wrong with the candidate's answer, where the baseline's is right.
    pub fn newly_wrong(&self) -> Option<&str> {
        let was_right = matches!(self.baseline, Counted::Answered { wrong_answer: None, .. });
        self.candidate.wrong_answer().filter(|_| was_right)
    }
}

impl Costs {
    /// The share of the card's warp slots that a launch can fill at once.
    pub fn occupancy(&self, launch: &Launched) -> f64 {
        let multiprocessors = f64::from(self.multiprocessors);
        let blocks = (launch.blocks as f64).min(f64::from(launch.resident_blocks) * multiprocessors);
        let threads = 32.0 * f64::from(launch.threads.div_ceil(32));
        blocks * threads / (multiprocessors * f64::from(self.threads_per_multiprocessor))
    }
}

/// Which calls are counted. Each list that is empty leaves that to the suite.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CountScope {
    pub batches: Vec<usize>,
    pub vocabs: Vec<usize>,
    /// Patterns of the calls' names.
    pub calls: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CountLimits {
    /// The largest ratio of the candidate's count to the baseline's, in any call.
    pub max_growth: BTreeMap<Count, f64>,
    pub scope: CountScope,
}
