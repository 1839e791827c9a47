use samplegate_reference::Params;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Activity, Check, CutToken, Failure, Function, Label, PeerRules};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CaseFinding {
    /// `family/variant`.
    pub name: String,
    pub batch: usize,
    pub vocab: usize,
    pub inputs_sha256: String,
    /// Whether it lies inside the serving profile. None without a profile.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inside_profile: Option<bool>,
    pub baseline: Option<CaseRun>,
    pub candidate: CaseRun,
    /// Both samplers refused a batch with undefined rows by raising an error, and were judged without those rows.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub refused: bool,
    /// The rows on which either sampler failed a check. All others are passing.
    pub rows: Vec<RowFinding>,
}

/// One sampler's work on one case.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CaseRun {
    pub outputs_sha256: String,
    #[serde(flatten)]
    pub activity: Activity,
    /// The largest miss of p, in mass, over the rows where both samplers pass.
    pub worst_miss: f64,
    /// The largest share of the band that such a miss took.
    pub band_used: f64,
    /// The largest such miss that is over ten times its row's strict band, or 0.
    pub worst_imprecise_miss: f64,
    pub peer_rules: PeerRules,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RowFinding {
    pub row: usize,
    pub label: Label,
    /// The two samplers are on either side of the band's edge, and differ only by rounding.
    pub marginal: bool,
    pub params: Params,
    /// None for a row with no right answer.
    pub expected_kept: Option<usize>,
    /// The band δ around p, in mass.
    pub band: f64,
    /// The total variation that rounding at the cut can explain.
    pub rounding: f64,
    pub baseline: Option<RowOutcome>,
    pub candidate: RowOutcome,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RowOutcome {
    /// None if no mask came back.
    pub kept: Option<usize>,
    /// The total variation between the reference's distribution and this one. An empty row counts as 1.
    pub harm: f64,
    /// By how much mass the cut misses p.
    pub miss: f64,
    pub failures: Vec<Failure>,
    /// The functions that the candidate was called with and the baseline was not.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_called: Vec<Function>,
}

/// Failures that look alike, and so probably have one cause.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Group {
    /// Under `fixed` the failures are the baseline's, and otherwise the candidate's.
    pub label: Label,
    pub check: Check,
    /// What the failures share, such as "keeps no token under top-p".
    pub symptom: String,
    pub rows: usize,
    pub cases: Vec<String>,
    /// Those of its cases. Empty for a sampler with no routes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub routes: Vec<String>,
    /// Whether some of its rows lie inside the serving profile. None without a profile.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inside_profile: Option<bool>,
    #[serde(default)]
    pub rows_inside: usize,
    /// The member that does the most harm, of those inside the profile if there are any.
    pub worst_case: String,
    pub worst_row: usize,
    pub failure: Failure,
    pub harm: f64,
    pub example: Option<Example>,
}

/// One failure of a group, shrunk while it still failed the same check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Example {
    /// The file in the bundle that `replay` takes.
    pub file: String,
    /// A Python script in the bundle that shows the failure with the engine alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reproducer: Option<String>,
    pub batch: usize,
    pub vocab: usize,
    pub row: usize,
    pub params: Params,
    pub failure: Failure,
    /// The tokens around the expected and the observed cut, best first. Ranks may jump.
    pub tokens: Vec<CutToken>,
}
