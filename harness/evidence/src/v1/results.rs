//! What a run found: the contents of results.json. Nothing here depends on the clock or the machine's load,
//! except the benchmark.

use std::collections::BTreeSet;

use samplegate_reference::Semantics;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Abilities, Benchmark, CaseFinding, Counts, DrawCase, Execution, Group, Label, PeerRules, Policy, Suite,
    Trace,
};

pub const RESULTS_SCHEMA: &str = "samplegate.results/v1";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Results {
    pub schema: String,
    #[serde(flatten)]
    pub ruling: Ruling,
    #[serde(flatten)]
    pub findings: Findings,
}

/// What follows from the findings: `verdict::decide` derives it, at the end of a run and again in `verify`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Ruling {
    pub verdict: Verdict,
    /// A sentence each, the weightiest first.
    pub reasons: Vec<String>,
    /// Rows and draw tests by label. In an audit, what is wrong counts as still failing.
    pub counts: Counts,
    /// Cases, each under the worst label of its rows.
    pub case_counts: Counts,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Pass,
    Fail,
    Inconclusive,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Fail => "fail",
            Self::Inconclusive => "inconclusive",
        }
    }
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
    /// What both samplers were held to.
    pub semantics: Semantics,
    /// None in an audit.
    pub baseline: Option<SamplerSummary>,
    pub candidate: SamplerSummary,
    pub reach: Reach,
    /// What the plan left out or made smaller, a sentence each.
    pub scaled_down: Vec<String>,
    /// The cases that were due and did not run.
    pub not_run: Vec<String>,
    /// Failures with a common cause, the gravest first.
    pub groups: Vec<Group>,
    /// Empty where the candidate only masks, since its distribution is then known exactly.
    pub draws: Vec<DrawCase>,
    /// Present where the gate file sets limits on speed or memory.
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

    /// What ran in each case, of the baseline or of the candidate.
    pub fn traces(&self, of_baseline: bool) -> impl Iterator<Item = &Trace> {
        let cases = self
            .cases
            .iter()
            .map(|case| (case.baseline.as_ref().map(|run| &run.trace), &case.candidate.trace));
        let draws = self
            .draws
            .iter()
            .map(|case| (case.baseline.as_ref().map(|run| &run.trace), &case.candidate.trace));
        cases
            .chain(draws)
            .filter_map(move |(baseline, candidate)| if of_baseline { baseline } else { Some(candidate) })
    }

    pub fn files_run(&self, of_baseline: bool) -> BTreeSet<&String> {
        self.traces(of_baseline).flat_map(|trace| &trace.files).collect()
    }

    /// How many rows and draw cases of the candidate each peer's rule would have rejected.
    pub fn peer_rules(&self) -> PeerRules {
        let mut total = PeerRules::default();
        self.cases.iter().for_each(|case| total.add(case.candidate.peer_rules));
        self.draws.iter().for_each(|case| total.add(case.candidate.peer_rules));
        total
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SamplerSummary {
    pub name: String,
    /// The engine's name.
    pub kind: String,
    /// Of the sampler's main file. None for one that is compiled into samplegate.
    pub sha256: Option<String>,
    pub execution: Execution,
    pub abilities: Abilities,
    /// What it declares, which may differ from what it was held to.
    pub semantics: Semantics,
}

/// What differs between the two samplers, and which of it ran. Empty in an audit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reach {
    pub changed_files: Vec<String>,
    pub files_never_run: Vec<String>,
    pub changed_kernels: Vec<String>,
    pub kernels_never_launched: Vec<String>,
}
