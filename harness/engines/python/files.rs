//! A Python sampler: its file, and the modules of its project that it imports.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::json;

use crate::sampler::Host;
use crate::source::{Home, Source};
use crate::tree::{Tree, file_name, read_limited};
use crate::{imports, limits, setup, text};

/// The answer of survey.py. Its paths are absolute.
#[derive(Deserialize)]
struct Survey {
    home: PathBuf,
    files: Vec<PathBuf>,
    names: BTreeMap<String, PathBuf>,
    package: Option<String>,
    project: PathBuf,
}

pub fn load(path: &Path, host: &Host) -> Result<Source> {
    let alone = Source::single_file(super::NAME, &file_name(path), read_limited(path, limits::SOURCE_BYTES)?);
    let folder = std::path::absolute(path)?.with_file_name("").canonicalize()?;
    let survey = |python: &Path| {
        let home = Home { folder: folder.clone(), python: python.to_owned(), ..Home::default() };
        let mut source = Source { home: Some(home), ..alone.clone() };
        add_imports(&mut source, &Tree::new()).map(|()| source)
    };
    // The Python that will run the files must be the one that found them, and which that is depends on them.
    let first = setup::for_module(host, &alone.tree).python;
    let source = survey(&first)?;
    let last =
        if source.tree.len() > 1 { setup::for_module(host, &source.tree).python } else { first.clone() };
    if last == first { Ok(source) } else { survey(&last) }
}

/// Adds what the sampler imports, and what it would with the `patched` files. The tree may then start higher.
pub fn add_imports(source: &mut Source, patched: &Tree) -> Result<()> {
    let Some(home) = &mut source.home else { return Ok(()) };
    let mut python = Command::new(&home.python);
    // The survey may import the sampler, and must need no GPU for that.
    python.env("TRITON_INTERPRET", "1");
    let absolute = |path: &str| home.folder.join(path).to_string_lossy().into_owned();
    let modules = patched.iter().filter(|(path, _)| path.ends_with(".py") || **path == source.entry);
    let patched: BTreeMap<_, _> =
        modules.map(|(path, bytes)| (absolute(path), text::decode(bytes))).collect();
    let question = json!({"entry": absolute(&source.entry), "patched": patched});
    let survey: Survey =
        imports::ask(python, "survey", &question).with_context(|| format!("cannot load {}", source.name))?;
    ensure!(survey.files.len() <= limits::TREE_FILES, "{} imports too many files", source.name);

    if let Ok(below) = home.folder.strip_prefix(&survey.home) {
        let lower = |path: &str| below.join(path).to_string_lossy().into_owned();
        source.tree =
            std::mem::take(&mut source.tree).into_iter().map(|(path, bytes)| (lower(&path), bytes)).collect();
        source.entry = lower(&source.entry);
        home.folder = survey.home;
    }
    for file in &survey.files {
        let path = file.strip_prefix(&home.folder)?.to_string_lossy().into_owned();
        if !source.tree.contains_key(&path) && !home.read.contains(file) {
            source.tree.insert(path, read_limited(file, limits::SOURCE_BYTES)?);
        }
    }
    home.read.extend(survey.files);
    home.names.extend(survey.names);
    (home.package, home.project) = (survey.package.or(home.package.take()), survey.project);
    Ok(())
}

/// Where a file of the tree is, below the folder that it is imported from.
pub fn import_path(home: &Home, file: &str) -> Option<String> {
    let file = home.folder.join(file);
    let under = |(name, place): (&String, &PathBuf)| match file.strip_prefix(place).ok()?.to_str()? {
        "" => Some(format!("{name}.py")),
        inside => Some(format!("{name}/{inside}")),
    };
    home.names.iter().filter_map(under).max_by_key(String::len)
}
