//! Source files held in memory, so that the bytes that were hashed are the bytes that run.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use evidence::seal::listing_sha256;

use crate::digest::sha256;
use crate::limits;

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

/// The tree with one file under another name, or without it if that name is empty.
pub fn renamed<'t>(tree: &'t Tree, from: &str, to: &str) -> Cow<'t, Tree> {
    let mut tree = Cow::Borrowed(tree);
    if from != to
        && let Some(bytes) = tree.to_mut().remove(from).filter(|_| !to.is_empty())
    {
        tree.to_mut().insert(to.to_owned(), bytes);
    }
    tree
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

/// A path's last component. Bundles record only this, so that they hold no local paths.
pub fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}

/// Path to SHA-256.
pub fn hashes(tree: &Tree) -> BTreeMap<String, String> {
    tree.iter().map(|(path, bytes)| (path.clone(), sha256(bytes))).collect()
}

pub fn tree_sha256(tree: &Tree) -> String {
    listing_sha256(&hashes(tree))
}

/// Normalises a path from a patch, an archive or a document, and rejects one that escapes its tree.
pub fn relative_path(path: &str) -> Result<String> {
    let parts: Vec<_> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    let leaves =
        path.starts_with('/') || parts.iter().any(|part| *part == ".." || part.eq_ignore_ascii_case(".git"));
    ensure!(!leaves, "the path {path:?} leaves the tree");
    ensure!(!parts.is_empty() && !path.contains(['\0', '\n']), "{path:?} is not the path of a file");
    Ok(parts.join("/"))
}

/// Everything below `root` that is not a folder, by relative path. Links are listed and not followed.
pub fn list_files(root: &Path, skip: impl Fn(&str) -> bool) -> Result<BTreeMap<String, walkdir::DirEntry>> {
    let relative = |entry: &walkdir::DirEntry| {
        entry.path().strip_prefix(root).unwrap_or(root).to_string_lossy().into_owned()
    };
    let mut files = BTreeMap::new();
    for entry in
        walkdir::WalkDir::new(root).min_depth(1).into_iter().filter_entry(|entry| !skip(&relative(entry)))
    {
        let entry = entry.with_context(|| format!("cannot read {}", root.display()))?;
        if !entry.file_type().is_dir() {
            files.insert(relative(&entry), entry);
            ensure!(
                files.len() <= limits::TREE_FILES,
                "{} holds over {} files",
                root.display(),
                limits::TREE_FILES
            );
        }
    }
    Ok(files)
}

/// Reads the files below `root`. Links are followed to files only, and `skip` can drop a whole folder.
pub fn read_tree(root: &Path, skip: impl Fn(&str) -> bool) -> Result<Tree> {
    ensure!(root.is_dir(), "{} is not a folder", root.display());
    let (mut tree, mut total) = (Tree::new(), 0);
    for (path, entry) in list_files(root, skip)?.into_iter().filter(|(_, entry)| entry.path().is_file()) {
        total += entry.path().metadata()?.len();
        ensure!(
            total <= limits::TREE_BYTES,
            "{} holds over {} MiB",
            root.display(),
            limits::TREE_BYTES >> 20
        );
        tree.insert(path, read_limited(entry.path(), limits::TREE_BYTES)?);
    }
    Ok(tree)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tree_is_hashed_in_the_order_of_path_components() {
        let tree = Tree::from([("a-b.cu".into(), vec![1]), ("a/b.cu".into(), vec![2])]);
        assert_eq!(tree_sha256(&tree), sha256(format!("a/b.cu {}\na-b.cu {}\n", sha256([2]), sha256([1]))));
    }
}
