//! The evidence of a run: a folder of documents under one seal. docs/bundle.md describes each file.

mod identity;
mod kernel;
pub mod manifest;
pub mod out;
mod receipt;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use evidence::manifest::Scope;
use evidence::{Plan, seal};

use crate::gate_file::Declared;
use crate::job::Job;
use crate::json::pretty;
use crate::patch::Patch;
use crate::report;
use crate::run::Run;
use crate::source::Source;
use crate::tree::{Tree, hashes};

pub const PLAN: &str = "plan.json";
pub const RESULTS: &str = "results.json";
pub const BASELINE_SOURCES: &str = "sources/baseline";
pub const CANDIDATE_SOURCES: &str = "sources/candidate";

/// What is known of a run beyond its job and its findings.
#[derive(Default)]
pub struct Provenance {
    pub repository_revision: Option<String>,
    pub repository_is_dirty: Option<bool>,
    /// Name to SHA-256.
    pub helpers: BTreeMap<String, String>,
    pub declared: Declared,
    /// Those that are part of a sampler, and not under test.
    pub earlier_patches: Vec<Patch>,
}

/// Where the patch of a step, counted from 0, is stored.
pub fn patch_path(step: usize, name: &str) -> String {
    format!("patches/{:02}-{}", step + 1, name.rsplit('/').next().unwrap_or(name))
}

/// Every file of a bundle, sealed.
pub fn assemble(job: &Job, provenance: &Provenance, plan: &Plan, run: &Run) -> Result<Tree> {
    let findings = &run.results.findings;
    // A wheel has thousands of files. Those that ran, or that a patch touched, are enough to redo the patches.
    let touched = job.series.steps.iter().flat_map(|step| step.touched());
    let wanted: BTreeSet<_> = findings
        .baseline
        .iter()
        .chain([&findings.candidate])
        .flat_map(|sampler| &sampler.files_run)
        .chain(touched)
        .chain(findings.lines.iter().flat_map(|account| &account.files).map(|one| &one.file))
        .collect();
    let sources = job.sources().map(|source: &Source| -> Tree {
        let kept = source.tree.iter().filter(|(path, _)| **path == source.entry || wanted.contains(path));
        kept.map(|(path, bytes)| (path.clone(), bytes.clone())).collect()
    });

    let mut files = run.examples.clone();
    let mut add_below = |folder: &str, tree: &Tree| {
        files.extend(tree.iter().map(|(path, bytes)| (format!("{folder}/{path}"), bytes.clone())))
    };
    sources.baseline.iter().for_each(|tree| add_below(BASELINE_SOURCES, tree));
    add_below(CANDIDATE_SOURCES, &sources.candidate);
    add_below(evidence::kernel::FOLDER, &kernel::folder(&job.candidate, &sources.candidate, provenance)?);
    for (step, patch) in job.series.patches.iter().enumerate() {
        files.insert(patch_path(step, &patch.name), patch.bytes().to_vec());
    }
    for (step, patch) in provenance.earlier_patches.iter().enumerate() {
        files.insert(format!("sources/{}", patch_path(step, &patch.name)), patch.bytes().to_vec());
    }
    let base = job.baseline.as_ref().map(|baseline| &baseline.tree);
    let qualification = format!(
        "Patches applied with fuzz 0, and the sampler judged in the {} suite. {}",
        findings.suite.name(),
        findings.candidate.execution
    );
    files.extend(manifest::documents(
        base.unwrap_or(&Tree::new()),
        &job.candidate.tree,
        &job.series,
        Scope::Sampler,
        qualification,
    )?);
    files.extend(receipt::documents(job, run, sources.as_ref())?);
    files.insert(PLAN.into(), pretty(plan)?);
    files.insert(RESULTS.into(), pretty(&run.results)?);
    let identity = identity::of(job, provenance, run, &sources.candidate, &files[RESULTS]);
    files.insert(evidence::identity::FILE.into(), pretty(&identity)?);

    let changes = report::changes(&job.series.patches, sources.as_ref(), &identity);
    let contents =
        report::Contents { results: &run.results, identity: &identity, changes, examples: &run.examples };
    files.extend(report::all(&contents)?);
    ensure!(
        files.keys().all(|path| seal::can_list(path)),
        "the name of a source or a patch holds a line break"
    );
    files.insert(seal::FILE.into(), pretty(&seal::Seal::over(hashes(&files)))?);
    Ok(files)
}
