//! composition-manifest.json and its lock: how the patched tree was made.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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

/// The root that a patch's path is relative to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// The user's repository.
    Repo,
    /// A third party's checkout, clean and at a pinned commit.
    Donor,
}

/// What one patch did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Step {
    pub kind: Origin,
    /// The patch's name.
    pub path: String,
    /// Of the patch file as it was stored.
    pub sha256: String,
    /// One for each section of the patch, in its order.
    pub changes: Vec<FileChange>,
    /// The hash of the whole tree after this step.
    pub tree_sha256: String,
}

impl Step {
    /// The files of the patch that are no part of the sampler.
    pub fn skipped(&self) -> impl Iterator<Item = &str> {
        self.changes.iter().filter(|change| change.action == Action::Skip).map(|change| change.path.as_str())
    }

    /// The paths of the tree that it read or wrote.
    pub fn touched(&self) -> impl Iterator<Item = &String> {
        let applied = self.changes.iter().filter(|change| change.action != Action::Skip);
        applied.flat_map(|change| change.from.iter().chain([&change.path]))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FileChange {
    pub path: String,
    pub action: Action,
    /// What was renamed or copied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// The mode that the patch gives the file, if it gives one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub executable: Option<bool>,
    /// For each hunk, how many lines after its stated place it applied.
    pub offsets: Vec<i64>,
    /// Of the file afterwards. None if it was deleted or skipped.
    pub sha256: Option<String>,
}

impl FileChange {
    pub fn new(path: &str, action: Action) -> Self {
        Self {
            path: path.to_owned(),
            action,
            from: None,
            executable: None,
            offsets: Vec::new(),
            sha256: None,
        }
    }
}

/// What a patch does to one file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    #[default]
    Modify,
    Add,
    Delete,
    Rename,
    Copy,
    /// The file is no part of the sampler, so its changes were left out.
    Skip,
}
