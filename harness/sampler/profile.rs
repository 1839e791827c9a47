//! What a sampler declares once it has loaded.

use std::collections::BTreeMap;

use evidence::build::Module;
use evidence::{Abilities, Execution, Features, VerifierSummary};
use samplegate_reference::Semantics;
use serde::{Deserialize, Serialize};

use crate::functions;
use crate::lines::Scope;
use crate::route::Route;
use crate::speculation::Verifier;
use crate::suite::Pace;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub semantics: Semantics,
    pub abilities: Abilities,
    pub pace: Pace,
    pub execution: Execution,
    /// Each kernel's name, and a hash of its code and of all that it calls, without comments.
    #[serde(default)]
    pub kernels: BTreeMap<String, String>,
    #[serde(default)]
    pub build: Build,
    /// Empty for a sampler with a single code path.
    #[serde(default)]
    pub routes: Vec<Route>,
    /// Empty for a sampler that verifies no drafts.
    #[serde(default)]
    pub verifiers: Vec<Verifier>,
    /// The parts of the engine that cannot run here, a sentence each.
    #[serde(default)]
    pub left_out: Vec<String>,
    #[serde(default)]
    pub features_off: Vec<String>,
    #[serde(default)]
    pub scope: Scope,
}

impl Profile {
    pub fn new(semantics: Semantics, abilities: Abilities, pace: Pace, execution: Execution) -> Self {
        let (kernels, build) = (BTreeMap::new(), Build::default());
        Self {
            semantics,
            abilities,
            pace,
            execution,
            kernels,
            build,
            routes: Vec::new(),
            verifiers: Vec::new(),
            left_out: Vec::new(),
            features_off: Vec::new(),
            scope: Scope::default(),
        }
    }

    /// Whether one function, on one route, takes all of these.
    pub fn takes(&self, features: Features) -> bool {
        let mut each = self.routes.iter().map(|route| route.declared.abilities).chain([self.abilities]);
        each.any(|abilities| {
            functions::ALL.iter().any(|&function| abilities.takes(function).covers(features))
        })
    }

    /// None selects the first route, which is the default.
    pub fn route(&self, name: Option<&str>) -> Option<&Route> {
        self.routes.iter().find(|route| name.is_none_or(|name| route.name() == name))
    }

    /// What it can do and declares on a route. None if it has no such route.
    pub fn on_route(&self, name: Option<&str>) -> Option<(Abilities, Semantics)> {
        match self.route(name) {
            Some(route) => Some((route.declared.abilities, route.declared.semantics)),
            None => name.is_none().then_some((self.abilities, self.semantics)),
        }
    }

    pub fn verifier(&self, name: &str) -> Option<&VerifierSummary> {
        self.verifiers.iter().map(|verifier| &verifier.declared).find(|verifier| verifier.name == name)
    }

    pub fn abilities_on(&self, route: Option<&str>) -> Abilities {
        self.on_route(route).unwrap_or_default().0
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

impl Build {
    /// Merges what a worker has compiled and loaded since. An object that this run compiled never counts as
    /// reused.
    pub fn absorb(&mut self, later: Self) {
        self.toolchain.extend(later.toolchain);
        self.modules.extend(later.modules);
        self.compiler_files.extend(later.compiler_files);
        self.rebuilt.extend(later.rebuilt);
        self.reused.extend(later.reused);
        self.reused.retain(|key, _| !self.rebuilt.contains_key(key));
        if !later.flags.is_empty() {
            self.flags = later.flags;
        }
    }
}
