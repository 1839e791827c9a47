//! What a sampler says of itself once it has loaded.

use std::collections::BTreeMap;

use evidence::build::Module;
use evidence::{Abilities, Execution};
use samplegate_reference::Semantics;
use serde::{Deserialize, Serialize};

use crate::suite::Pace;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub semantics: Semantics,
    pub abilities: Abilities,
    pub pace: Pace,
    pub execution: Execution,
    /// Each kernel's name, and a hash of its code and of all that it calls, comments aside.
    #[serde(default)]
    pub kernels: BTreeMap<String, String>,
    #[serde(default)]
    pub build: Build,
}

impl Profile {
    /// Of a sampler that is compiled into samplegate.
    pub fn on_cpu(semantics: Semantics, abilities: Abilities, pace: Pace) -> Self {
        Self {
            semantics,
            abilities,
            pace,
            execution: Execution::Cpu,
            kernels: BTreeMap::new(),
            build: Build::default(),
        }
    }
}

/// What built and loaded the sampler. Names only: no absolute paths.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Build {
    /// Name to version, such as `c++`, `nvrtc`, `python`, `numpy`, `torch` and `triton`.
    pub toolchain: BTreeMap<String, String>,
    pub flags: Vec<String>,
    /// The binaries that really loaded.
    pub modules: BTreeMap<String, Module>,
    /// File name to SHA-256 of the compiler's own files.
    pub compiler_files: BTreeMap<String, String>,
    /// Cache key to SHA-256 of each object that came from the compile cache.
    pub reused: BTreeMap<String, String>,
    /// The same, for objects that had to be compiled.
    pub rebuilt: BTreeMap<String, String>,
    /// Name to SHA-256 of samplegate's own code that stood between the harness and the sampler.
    pub adapters: BTreeMap<String, String>,
}
