//! identity.json: what was gated. What is not known is null.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Verdict;

pub const FILE: &str = "identity.json";
pub const SCHEMA: &str = "anvil-serving.sampling-upstream-identity/v1";
pub const PENDING: &str = "pending";

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Identity {
    pub schema: String,
    pub repository_revision: Option<String>,
    pub runtime: Runtime,
    pub helpers: BTreeMap<String, String>,
    pub configured_model: Model,
    pub kernel_measured_hardware: Option<String>,
    pub configured_model_topology: Option<String>,
    /// `pending`, or what follows from the signatures.
    pub independent_review: String,
    pub candidate_requests: Option<u64>,
    /// Absent from a file that another tool wrote.
    pub samplegate: Option<Extension>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Runtime {
    pub base_revision: Option<String>,
    pub upstream_patch_commit: Option<String>,
    pub base_image: Option<String>,
    pub candidate_image: Option<String>,
    pub baseline_sampler_sha256: Option<String>,
    pub patched_sampler_sha256: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Model {
    pub repository: Option<String>,
    pub revision: Option<String>,
    pub public_served_label: Option<String>,
    pub weight_format: Option<String>,
    pub kv_dtype: Option<String>,
    pub context: Option<u64>,
    pub max_concurrency: Option<u64>,
    pub tensor_parallel: Option<u64>,
    pub decode_context_parallel: Option<u64>,
    pub speculative_tokens: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Extension {
    pub version: String,
    pub verdict: Verdict,
    pub results_sha256: String,
    /// Whether tracked files differed from `repository_revision`.
    pub repository_is_dirty: Option<bool>,
    /// Each sampler's main file, in its tree.
    pub baseline_path: Option<String>,
    pub candidate_path: Option<String>,
    /// The candidate's files that ran or were patched: path to SHA-256.
    pub candidate_files: BTreeMap<String, String>,
    /// The keys whose values samplegate measured.
    pub measured: Vec<String>,
    /// The keys whose values it took from the gate file, unchecked.
    pub declared: Vec<String>,
}

/// The stored bytes with another `independent_review`, and all else exactly as it was.
pub fn with_review(stored: &[u8], review: &str) -> Option<Vec<u8>> {
    // JSON strings hold no raw line break, so only the top-level key starts a line in this way.
    const KEY: &str = "\n  \"independent_review\": ";
    let (before, rest) = std::str::from_utf8(stored).ok()?.split_once(KEY)?;
    let after = rest.split_once(",\n")?.1;
    Some(format!("{before}{KEY}{},\n{after}", serde_json::Value::from(review)).into_bytes())
}
