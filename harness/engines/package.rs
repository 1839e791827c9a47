//! An engine that is a Python package: its wheel, its release or its installed folder.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::Location;
use crate::limits;
use crate::sampler::python;
use crate::setup::release;
use crate::tree::{Tree, file_name, relative_path};

pub struct Package {
    /// As Python imports it, and as users name the engine.
    pub name: &'static str,
    /// As pip knows it.
    pub project: &'static str,
}

impl Package {
    /// What reports call the sampler, and the file or folder that holds it.
    pub fn find(&self, location: &Location, python: &Path) -> Result<(String, PathBuf)> {
        let path = match location {
            Location::Installed => return Ok((self.name.into(), self.installed(python)?)),
            Location::Path(path) => path.clone(),
            Location::Release(version) => release::fetch(self.project, version, python)?,
        };
        Ok((format!("{}:{}", self.name, short_name(&path)), path))
    }

    /// The package's folder, found without importing it.
    pub fn installed(&self, python: &Path) -> Result<PathBuf> {
        let name = self.name;
        let program = format!(
            "import importlib.util as u; s = u.find_spec('{name}'); print(*(s and s.submodule_search_locations or [''])[:1])"
        );
        let folder = python::ask(python, &program)?;
        ensure!(
            !folder.is_empty(),
            "{} has no {name}: run `pip install {}`, or name a release with {name}==VERSION or a wheel with {name}:PATH",
            python.display(),
            self.project
        );
        Ok(folder.into())
    }
}

/// A wheel's name and version, without its platform.
fn short_name(path: &Path) -> String {
    let name = file_name(&path.canonicalize().unwrap_or(path.to_owned()));
    if name.ends_with(".whl") { name.split('-').take(2).collect::<Vec<_>>().join("-") } else { name }
}

/// The files of a wheel to which `place` gives a path in the tree.
pub fn read_wheel(path: &Path, place: impl Fn(&str) -> Option<String>) -> Result<Tree> {
    let read = || {
        let mut archive = zip::ZipArchive::new(BufReader::new(File::open(path)?))?;
        ensure!(archive.len() <= limits::TREE_FILES, "it holds over {} files", limits::TREE_FILES);
        let (mut tree, mut total) = (Tree::new(), 0);
        for index in 0..archive.len() {
            let name = String::from_utf8_lossy(archive.by_index_raw(index)?.name_raw()).into_owned();
            let Some(place) = place(&name).filter(|_| !name.ends_with('/')) else { continue };
            let file = archive.by_index(index)?;
            let size = file.size();
            total += size.min(limits::TREE_BYTES);
            ensure!(
                size <= limits::SOURCE_BYTES && total <= limits::TREE_BYTES,
                "it unpacks to more than the limit, at {name}"
            );
            let mut bytes = Vec::new();
            file.take(size + 1).read_to_end(&mut bytes)?;
            ensure!(bytes.len() as u64 == size, "{name} is not of its stated size");
            tree.insert(relative_path(&place)?, bytes);
        }
        Ok(tree)
    };
    read().with_context(|| format!("cannot read {} as a wheel", path.display()))
}
