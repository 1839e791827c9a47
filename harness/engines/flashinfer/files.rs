//! FlashInfer's files, from a wheel, a source tree or the installed package.

use std::path::Path;

use anyhow::{Result, ensure};

use super::layout::{DATA, holds, leads_to_files, upstream};
use crate::engines::package::read_wheel;
use crate::tree::{Tree, read_tree};

/// The file whose hash names a release's sampler.
pub const ENTRY: &str = "include/flashinfer/sampling.cuh";
const MODULE: &str = "flashinfer/sampling.py";
/// It came with the binding through tvm-ffi.
const SINCE_0_5: &str = "csrc/tvm_ffi_utils.h";

pub fn tree(path: &Path) -> Result<Tree> {
    let tree = match path.is_dir() {
        true => folder(&path.canonicalize()?)?,
        false => read_wheel(path, |name| Some(upstream(name)).filter(|path| holds(path)))?,
    };
    for file in [MODULE, ENTRY] {
        ensure!(
            tree.contains_key(file),
            "{} is not FlashInfer with its sources: it has no {file}",
            path.display()
        );
    }
    ensure!(
        tree.contains_key(SINCE_0_5),
        "{} is older than FlashInfer 0.5, and binds its kernels in a way that samplegate cannot drive",
        path.display()
    );
    Ok(tree)
}

fn folder(path: &Path) -> Result<Tree> {
    let (root, package) = match path.parent() {
        Some(parent) if path.join("sampling.py").is_file() => (parent, path.to_owned()),
        _ => (path, path.join("flashinfer")),
    };
    let mut tree = Tree::new();
    let data = package.join(DATA.trim_start_matches("flashinfer/"));
    // A checkout's own folders come before whatever a build has copied into the package.
    let is_checkout = root.join(ENTRY).is_file();
    let outside = ["include", "csrc", "cccl", "spdlog"].map(|name| {
        let place = upstream(&format!("{DATA}{name}"));
        let own = Some(root.join(&place)).filter(|own| is_checkout && own.is_dir());
        (place, own.unwrap_or(data.join(name)))
    });
    for (place, folder) in [("flashinfer".into(), package)].into_iter().chain(outside) {
        if folder.is_dir() {
            let skip = |path: &str| match (format!("{place}/{path}"), folder.join(path).is_dir()) {
                (path, true) => !leads_to_files(&path),
                (path, false) => !holds(&path),
            };
            let files = read_tree(&folder, skip)?;
            tree.extend(files.into_iter().map(|(path, bytes)| (format!("{place}/{path}"), bytes)));
        }
    }
    Ok(tree)
}

/// As its build recorded it. A checkout that was never built has none.
pub fn version(tree: &Tree) -> Option<String> {
    let text = String::from_utf8_lossy(tree.get("flashinfer/_build_meta.py")?);
    let value = text.lines().find_map(|line| line.strip_prefix("__version__")?.split(['"', '\'']).nth(1))?;
    Some(value.to_owned())
}
