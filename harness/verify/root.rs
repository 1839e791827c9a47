//! A tree that a document is checked against. Only files that were found inside it are ever opened.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use evidence::seal;

use crate::digest::sha256_file;
use crate::tree::list_files;

pub struct Root {
    /// By relative path. A link to a file counts, since model caches are made of them.
    pub files: BTreeMap<String, PathBuf>,
    name: String,
}

impl Root {
    pub fn open(folder: &Path) -> Result<Self> {
        ensure!(folder.is_dir(), "{} is not a folder", folder.display());
        let entries = list_files(folder, |path| path == ".git")?.into_iter();
        let files = entries.map(|(path, entry)| (path, entry.into_path())).collect();
        Ok(Self { files, name: crate::tree::file_name(&folder.canonicalize()?) })
    }

    /// None if there is no such file.
    pub fn sha256(&self, path: &str) -> Result<Option<String>> {
        let file = self.files.get(path).filter(|file| file.is_file());
        file.map(|file| sha256_file(file).with_context(|| format!("cannot read {}", file.display())))
            .transpose()
    }

    /// Where a path of a sampler's tree is: in that place, or below a root that is the package's own folder.
    pub fn place<'p>(&self, path: &'p str) -> &'p str {
        let inside = path.strip_prefix(&self.name).and_then(|rest| rest.strip_prefix('/'));
        inside.filter(|_| !self.files.contains_key(path)).unwrap_or(path)
    }

    /// A bundle below the root holds copies of samplers, and none of them is deployed.
    fn is_in_a_bundle(&self, path: &str) -> bool {
        path.match_indices('/')
            .any(|(at, _)| self.files.contains_key(&format!("{}/{}", &path[..at], seal::FILE)))
    }

    /// The files whose path ends in this one.
    pub fn ending_in(&self, tail: &str) -> Vec<&String> {
        let suffix = format!("/{tail}");
        self.files
            .keys()
            .filter(|path| (*path == tail || path.ends_with(&suffix)) && !self.is_in_a_bundle(path))
            .collect()
    }

    /// The first file with this hash.
    pub fn find(&self, hash: &str) -> Result<Option<&String>> {
        for (path, file) in &self.files {
            if !self.is_in_a_bundle(path)
                && file.metadata().is_ok_and(|about| about.len() <= crate::limits::SOURCE_BYTES)
                && self.sha256(path)?.is_some_and(|own| own.eq_ignore_ascii_case(hash))
            {
                return Ok(Some(path));
            }
        }
        Ok(None)
    }

    /// Path to SHA-256 of the files below a folder, which is `""` for all.
    pub fn hashes_below(&self, folder: &str) -> Result<BTreeMap<String, String>> {
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        let inside = self.files.keys().filter_map(|path| Some((path.strip_prefix(&prefix)?, path)));
        inside
            .map(|(relative, path)| Ok((relative.to_owned(), self.sha256(path)?.unwrap_or_default())))
            .collect()
    }
}
