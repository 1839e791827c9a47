//! What a run found: the contents of results.json. Nothing here depends on the clock or the machine's load,
//! except the benchmark.

use std::collections::BTreeMap;

use samplegate_reference::Semantics;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Account, Activity, Benchmark, CaseFinding, DrawCase, Group, HazardFinding, Label, PeerRules, Policy,
    Reach, RouteSummary, Ruling, SamplerSummary, Serving, Suite, matches,
};

pub const RESULTS_SCHEMA: &str = "samplegate.results/v2";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Results {
    pub schema: String,
    #[serde(flatten)]
    pub ruling: Ruling,
    #[serde(flatten)]
    pub findings: Findings,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Findings {
    pub suite: Suite,
    /// A 64-bit number, as a string because many JSON readers would round it.
    pub seed: String,
    /// The patterns that the cases were picked by. Empty for the whole suite.
    pub selection: Vec<String>,
    /// The hash of plan.json, which is fixed before the first kernel runs.
    pub plan_sha256: String,
    pub policy: Policy,
    /// What both samplers were held to, on the first or only route.
    pub semantics: Semantics,
    /// None in an audit.
    pub baseline: Option<SamplerSummary>,
    pub candidate: SamplerSummary,
    /// Present where the run had a serving profile.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub serving: Option<Serving>,
    pub reach: Reach,
    /// None where the candidate has no source to trace, and in a run that stopped early.
    pub lines: Option<Account>,
    /// What the plan left out or made smaller, a sentence each.
    pub scaled_down: Vec<String>,
    /// The cases that were due and did not run.
    pub not_run: Vec<String>,
    /// What kept cases from running, a sentence each: a fault of the machine, or PTX that is not modelled.
    pub obstacles: Vec<String>,
    pub hazards: Vec<HazardFinding>,
    /// Failures with a common cause, the gravest first.
    pub groups: Vec<Group>,
    /// Empty where the candidate only masks, since its distribution is then known exactly.
    pub draws: Vec<DrawCase>,
    /// For some rejected cases of draws, a Python script in the bundle that shows it with the engine alone.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub draw_reproducers: BTreeMap<String, String>,
    /// Present where the gate file sets limits on speed, memory or counts.
    pub speed: Option<Benchmark>,
    pub cases: Vec<CaseFinding>,
}

impl Findings {
    /// In plain words. Stored identities are checked against it, so its wording can never change.
    pub fn where_it_ran(&self) -> String {
        match self.baseline.as_ref().filter(|baseline| baseline.execution != self.candidate.execution) {
            Some(baseline) => format!("{} (the baseline: {})", self.candidate.execution, baseline.execution),
            None => self.candidate.execution.to_string(),
        }
    }

    /// Each case that ran, under the worst label of its rows or tests.
    pub fn case_labels(&self) -> impl Iterator<Item = (&str, Label)> {
        let of_rows = self.cases.iter().map(|case| (&case.name, case.rows.iter().map(|row| row.label).max()));
        let of_tests =
            self.draws.iter().map(|case| (&case.name, case.tests.iter().filter_map(|test| test.label).max()));
        of_rows.chain(of_tests).map(|(name, label)| (name.as_str(), label.unwrap_or(Label::Passing)))
    }

    /// None for a sampler with no routes.
    pub fn route_of(&self, case: &str) -> Option<&RouteSummary> {
        let (routes, served) =
            (&self.candidate.routes, self.serving.as_ref().and_then(|own| own.plan.case(case)));
        match served {
            Some(served) => routes.iter().find(|route| Some(&route.name) == served.route.as_ref()),
            None if self.candidate.verifiers.iter().any(|verifier| matches(&verifier.name, case)) => None,
            None => routes.iter().skip(1).find(|route| matches(&route.name, case)).or(routes.first()),
        }
    }

    /// What ran in the candidate, case by case.
    pub fn activity(&self) -> impl Iterator<Item = &Activity> {
        let of_cases = self.cases.iter().map(|case| &case.candidate.activity);
        of_cases.chain(self.draws.iter().map(|case| &case.candidate.activity))
    }

    /// How many rows and draw cases of the candidate each peer's rule would have rejected.
    pub fn peer_rules(&self) -> PeerRules {
        let mut total = PeerRules::default();
        self.cases.iter().for_each(|case| total.add(case.candidate.peer_rules));
        self.draws.iter().for_each(|case| total.add(case.candidate.peer_rules));
        total
    }
}
