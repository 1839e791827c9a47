use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Activity, Bin, FaultKind, Label, PeerRules, Speculation, TestResult};

/// Many draws from one row, or many outcomes of a verifier, and the tests on them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DrawCase {
    pub name: String,
    pub vocab: usize,
    pub draws: usize,
    /// Whether it lies inside the serving profile. None without a profile.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inside_profile: Option<bool>,
    /// What the bound on total variation must stay under. None where the case makes no such claim.
    pub margin: Option<f64>,
    /// The level of each test: its share of the run's α.
    pub alpha: f64,
    pub baseline: Option<DrawRun>,
    pub candidate: DrawRun,
    /// How many draws differ between the two samplers under the same seeds.
    pub changed_draws: Option<usize>,
    pub tests: Vec<DrawTest>,
    /// Present in a case of speculative verification.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub speculation: Option<Speculation>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DrawRun {
    pub outputs_sha256: String,
    #[serde(flatten)]
    pub activity: Activity,
    /// What cut the draws short, and so rejects every test.
    pub fault: Option<FaultKind>,
    /// The partition by rank, likeliest first.
    pub bins: Vec<Bin>,
    pub peer_rules: PeerRules,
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
    /// Which drafts a verifier accepts. Its effect is a share of the outcomes.
    Acceptance,
}

impl DrawCase {
    /// The largest bound on each sampler's distance from the reference: the baseline's, then the candidate's.
    pub fn bounds(&self) -> (Option<f64>, Option<f64>) {
        let largest =
            |pick: fn(&DrawTest) -> Option<f64>| self.tests.iter().filter_map(pick).reduce(f64::max);
        (largest(|test| test.baseline.as_ref()?.bound), largest(|test| test.candidate.bound))
    }
}
