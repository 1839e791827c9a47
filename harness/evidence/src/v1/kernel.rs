//! The `metadata.json` of Hugging Face's `kernels`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const FOLDER: &str = "kernel";
pub const FILE: &str = "metadata.json";

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Metadata {
    pub name: String,
    pub id: String,
    pub version: u32,
    pub license: String,
    pub python_depends: Vec<String>,
    pub backend: BTreeMap<String, String>,
    pub digest: Digest,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provenance: Option<Builder>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Digest {
    /// `sha256` or `sha512`.
    pub algorithm: String,
    /// Path to padded base64.
    pub files: BTreeMap<String, String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Builder {
    pub kernel_builder: BTreeMap<String, String>,
    pub kernel: Commit,
}

#[derive(Serialize, JsonSchema)]
pub struct Commit {
    pub sha: String,
    pub dirty: bool,
}

/// What the digest leaves out.
pub fn is_uncovered(path: &str) -> bool {
    matches!(path, FILE | "metadata.json.sigstore")
        || path.ends_with(".pyc")
        || path.split('/').any(|part| part == "__pycache__")
}
