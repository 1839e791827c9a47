//! Makes composition-manifest.json and its lock.

use anyhow::Result;
use evidence::manifest::{
    ComposedFile, FILE, LOCK_FILE, LOCK_SCHEMA, Lock, LockedPatch, Manifest, SCHEMA, Scope,
};

use crate::digest::sha256;
use crate::json::pretty;
use crate::patch::Series;
use crate::tree::{Tree, hashes};

/// The manifest and its lock, by file name.
pub fn documents(
    base: &Tree,
    composed: &Tree,
    series: &Series,
    scope: Scope,
    qualification: String,
) -> Result<Tree> {
    let patches = series
        .steps
        .iter()
        .map(|step| LockedPatch { path: step.path.clone(), sha256: step.sha256.clone() })
        .collect();
    let lock = Lock { schema: LOCK_SCHEMA.into(), patches, files: hashes(base) };
    let file = |(path, sha256): (String, String)| ComposedFile {
        image_base_sha256: lock.files.get(&path).cloned(),
        path,
        sha256,
    };
    let stored_lock = pretty(&lock)?;
    let manifest = Manifest {
        schema: SCHEMA.into(),
        donor_sha: series.donor_sha.clone(),
        inputs_lock_sha256: sha256(&stored_lock),
        steps: series.steps.clone(),
        fuzz: 0,
        scope,
        files: hashes(composed).into_iter().map(file).collect(),
        qualification,
    };
    Ok(Tree::from([(FILE.into(), pretty(&manifest)?), (LOCK_FILE.into(), stored_lock)]))
}
