//! vLLM's Python files, from a wheel, a source tree, the sampler's file or the installed package.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::limits;
use crate::sampler::python;
use crate::source::Source;
use crate::tree::{Tree, file_name, read_limited, read_tree, relative_path};

pub const ENTRY: &str = "vllm/v1/sample/ops/topk_topp_triton.py";

pub fn load(path: Option<&Path>, python: &Path) -> Result<Source> {
    let (name, path) = match path {
        Some(path) => (format!("vllm:{}", short_name(path)), path.to_owned()),
        None => ("vllm".into(), installed(python)?),
    };
    let tree = if path.is_dir() {
        package(&if path.join(ENTRY).is_file() { path.join("vllm") } else { path.clone() })?
    } else if path.extension().is_some_and(|extension| extension == "py") {
        Tree::from([(ENTRY.to_owned(), read_limited(&path, limits::SOURCE_BYTES)?)])
    } else {
        wheel(&path).with_context(|| format!("cannot read {} as a wheel", path.display()))?
    };
    ensure!(tree.contains_key(ENTRY), "{} has no {ENTRY}", path.display());
    Ok(Source { engine: super::NAME, name, tree, entry: ENTRY.into(), home: None })
}

/// A wheel's name and version, without its platform.
fn short_name(path: &Path) -> String {
    let name = file_name(&path.canonicalize().unwrap_or(path.to_owned()));
    if name.ends_with(".whl") { name.split('-').take(2).collect::<Vec<_>>().join("-") } else { name }
}

/// Found without importing it.
fn installed(python: &Path) -> Result<PathBuf> {
    let program = "import importlib.util as u; s = u.find_spec('vllm'); print(*(s and s.submodule_search_locations or [''])[:1])";
    let folder = python::ask(python, program)?;
    ensure!(
        !folder.is_empty(),
        "{} has no vllm: run `pip install vllm`, or name a wheel with vllm:PATH",
        python.display()
    );
    Ok(folder.into())
}

fn package(folder: &Path) -> Result<Tree> {
    if !folder.join(ENTRY.trim_start_matches("vllm/")).is_file() {
        return Ok(Tree::new());
    }
    let tree = read_tree(folder, |path| !path.ends_with(".py") && !folder.join(path).is_dir())?;
    Ok(tree.into_iter().map(|(path, bytes)| (format!("vllm/{path}"), bytes)).collect())
}

fn wheel(path: &Path) -> Result<Tree> {
    let mut archive = zip::ZipArchive::new(BufReader::new(File::open(path)?))?;
    ensure!(archive.len() <= limits::TREE_FILES, "it holds over {} files", limits::TREE_FILES);
    let (mut tree, mut total) = (Tree::new(), 0);
    for index in 0..archive.len() {
        let file = archive.by_index(index)?;
        let name = String::from_utf8_lossy(file.name_raw()).into_owned();
        if name.starts_with("vllm/") && name.ends_with(".py") {
            let size = file.size();
            total += size.min(limits::TREE_BYTES);
            ensure!(
                size <= limits::SOURCE_BYTES && total <= limits::TREE_BYTES,
                "it unpacks to more than the limit, at {name}"
            );
            let mut bytes = Vec::new();
            file.take(size + 1).read_to_end(&mut bytes)?;
            ensure!(bytes.len() as u64 == size, "{name} is not of its stated size");
            tree.insert(relative_path(&name)?, bytes);
        }
    }
    Ok(tree)
}
