//! build-receipt.json and its reuse manifest: what built and loaded the samplers.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const FILE: &str = "build-receipt.json";
pub const REUSE_FILE: &str = "reuse-manifest.json";
pub const SCHEMA: &str = "samplegate.build-receipt/v1";
pub const REUSE_SCHEMA: &str = "samplegate.reuse/v1";

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct BuildReceipt {
    pub schema: String,
    pub label: String,
    /// What was and was not executed.
    pub scope: String,
    pub python: Option<String>,
    pub torch: Option<String>,
    pub triton: Option<String>,
    /// Name to version of every tool.
    pub toolchain: BTreeMap<String, String>,
    /// For each sampler.
    pub flags: BTreeMap<String, Vec<String>>,
    /// The binaries that really loaded. A compiled sampler's path is its key in the compile cache.
    pub modules: BTreeMap<String, Module>,
    /// By folder of the bundle.
    pub source_tree_sha256: BTreeMap<String, String>,
    pub reuse_manifest_sha256: String,
    pub reused_objects: usize,
    pub rebuilt_objects: usize,
    /// The compiler's files and their hashes.
    pub compiler_wheels: BTreeMap<String, String>,
}

/// `sampler/cache key` to SHA-256 of each object.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Reuse {
    pub schema: String,
    pub reused: BTreeMap<String, String>,
    pub rebuilt: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Module {
    pub path: String,
    pub sha256: String,
}
