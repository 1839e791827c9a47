//! Source files held in memory, so that the bytes that were hashed are the bytes that run.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};

/// File contents by relative path, with `/` between components.
pub type Tree = BTreeMap<String, Vec<u8>>;

pub fn write_tree(tree: &Tree, root: &Path) -> Result<()> {
    for (path, bytes) in tree {
        let target = root.join(path);
        let parent = target.parent().unwrap_or(root);
        fs::create_dir_all(parent)
            .and_then(|()| fs::write(&target, bytes))
            .with_context(|| format!("cannot write {}", target.display()))?;
    }
    Ok(())
}

/// The paths that were added, removed or edited.
pub fn changed_paths(old: &Tree, new: &Tree) -> Vec<String> {
    let added = new.keys().filter(|path| !old.contains_key(*path));
    let mut paths: Vec<_> =
        old.keys().filter(|path| old.get(*path) != new.get(*path)).chain(added).cloned().collect();
    paths.sort();
    paths
}

/// Reads a whole file, or a pipe, of at most `limit` bytes.
pub fn read_limited(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let read = || -> Result<Vec<u8>> {
        let file = File::open(path)?;
        let mut bytes = Vec::new();
        let size = match file.metadata()?.len() {
            size if size > limit => size,
            _ => file.take(limit + 1).read_to_end(&mut bytes)? as u64,
        };
        ensure!(size <= limit, "it is larger than the limit of {} MiB", limit >> 20);
        Ok(bytes)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// A path's last component: all that a bundle may know of where a file was.
pub fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}
