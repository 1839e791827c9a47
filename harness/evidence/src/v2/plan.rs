//! plan.json: what a run will do. It is fixed, and hashed, before the first kernel runs.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CountLimits, PlannedDraws, Recipe, Rules, ServingPlan, Suite, Waiver};

pub const PLAN_SCHEMA: &str = "samplegate.plan/v2";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Plan {
    pub schema: String,
    /// The release of samplegate, which fixes how each case is generated.
    pub version: String,
    pub suite: Suite,
    pub seed: String,
    /// Of the first or only route.
    pub rules: Rules,
    /// Of each further route, whose cases have its name in front.
    pub route_rules: BTreeMap<String, Rules>,
    pub policy: Policy,
    pub tolerances: BTreeMap<String, f64>,
    /// The chance of a false alarm, over all draw tests.
    pub alpha: f64,
    /// The user's logits files: name to SHA-256.
    pub logits: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub serving: Option<ServingPlan>,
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

impl Plan {
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.cases.iter().map(|case| &case.name).chain(self.draws.iter().map(|draws| &draws.name))
    }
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
    /// The abilities and routes that the candidate may drop, and the keys of its semantics that it may change.
    pub accept: Vec<String>,
    pub waivers: Vec<Waiver>,
    /// The largest ratio of the candidate's time to the baseline's.
    pub max_slowdown: Option<f64>,
    pub max_peak_mib: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub counts: Option<CountLimits>,
}

impl Policy {
    /// Whether the gate must run the samplers against a clock.
    pub fn needs_times(&self) -> bool {
        self.max_slowdown.or(self.max_peak_mib).is_some()
    }
}
