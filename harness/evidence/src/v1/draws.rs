use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{FaultKind, Label, PeerRules, Trace};

/// Many draws from one row, and the tests on them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DrawCase {
    pub name: String,
    pub vocab: usize,
    pub draws: usize,
    /// What the bound on total variation must stay under. None where the case makes no such claim.
    pub margin: Option<f64>,
    /// The level of each test: its share of the run's α.
    pub alpha: f64,
    pub baseline: Option<DrawRun>,
    pub candidate: DrawRun,
    /// How many draws differ between the two samplers under the same seeds.
    pub changed_draws: Option<usize>,
    pub tests: Vec<DrawTest>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DrawRun {
    pub outputs_sha256: String,
    #[serde(flatten)]
    pub trace: Trace,
    /// What cut the draws short, and so rejects every test.
    pub fault: Option<FaultKind>,
    /// The partition by rank, likeliest first.
    pub bins: Vec<Bin>,
    pub peer_rules: PeerRules,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Bin {
    pub expected: f64,
    pub observed: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DrawTest {
    pub name: String,
    pub subject: Subject,
    /// None where the test lacked the power to settle the candidate.
    pub label: Option<Label>,
    pub baseline: Option<TestResult>,
    pub candidate: TestResult,
}

/// What a test is of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Support,
    Frequencies,
    Independence,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TestResult {
    pub status: Status,
    /// What was measured, in words.
    pub detail: String,
    /// The size of the departure, as total variation or a share of the draws.
    pub effect: f64,
    pub p_value: Option<f64>,
    /// An upper confidence bound on the total variation.
    pub bound: Option<f64>,
    /// How many draws would settle an unsettled test. None if no number would.
    pub draws_needed: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Pass,
    Reject,
    Unsettled,
}

impl TestResult {
    pub fn new(rejected: bool, effect: f64, detail: String) -> Self {
        let status = if rejected { Status::Reject } else { Status::Pass };
        Self { status, detail, effect, p_value: None, bound: None, draws_needed: None }
    }

    pub fn of_p_value(p_value: f64, alpha: f64, effect: f64, detail: String) -> Self {
        // Cut to the digits that every maths library agrees on.
        let p_value = format!("{p_value:.5e}").parse().unwrap_or(0.0);
        Self { p_value: Some(p_value), ..Self::new(p_value < alpha, effect, detail) }
    }
}

impl DrawCase {
    /// The largest bound on each sampler's distance from the reference: the baseline's, then the candidate's.
    pub fn bounds(&self) -> (Option<f64>, Option<f64>) {
        let largest =
            |pick: fn(&DrawTest) -> Option<f64>| self.tests.iter().filter_map(pick).reduce(f64::max);
        (largest(|test| test.baseline.as_ref()?.bound), largest(|test| test.candidate.bound))
    }
}
