//! An ordered list of patches, from the user's repository and a pinned donor checkout.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;
use serde::Deserialize;

use super::{Origin, Patch};
use crate::tree::{read_limited, relative_path};
use crate::{git, limits, text};

/// Marks a path as relative to the donor checkout.
const DONOR_PREFIX: &str = "donor:";

/// A third party's checkout, and the commit that it must be at.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Donor {
    pub path: PathBuf,
    pub sha: String,
}

/// A patch as the user wrote it, and the folder that it is relative to.
#[derive(Clone)]
pub struct Listed {
    pub written: String,
    pub folder: PathBuf,
    /// The `-p` of its line in a series file.
    strip: Option<usize>,
}

pub fn listed(entries: &[String], folder: &Path) -> Vec<Listed> {
    entries
        .iter()
        .map(|written| Listed { written: written.clone(), folder: folder.to_owned(), strip: None })
        .collect()
}

/// quilt's format: a patch on each line, then optionally `-pN`, with `#` for comments. A name may hold spaces.
pub fn read_series(path: &Path) -> Result<Vec<Listed>> {
    let bytes = read_limited(path, limits::GATE_FILE_BYTES)?;
    let folder = path.parent().unwrap_or(Path::new(""));
    let comment = Regex::new(r"(^|\s)#.*")?;
    let options = Regex::new(r"(\s+(-p\s*[0-9]+|--?[A-Za-z][-=A-Za-z0-9]*))+$")?;
    let entry = |line: &str| {
        // What looks like a comment or an option may be part of the name of a file that exists.
        let is_name = folder.join(line).is_file();
        let line = if is_name { line.into() } else { comment.replace(line, "") };
        let line = line.trim_end();
        let (name, options) =
            line.split_at(options.find(line).filter(|_| !is_name).map_or(line.len(), |at| at.start()));
        let level = options.trim().strip_prefix("-p").or(options.trim().strip_prefix("--strip="));
        let strip = level.and_then(|level| level.trim().parse().ok());
        if strip.is_none() && !options.is_empty() {
            bail!(
                "`{}` is not supported: -pN is the only option. For -R, save the reversed patch",
                options.trim()
            );
        }
        Ok(Listed { written: name.to_owned(), folder: folder.to_owned(), strip })
    };
    let mut patches = Vec::new();
    for (index, line) in
        text::decode(&bytes).replace("\r\n", "\n").split(['\n', '\r']).map(str::trim).enumerate()
    {
        if !line.is_empty() && !line.starts_with('#') {
            patches.push(
                entry(line).with_context(|| format!("cannot use {}: line {}", path.display(), index + 1))?,
            );
        }
    }
    ensure!(!patches.is_empty(), "{} lists no patch", path.display());
    Ok(patches)
}

/// The donor's full commit, once it is known to be clean and at its pin.
pub fn check_donor(Donor { path, sha }: &Donor) -> Result<String> {
    let is_root = git::root(path).is_some_and(|root| root.canonicalize().ok() == path.canonicalize().ok());
    let head = git::head(path)
        .filter(|_| is_root)
        .with_context(|| format!("the donor {} is not a git checkout", path.display()))?;
    ensure!(
        sha.len() >= 7 && head.starts_with(&sha.to_lowercase()),
        "the donor {} is at {head}, and is pinned to {sha}",
        path.display()
    );
    let changes = git::changes(path, true).context("git cannot tell whether the donor is clean")?;
    ensure!(changes.is_empty(), "the donor {} is not clean:\n{changes}", path.display());
    Ok(head)
}

impl Listed {
    /// Its name is its path in its repository, or else its file name.
    pub fn read(&self, donor: Option<&Donor>) -> Result<Patch> {
        if let Some(path) = self.written.strip_prefix(DONOR_PREFIX) {
            let (donor, name) = (
                donor.with_context(|| format!("{} needs a donor checkout", self.written))?,
                relative_path(path.trim())?,
            );
            let is_inside = donor
                .path
                .join(&name)
                .canonicalize()
                .ok()
                .zip(donor.path.canonicalize().ok())
                .is_some_and(|(file, root)| file.starts_with(root));
            ensure!(
                is_inside && git::tracks(&donor.path, &name),
                "{name} is not a file of the donor's commit"
            );
            let patch = Patch::read(&donor.path.join(&name))?;
            return Ok(Patch { name, origin: Origin::Donor, strip: self.strip, ..patch });
        }
        let path = self.folder.join(&self.written);
        let mut patch = Patch { strip: self.strip, ..Patch::read(&path)? };
        let in_repository = path
            .canonicalize()
            .ok()
            .and_then(|path| Some(path.strip_prefix(git::root(path.parent()?)?).ok()?.to_str()?.to_owned()));
        patch.name = in_repository.or_else(|| relative_path(&self.written).ok()).unwrap_or(patch.name);
        Ok(patch)
    }
}
