//! seal.json: the hash of every other file, and one digest over them all.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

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
    pub fn over(files: BTreeMap<String, String>) -> Self {
        Self { schema: SCHEMA.into(), digest: listing_sha256(&files), files }
    }
}

/// The hash of one `path hex` line for each file, sorted by path component.
pub fn listing_sha256(files: &BTreeMap<String, String>) -> String {
    let mut files: Vec<_> = files.iter().collect();
    files.sort_by(|a, b| a.0.split('/').cmp(b.0.split('/')));
    sha256(files.iter().map(|(path, hash)| format!("{path} {hash}\n")).collect::<String>())
}

/// As the lower-case hex that `sha256sum` prints.
pub(crate) fn sha256(bytes: impl AsRef<[u8]>) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}
