//! Makes build-receipt.json and its reuse manifest.

use anyhow::Result;
use evidence::build::{BuildReceipt, FILE, REUSE_FILE, REUSE_SCHEMA, Reuse, SCHEMA};

use super::{BASELINE_SOURCES, CANDIDATE_SOURCES};
use crate::digest::sha256;
use crate::job::Job;
use crate::json::pretty;
use crate::pair::Pair;
use crate::run::Run;
use crate::tree::{Tree, tree_sha256};

pub fn documents(job: &Job, run: &Run, sources: Pair<&Tree>) -> Result<Tree> {
    let findings = &run.results.findings;
    let scope = format!("{}. Only the sampler ran, and no model or server", findings.where_it_ran());
    let mut receipt =
        BuildReceipt { schema: SCHEMA.into(), label: "MEASURED".into(), scope, ..BuildReceipt::default() };
    receipt.toolchain.insert("samplegate".into(), env!("CARGO_PKG_VERSION").into());
    let mut reuse = Reuse { schema: REUSE_SCHEMA.into(), ..Reuse::default() };
    let sides = Pair {
        baseline: job.baseline.as_ref().map(|_| ("baseline", BASELINE_SOURCES)),
        candidate: ("candidate", CANDIDATE_SOURCES),
    };
    sides.zip(run.profiles.as_ref()).zip(sources).map(|(((side, folder), profile), tree)| {
        let build = profile.build.clone();
        let named = |name: String| format!("{side}/{name}");
        receipt.toolchain.extend(build.toolchain);
        receipt.flags.insert(side.into(), build.flags);
        receipt.modules.extend(build.modules.into_iter().map(|(name, module)| (named(name), module)));
        receipt.source_tree_sha256.insert(folder.into(), tree_sha256(tree));
        receipt.compiler_wheels.extend(build.compiler_files);
        reuse.reused.extend(build.reused.into_iter().map(|(key, hash)| (named(key), hash)));
        reuse.rebuilt.extend(build.rebuilt.into_iter().map(|(key, hash)| (named(key), hash)));
    });
    [receipt.python, receipt.torch, receipt.triton] =
        ["python", "torch", "triton"].map(|tool| receipt.toolchain.get(tool).cloned());
    let stored_reuse = pretty(&reuse)?;
    receipt.reuse_manifest_sha256 = sha256(&stored_reuse);
    (receipt.reused_objects, receipt.rebuilt_objects) = (reuse.reused.len(), reuse.rebuilt.len());
    Ok(Tree::from([(FILE.into(), pretty(&receipt)?), (REUSE_FILE.into(), stored_reuse)]))
}
