//! seal.json: the hash of every other file, and one digest over them all.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::tree::{Tree, hashes, listing_sha256};

pub const FILE: &str = "seal.json";
pub const SCHEMA: &str = "samplegate.seal/v1";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Seal {
    pub schema: String,
    /// The tree hash of `files`. Reviewers sign this.
    pub digest: String,
    /// identity.json is hashed as it was written, with its review pending.
    pub files: BTreeMap<String, String>,
}

/// A path with a line break could stand for two lines of the listing that the digest is of.
pub fn can_list(path: &str) -> bool {
    !path.contains('\n')
}

impl Seal {
    pub fn of(files: &Tree) -> Self {
        Self::over(hashes(files))
    }

    pub fn over(files: BTreeMap<String, String>) -> Self {
        Self { schema: SCHEMA.into(), digest: listing_sha256(&files), files }
    }
}
