//! vLLM's Python files, from a wheel, a source tree, the sampler's file or the installed package.

use std::path::Path;

use anyhow::{Result, ensure};

use crate::engines::package::{Package, read_wheel};
use crate::limits;
use crate::source::Source;
use crate::tree::{Tree, read_limited, read_tree};

pub const PACKAGE: Package = Package { name: super::NAME, project: "vllm" };
pub const ENTRY: &str = "vllm/v1/sample/ops/topk_topp_triton.py";

pub fn load(name: String, path: &Path) -> Result<Source> {
    let tree = if path.is_dir() {
        package(&if path.join(ENTRY).is_file() { path.join("vllm") } else { path.to_owned() })?
    } else if path.extension().is_some_and(|extension| extension == "py") {
        Tree::from([(ENTRY.to_owned(), read_limited(path, limits::SOURCE_BYTES)?)])
    } else {
        read_wheel(path, |name| (name.starts_with("vllm/") && name.ends_with(".py")).then(|| name.into()))?
    };
    ensure!(tree.contains_key(ENTRY), "{} has no {ENTRY}", path.display());
    Ok(Source { name, tree, entry: ENTRY.into(), ..Source::compiled_in(super::NAME) })
}

fn package(folder: &Path) -> Result<Tree> {
    if !folder.join(ENTRY.trim_start_matches("vllm/")).is_file() {
        return Ok(Tree::new());
    }
    let tree = read_tree(folder, |path| !path.ends_with(".py") && !folder.join(path).is_dir())?;
    Ok(tree.into_iter().map(|(path, bytes)| (format!("vllm/{path}"), bytes)).collect())
}
