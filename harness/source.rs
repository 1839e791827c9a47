//! The exact bytes of a sampler that will run.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::Serialize;

use crate::digest::sha256;
use crate::tree::Tree;

#[derive(Clone, Debug)]
pub struct Source {
    /// The name of its engine.
    pub engine: &'static str,
    /// The name shown in reports. Never a path.
    pub name: String,
    pub tree: Tree,
    /// The file of `tree` whose hash identifies the sampler.
    pub entry: String,
    pub home: Option<Home>,
    /// Values that the engine found while loading the files, and passes to its Python adapter.
    pub notes: BTreeMap<String, String>,
}

/// Where a Python sampler lies on disk.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Home {
    /// The folder that the tree came from, whose other files the sampler may open.
    pub folder: PathBuf,
    /// The root of its project: the git checkout, or else the nearest folder with packaging files.
    pub project: PathBuf,
    /// The top-level modules of its project that it imports, and the file or folder of each.
    pub names: BTreeMap<String, PathBuf>,
    /// The key of `names` that contains the sampler. The sampler is imported through that package.
    pub package: Option<String>,
    /// Paths that a patch edits but the tree lacks. The sampler must not run these files from another location.
    pub skipped: Vec<String>,
    /// The files that were read into the tree, which a patch may since have removed from it.
    #[serde(skip)]
    pub read: BTreeSet<PathBuf>,
    /// The interpreter that resolved the imports.
    #[serde(skip)]
    pub python: PathBuf,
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
