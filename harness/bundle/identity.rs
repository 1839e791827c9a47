//! Makes identity.json from a run.

use evidence::identity::{Extension, Identity, PENDING, Runtime, SCHEMA};

use super::Provenance;
use crate::digest::sha256;
use crate::job::Job;
use crate::run::Run;
use crate::tree::Tree;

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

pub fn of(job: &Job, provenance: &Provenance, run: &Run, candidate_files: &Tree, results: &[u8]) -> Identity {
    let (declared, findings) = (provenance.declared.clone(), &run.results.findings);
    let mut helpers = provenance.helpers.clone();
    for profile in run.profiles.baseline.iter().chain([&run.profiles.candidate]) {
        helpers.extend(profile.build.adapters.clone());
    }
    let path = |source: &crate::source::Source| Some(source.entry.clone()).filter(|entry| !entry.is_empty());
    Identity {
        schema: SCHEMA.into(),
        repository_revision: provenance.repository_revision.clone(),
        runtime: Runtime {
            base_revision: declared.base_revision,
            upstream_patch_commit: declared.upstream_patch_commit,
            base_image: declared.base_image,
            candidate_image: declared.candidate_image,
            baseline_sampler_sha256: findings.baseline.as_ref().and_then(|baseline| baseline.sha256.clone()),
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
            verdict: run.results.ruling.verdict,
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
