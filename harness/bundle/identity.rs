//! identity.json: what was gated. What is not known is null.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Provenance;
use crate::digest::sha256;
use crate::findings::Verdict;
use crate::run::{Job, Run};
use crate::source::Kind;
use crate::tree::Tree;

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

const MEASURED: [&str; 5] = [
    "repository_revision",
    "runtime.baseline_sampler_sha256",
    "runtime.patched_sampler_sha256",
    "helpers",
    "kernel_measured_hardware",
];
const DECLARED: [&str; 7] = [
    "runtime.base_revision",
    "runtime.upstream_patch_commit",
    "runtime.base_image",
    "runtime.candidate_image",
    "configured_model",
    "configured_model_topology",
    "candidate_requests",
];

impl Identity {
    pub fn new(
        job: &Job,
        provenance: &Provenance,
        run: &Run,
        candidate_files: &Tree,
        results: &[u8],
    ) -> Self {
        let (declared, findings) = (provenance.declared.clone(), &run.results.findings);
        let mut helpers = provenance.helpers.clone();
        for (source, profile) in
            job.baseline.iter().zip(&run.profiles.baseline).chain([(&job.candidate, &run.profiles.candidate)])
        {
            helpers.extend(profile.build.adapters.clone());
            if matches!(source.kind, Kind::Python | Kind::Vllm | Kind::Transformers) {
                helpers.extend(crate::sampler::python::adapter_hashes());
            }
        }
        let path =
            |source: &crate::source::Source| Some(source.entry.clone()).filter(|entry| !entry.is_empty());
        Self {
            schema: SCHEMA.into(),
            repository_revision: provenance.repository_revision.clone(),
            runtime: Runtime {
                base_revision: declared.base_revision,
                upstream_patch_commit: declared.upstream_patch_commit,
                base_image: declared.base_image,
                candidate_image: declared.candidate_image,
                baseline_sampler_sha256: findings
                    .baseline
                    .as_ref()
                    .and_then(|baseline| baseline.sha256.clone()),
                patched_sampler_sha256: findings.candidate.sha256.clone(),
            },
            helpers,
            configured_model: declared.configured_model,
            kernel_measured_hardware: Some(findings.where_it_ran()),
            configured_model_topology: declared.configured_model_topology,
            independent_review: PENDING.into(),
            candidate_requests: declared.candidate_requests,
            samplegate: Some(Extension {
                version: env!("CARGO_PKG_VERSION").into(),
                verdict: run.results.decision.verdict,
                results_sha256: sha256(results),
                repository_is_dirty: provenance.repository_is_dirty,
                baseline_path: job.baseline.as_ref().and_then(path),
                candidate_path: path(&job.candidate),
                candidate_files: crate::tree::hashes(candidate_files),
                measured: MEASURED.map(String::from).into(),
                declared: DECLARED.map(String::from).into(),
            }),
        }
    }
}

/// The stored bytes with another `independent_review`, and all else exactly as it was.
pub fn with_review(stored: &[u8], review: &str) -> Option<Vec<u8>> {
    // JSON strings hold no raw line break, so only the top-level key starts a line in this way.
    const KEY: &str = "\n  \"independent_review\": ";
    let (before, rest) = std::str::from_utf8(stored).ok()?.split_once(KEY)?;
    let after = rest.split_once(",\n")?.1;
    Some(format!("{before}{KEY}{},\n{after}", serde_json::Value::from(review)).into_bytes())
}
