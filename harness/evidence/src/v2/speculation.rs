//! Verifiers of speculative drafts, and how many drafts they accept.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One way in which a sampler verifies drafts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct VerifierSummary {
    /// The family of its cases: `verify`, or a family within that.
    pub name: String,
    pub summary: String,
    /// It applies the temperature and the filters itself.
    pub filters: bool,
    /// The engine's own code draws the drafts, from the request's seed.
    pub draws_drafts: bool,
    /// It is told where a round starts, so one seed can serve several.
    pub positions: bool,
    /// A row may have fewer drafts than the batch.
    pub placeholders: bool,
    /// A row's outcome does not depend on its place in the batch or on its batchmates.
    pub batch_invariant: bool,
}

/// What a case of verification has besides its tests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Speculation {
    /// The most drafts in a round.
    pub drafts: usize,
    /// What exact token-by-token verification accepts. No exact verifier accepts the first draft more often.
    /// None where no request's outcome is random.
    pub expected: Option<Acceptance>,
    pub baseline: Option<Acceptance>,
    pub candidate: Option<Acceptance>,
    /// The file in the bundle that `replay` runs.
    pub example: Option<String>,
}

/// Over the first rounds that have drafts and a target that is not greedy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Acceptance {
    /// The share of rounds whose first draft is accepted.
    pub first_draft: f64,
    /// The mean number of accepted drafts.
    pub per_round: f64,
}
