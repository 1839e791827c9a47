//! Checks that a bundle's documents agree with each other. A seal only shows that they have not changed.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use evidence::build::{self, BuildReceipt, Reuse};
use evidence::identity::{self, Identity};
use evidence::manifest::{self, Lock, Manifest, Step};
use evidence::seal::listing_sha256;
use evidence::{Rederived, Results, Verdict, kernel, review};

use super::{Checklist, Root, Sealed, documents};
use crate::bundle::{BASELINE_SOURCES, CANDIDATE_SOURCES, PLAN, RESULTS, patch_path};
use crate::pair::Pair;
use crate::patch::Patch;
use crate::report;
use crate::tree::{Tree, hashes};

/// Returns the stored verdict, if the results can be read.
pub(super) fn check(sealed: &Sealed, checklist: &mut Checklist) -> Option<Verdict> {
    let rederive = || -> Result<_> { Ok(evidence::rederive(&sealed.bytes(RESULTS)?, &sealed.bytes(PLAN)?)?) };
    let run = rederive().map_err(|error| checklist.problems.push(format!("{error:#}"))).ok()?;
    findings(sealed, &run, checklist);
    let checked = [
        identity(sealed, &run, checklist),
        composition(sealed, checklist),
        build(sealed, checklist),
        reports(sealed, &run, checklist),
    ];
    checklist.problems.extend(checked.into_iter().filter_map(Result::err).map(|error| format!("{error:#}")));
    Some(run.stored)
}

/// Path to SHA-256 of the sealed files in a folder.
pub(super) fn below(sealed: &Sealed, folder: &str) -> BTreeMap<String, String> {
    let prefix = format!("{folder}/");
    sealed
        .seal
        .files
        .iter()
        .filter_map(|(path, hash)| Some((path.strip_prefix(&prefix)?.to_owned(), hash.clone())))
        .collect()
}

fn tree_below(sealed: &Sealed, folder: &str) -> Result<Tree> {
    let read = |path: String| sealed.bytes(&format!("{folder}/{path}")).map(|bytes| (path, bytes));
    below(sealed, folder).into_keys().map(read).collect()
}

fn findings(sealed: &Sealed, run: &Rederived, checklist: &mut Checklist) {
    checklist.require(run.is_of_plan, RESULTS, "it belongs to another run than plan.json");
    checklist.require(run.covers_plan, RESULTS, "it leaves out part of the plan");
    let problem = format!(
        "its labels, counts or verdict do not follow from its findings, which give {}",
        run.derived.name()
    );
    checklist.require(run.follows, RESULTS, &problem);
    checklist.confirmed.extend(run.follows.then(|| {
        format!(
            "the verdict, {}, follows from the findings, by the rule of version {}",
            run.stored.name().to_uppercase(),
            run.version
        )
    }));
    for signed in &sealed.reviews {
        let is_owed = signed.review.decision == review::Decision::Approved && run.stored != Verdict::Pass;
        let [file, _] = review::paths(signed.review.number);
        checklist.require(
            signed.review.overrides == is_owed.then_some(run.stored),
            &file,
            "it approves a run that did not pass, with no override",
        );
    }
    checklist.unchecked.push(format!(
        "that the samplers gave the recorded outputs, since nothing is run again. {}",
        run.where_it_ran
    ));
}

fn identity(sealed: &Sealed, run: &Rederived, checklist: &mut Checklist) -> Result<()> {
    let identity: Identity = sealed.document(identity::FILE)?;
    let own = identity.samplegate.context("identity.json: samplegate did not write it")?;
    let is_of_results = own.results_sha256 == sealed.seal.files[RESULTS]
        && own.verdict == run.stored
        && identity.kernel_measured_hardware.as_ref() == Some(&run.where_it_ran);
    checklist.require(is_of_results, identity::FILE, "it does not describe results.json");
    let stored = |folder, path: Option<String>| below(sealed, folder).remove(&path?);
    let (baseline, candidate) =
        (stored(BASELINE_SOURCES, own.baseline_path), stored(CANDIDATE_SOURCES, own.candidate_path));
    let hashes = [&baseline, &candidate];
    let same = hashes
        == [&identity.runtime.baseline_sampler_sha256, &identity.runtime.patched_sampler_sha256]
        && hashes == [&run.baseline_sha256, &run.candidate_sha256]
        && own.candidate_files == below(sealed, CANDIDATE_SOURCES);
    checklist.require(same, identity::FILE, "its sampler hashes are not those of sources/ and results.json");
    Ok(())
}

fn composition(sealed: &Sealed, checklist: &mut Checklist) -> Result<()> {
    let (manifest, lock): (Manifest, Lock) =
        (sealed.document(manifest::FILE)?, sealed.document(manifest::LOCK_FILE)?);
    let (baseline, candidate) = (below(sealed, BASELINE_SOURCES), below(sealed, CANDIDATE_SOURCES));
    let composed: BTreeMap<_, _> =
        manifest.files.iter().map(|file| (file.path.clone(), file.sha256.clone())).collect();
    let is_within = |part: &BTreeMap<String, String>, whole: &BTreeMap<String, String>| {
        part.iter().all(|(path, hash)| whole.get(path) == Some(hash))
    };
    let is_locked = manifest.inputs_lock_sha256 == sealed.seal.files[manifest::LOCK_FILE]
        && manifest.steps.iter().map(|step| &step.sha256).eq(lock.patches.iter().map(|patch| &patch.sha256))
        && manifest.files.iter().all(|file| file.image_base_sha256.as_ref() == lock.files.get(&file.path));
    checklist.require(is_locked, manifest::FILE, "it does not match its lock");
    checklist.require(
        is_within(&baseline, &lock.files) && is_within(&candidate, &composed),
        manifest::FILE,
        "it does not match sources/",
    );
    if manifest.steps.is_empty() {
        return Ok(());
    }
    let mut tree = tree_below(sealed, BASELINE_SOURCES)?;
    // The files that are not stored are those that no patch touched.
    let untouched: BTreeMap<_, _> =
        lock.files.into_iter().filter(|(path, _)| !baseline.contains_key(path)).collect();
    let mut whole = BTreeMap::new();
    for (index, step) in manifest.steps.iter().enumerate() {
        let path = patch_path(index, &step.path);
        let again = Patch::parse(&path, sealed.bytes(&path)?)?.apply_again(&mut tree, step)?;
        whole = untouched.clone().into_iter().chain(hashes(&tree)).collect();
        let same = (&again.sha256, &again.changes, &listing_sha256(&whole))
            == (&step.sha256, &step.changes, &step.tree_sha256);
        checklist.require(same, &path, "it does not give what composition-manifest.json records");
    }
    checklist.require(
        whole == composed,
        CANDIDATE_SOURCES,
        "it is not the baseline with the patches applied",
    );
    checklist.confirmed.extend(
        (whole == composed).then(|| "the patches, applied again to the baseline, give the candidate".into()),
    );
    Ok(())
}

fn build(sealed: &Sealed, checklist: &mut Checklist) -> Result<()> {
    let (receipt, reuse): (BuildReceipt, Reuse) =
        (sealed.document(build::FILE)?, sealed.document(build::REUSE_FILE)?);
    let adds_up = receipt.reuse_manifest_sha256 == sealed.seal.files[build::REUSE_FILE]
        && (receipt.reused_objects, receipt.rebuilt_objects) == (reuse.reused.len(), reuse.rebuilt.len())
        && receipt
            .source_tree_sha256
            .iter()
            .all(|(folder, hash)| listing_sha256(&below(sealed, folder)) == *hash);
    checklist.require(adds_up, build::FILE, "it does not match its reuse manifest or sources/");

    let (metadata, mut packaged) =
        (format!("{}/{}", kernel::FOLDER, kernel::FILE), below(sealed, kernel::FOLDER));
    packaged.remove(kernel::FILE);
    checklist.require(
        packaged == below(sealed, CANDIDATE_SOURCES),
        kernel::FOLDER,
        "it does not hold the candidate",
    );
    let mut own = Checklist::default();
    documents::kernel_metadata(
        sealed.document(&metadata)?,
        &Root::open(&sealed.folder.join(kernel::FOLDER))?,
        &mut own,
    )?;
    checklist.require(own.problems.is_empty(), &metadata, "its digest does not match the folder");
    Ok(())
}

/// Only warns, since another release may word its reports differently and its bundles must still verify.
fn reports(sealed: &Sealed, run: &Rederived, checklist: &mut Checklist) -> Result<()> {
    if run.version < evidence::NEWEST {
        checklist.unchecked.push(format!("that the reports show the results: they are sealed, and this release does not make those of version {} again", run.version));
        return Ok(());
    }
    let (results, identity, manifest): (Results, Identity, Manifest) =
        (sealed.document(RESULTS)?, sealed.document(identity::FILE)?, sealed.document(manifest::FILE)?);
    let patch = |(index, step): (usize, &Step)| {
        Patch::parse(&step.path, sealed.bytes(&patch_path(index, &step.path))?)
    };
    let patches = manifest.steps.iter().enumerate().map(patch).collect::<Result<Vec<_>>>()?;
    let (baseline, candidate) =
        (tree_below(sealed, BASELINE_SOURCES)?, tree_below(sealed, CANDIDATE_SOURCES)?);
    let sources =
        Pair { baseline: results.findings.baseline.as_ref().map(|_| &baseline), candidate: &candidate };
    let changes = report::changes(&patches, sources, &identity);
    let scripts =
        sealed.seal.files.keys().filter(|path| path.starts_with("examples/") && path.ends_with(".py"));
    let examples = scripts.map(|path| Ok((path.clone(), sealed.bytes(path)?))).collect::<Result<_>>()?;
    let contents = report::Contents { results: &results, identity: &identity, changes, examples: &examples };
    let again = hashes(&report::all(&contents)?);
    checklist.unsupported_reports = again
        .into_iter()
        .filter(|(name, hash)| sealed.seal.files.get(name) != Some(hash))
        .map(|(name, _)| name)
        .collect();
    match checklist.doubt_about_reports() {
        None => checklist.confirmed.push("the reports, made again from the results, are the same".into()),
        Some(doubt) => checklist.unchecked.push(doubt),
    }
    Ok(())
}
