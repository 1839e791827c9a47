//! composition-manifest.json and its lock: how the patched tree was made.

use std::collections::BTreeMap;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::digest::sha256;
use crate::json::pretty;
use crate::patch::{Series, Step};
use crate::tree::{Tree, hashes};

pub const FILE: &str = "composition-manifest.json";
pub const LOCK_FILE: &str = "inputs.lock.json";
pub const SCHEMA: &str = "samplegate.composition/v1";
pub const LOCK_SCHEMA: &str = "samplegate.lock/v1";

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Manifest {
    pub schema: String,
    pub donor_sha: Option<String>,
    pub inputs_lock_sha256: String,
    pub steps: Vec<Step>,
    pub fuzz: u32,
    pub scope: Scope,
    pub files: Vec<ComposedFile>,
    pub qualification: String,
}

/// What `files` is all of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    /// A whole tree, in which any other file is a stranger.
    #[default]
    Tree,
    /// A sampler's source, which may lie among other files.
    Sampler,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ComposedFile {
    pub path: String,
    pub sha256: String,
    /// Of the file at that path in the base tree.
    pub image_base_sha256: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Lock {
    pub schema: String,
    /// The SHA-256 of each step's patch, in order.
    pub patches: Vec<LockedPatch>,
    /// Path to SHA-256 of each starting file.
    pub files: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct LockedPatch {
    pub path: String,
    pub sha256: String,
}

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
