//! From a sampler as the user names it to its engine.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::{Engine, REGISTRY};

/// Where a sampler's files are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    /// The engine's bare name: it is built in, or installed in the Python.
    Installed,
    Path(PathBuf),
    /// A version, for pip to fetch.
    Release(String),
}

impl Location {
    /// For an engine whose only form is a file.
    pub fn path(&self) -> Result<&Path> {
        match self {
            Self::Path(path) => Ok(path),
            _ => bail!("name a file"),
        }
    }
}

/// Every way to name a sampler, as a list in a sentence.
pub fn forms() -> String {
    let all: Vec<_> = REGISTRY.iter().flat_map(|engine| engine.forms()).copied().collect();
    let (last, others) = all.split_last().unwrap_or((&"", &[]));
    format!("{} or {last}", others.join(", "))
}

pub fn parse(text: &str, folder: &Path) -> Result<(&'static dyn Engine, Location)> {
    let with_form = |form: &str| REGISTRY.iter().copied().find(|engine| engine.forms().contains(&form));
    let extension = Path::new(text).extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let installed = || Some((with_form(text).filter(|engine| engine.name() == text)?, Location::Installed));
    let at_path = || {
        let (name, path) = text.split_once(':')?;
        Some((with_form(&format!("{name}:PATH"))?, Location::Path(folder.join(path))))
    };
    let release = || {
        let (name, version) = text.split_once("==")?;
        let name = name.trim().trim_end_matches("-python").trim_end_matches("_python");
        Some((with_form(&format!("{name}==VERSION"))?, Location::Release(version.into())))
    };
    let file = || Some((with_form(&format!("FILE.{extension}"))?, Location::Path(folder.join(text))));
    installed().or_else(at_path).or_else(release).or_else(file).with_context(|| {
        let wheel = crate::tree::file_name(Path::new(text));
        let is_its_engine = |engine: &&&dyn Engine| wheel.starts_with(engine.name());
        match REGISTRY.iter().find(is_its_engine).filter(|_| extension == "whl") {
            Some(engine) => {
                format!("`{text}` is not a sampler; for a wheel, write `{}:{text}`", engine.name())
            }
            None => format!("`{text}` is not a sampler; give {}", forms()),
        }
    })
}
