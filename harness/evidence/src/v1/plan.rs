//! plan.json: what a run will do. It is fixed, and hashed, before the first kernel runs.

use std::collections::BTreeMap;

use samplegate_reference::Semantics;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Recipe;

pub const PLAN_SCHEMA: &str = "samplegate.plan/v1";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Plan {
    pub schema: String,
    /// The release of samplegate, which fixes how each case is generated.
    pub version: String,
    pub suite: Suite,
    pub seed: String,
    pub rules: Rules,
    pub policy: Policy,
    pub tolerances: BTreeMap<String, f64>,
    /// The chance of a false alarm, over all draw tests.
    pub alpha: f64,
    /// The user's logits files: name to SHA-256.
    pub logits: BTreeMap<String, String>,
    pub scaled_down: Vec<String>,
    /// Cases that are required, and that this run leaves out or the candidate cannot take.
    pub cannot_run: Vec<String>,
    pub cases: Vec<PlannedCase>,
    pub draws: Vec<PlannedDraws>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PlannedCase {
    pub name: String,
    pub batch: usize,
    pub vocab: usize,
    pub recipe: Recipe,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PlannedDraws {
    pub name: String,
    pub draws: usize,
    pub margin: Option<f64>,
    pub tests: Vec<String>,
}

impl Plan {
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.cases.iter().map(|case| &case.name).chain(self.draws.iter().map(|draws| &draws.name))
    }
}

/// What a sampler is held to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rules {
    pub semantics: Semantics,
    /// The band of tree sums, and not the wider one of serial sums.
    pub strict: bool,
}

/// The rules of the verdict that a gate file can set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Policy {
    /// Patterns of the cases that must fail on the baseline and pass on the candidate.
    pub must_fix: Vec<String>,
    /// Judges the cut by the band of tree sums, and not by the wider one of serial sums.
    pub strict: bool,
    pub block_still_failing: bool,
    pub waive_precision: bool,
    /// The largest ratio of the candidate's time to the baseline's.
    pub max_slowdown: Option<f64>,
    pub max_peak_mib: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Suite {
    Quick,
    Standard,
    Full,
}

impl Suite {
    pub fn name(self) -> &'static str {
        match self {
            Self::Quick => "quick",
            Self::Standard => "standard",
            Self::Full => "full",
        }
    }
}
