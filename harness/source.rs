//! The exact bytes of a sampler that will run.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::digest::sha256;
use crate::tree::Tree;

#[derive(Clone, Debug)]
pub struct Source {
    /// The name of its engine.
    pub engine: &'static str,
    /// What reports call it. Never a path.
    pub name: String,
    pub tree: Tree,
    /// The file of `tree` whose hash identifies the sampler.
    pub entry: String,
    /// The folder that `tree` came from, whose other files a Python sampler may open.
    pub home: Option<PathBuf>,
    /// What its engine learnt in loading it, for the engine's adapter.
    pub notes: BTreeMap<String, String>,
}

impl Source {
    pub fn single_file(engine: &'static str, name: &str, bytes: impl Into<Vec<u8>>) -> Self {
        let tree = Tree::from([(name.to_owned(), bytes.into())]);
        Self { name: name.to_owned(), tree, entry: name.to_owned(), ..Self::compiled_in(engine) }
    }

    /// A sampler that is part of samplegate, and has no files.
    pub fn compiled_in(engine: &'static str) -> Self {
        Self {
            engine,
            name: engine.into(),
            tree: Tree::new(),
            entry: String::new(),
            home: None,
            notes: BTreeMap::new(),
        }
    }

    /// None for a sampler that is compiled into samplegate.
    pub fn entry_sha256(&self) -> Option<String> {
        self.tree.get(&self.entry).map(sha256)
    }
}
