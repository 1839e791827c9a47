//! From the name of a sampler to the exact bytes that will run.

mod python;
pub mod shipped;
mod spec;
mod vllm;

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use spec::Spec;

use crate::digest::sha256;
use crate::tree::Tree;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Cuda,
    Python,
    Vllm,
    Transformers,
    Candle,
    Reference,
}

#[derive(Clone, Debug)]
pub struct Source {
    pub kind: Kind,
    /// What reports call it. Never a path.
    pub name: String,
    pub tree: Tree,
    /// The file of `tree` whose hash identifies the sampler.
    pub entry: String,
    /// The folder that `tree` came from, whose other files a Python sampler may open.
    pub home: Option<PathBuf>,
}

impl Source {
    pub fn single_file(kind: Kind, name: &str, bytes: impl Into<Vec<u8>>) -> Self {
        let tree = Tree::from([(name.to_owned(), bytes.into())]);
        Self { kind, name: name.to_owned(), tree, entry: name.to_owned(), home: None }
    }

    /// Adds the modules that the lines which a patch adds would import.
    pub fn add_imports_of(&mut self, patch: &str) -> anyhow::Result<()> {
        let added: Vec<_> = patch.lines().filter_map(|line| line.strip_prefix('+')).collect();
        python::add_imports(self, &added.join("\n"))
    }

    /// None for a sampler that is compiled into samplegate.
    pub fn entry_sha256(&self) -> Option<String> {
        self.tree.get(&self.entry).map(sha256)
    }
}
