//! A tree that a document is checked against. No path that a document names is opened unless the tree has it.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use evidence::{kernel, seal};
use rayon::prelude::*;

use super::Checklist;
use crate::bundle::BASELINE_SOURCES;
use crate::digest::sha256_file;
use crate::limits;
use crate::tree::{list_files, read_limited};

pub struct Root {
    /// By relative path. A link to a file counts, since model caches are made of them.
    pub files: BTreeMap<String, PathBuf>,
    pub folder: PathBuf,
    name: String,
}

impl Root {
    pub fn open(folder: &Path) -> Result<Self> {
        ensure!(folder.is_dir(), "{} is not a folder", folder.display());
        let entries = list_files(folder, |path| path == ".git")?.into_iter();
        let files = entries.map(|(path, entry)| (path, entry.into_path())).collect();
        Ok(Self { files, folder: folder.to_owned(), name: crate::tree::file_name(&folder.canonicalize()?) })
    }

    /// Also includes what a server would reach from there: linked folders, and the checkouts of editable
    /// installs.
    pub fn open_deployment(folder: &Path) -> Result<Self> {
        let top = folder.canonicalize().with_context(|| format!("{} is not a folder", folder.display()))?;
        let mut root = Self { folder: folder.to_owned(), ..Self::open(&top)? };
        let (mut entered, mut followed) = (vec![top.clone()], BTreeSet::new());
        let mut unread: Vec<_> = root.files.clone().into_iter().collect();
        while let Some((path, file)) = unread.pop() {
            let is_link = file.is_dir();
            let folders = if is_link { vec![file.clone()] } else { editable_folders(&file) };
            for target in folders.iter().filter_map(|folder| folder.canonicalize().ok()) {
                let is_system = ["/proc", "/sys", "/dev"].iter().any(|system| target.starts_with(system));
                // A link to a folder that was already listed is followed again, since its name may be an
                // importable package's.
                let is_alias = is_link && !path.ends_with("lib64");
                let is_loop = top.starts_with(&target) || file.starts_with(&target);
                if is_system
                    || is_loop
                    || entered.iter().any(|known| target.starts_with(known))
                        && !(is_alias && followed.insert(file.clone()))
                {
                    continue;
                }
                let prefix = if is_link { path.clone() } else { target.to_string_lossy().into_owned() };
                for (inside, file) in Self::open(&target)?.files {
                    root.files.insert(format!("{prefix}/{inside}"), file.clone());
                    unread.push((format!("{prefix}/{inside}"), file));
                }
                let most = limits::TREE_FILES;
                ensure!(root.files.len() <= most, "{} leads to over {most} files", folder.display());
                entered.push(target);
            }
        }
        Ok(root)
    }

    /// Whether the file is there and has this hash.
    pub fn expect(&self, path: &str, hash: &str, checklist: &mut Checklist) -> Result<bool> {
        let own = self.sha256(path)?;
        let holds = own.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(hash));
        checklist.require(holds, path, if own.is_some() { "changed" } else { "missing" });
        Ok(holds)
    }

    /// None if there is no such file.
    pub fn sha256(&self, path: &str) -> Result<Option<String>> {
        let file = self.files.get(path).filter(|file| file.is_file());
        file.map(|file| sha256_file(file).with_context(|| format!("cannot read {}", file.display())))
            .transpose()
    }

    /// Maps a path of a sampler's tree to a path here. The package's name is dropped if the root is the
    /// package's own folder.
    pub fn place<'p>(&self, path: &'p str) -> &'p str {
        let inside = path.strip_prefix(&self.name).and_then(|rest| rest.strip_prefix('/'));
        inside.filter(|_| !self.files.contains_key(path)).unwrap_or(path)
    }

    /// The copies of samplers inside a bundle do not count as deployed, unless a link leads to them. If the
    /// root is itself a bundle, only its candidate counts.
    fn is_in_a_bundle(&self, path: &str) -> bool {
        let is_below = |bundle: &str, folder: &str| {
            path[bundle.len()..].strip_prefix(folder).is_some_and(|rest| rest.starts_with('/'))
                && self.files.contains_key(&format!("{bundle}{}", seal::FILE))
        };
        let mut bundles = path.match_indices('/').map(|(at, _)| &path[..=at]);
        is_below("", BASELINE_SOURCES)
            || bundles.any(|bundle| is_below(bundle, "sources") || is_below(bundle, kernel::FOLDER))
    }

    /// The files whose path ends in this one.
    pub fn ending_in(&self, tail: &str) -> Vec<&String> {
        let suffix = format!("/{tail}");
        self.files
            .keys()
            .filter(|path| (*path == tail || path.ends_with(&suffix)) && !self.is_in_a_bundle(path))
            .collect()
    }

    /// Path to SHA-256 of every file that could be source. Large and binary files, such as weights, are
    /// skipped.
    pub fn hashes_of_text(&self) -> Result<BTreeMap<&str, String>> {
        const HEAD_BYTES: u64 = 512;
        let hash = |file: &Path| -> std::io::Result<Option<String>> {
            let mut head = Vec::new();
            std::fs::File::open(file)?.take(HEAD_BYTES).read_to_end(&mut head)?;
            (!head.contains(&0)).then(|| sha256_file(file)).transpose()
        };
        let is_small = |file: &Path| {
            file.metadata().is_ok_and(|about| about.is_file() && about.len() <= limits::SOURCE_BYTES)
        };
        let files = self.files.par_iter().filter(|(path, file)| is_small(file) && !self.is_in_a_bundle(path));
        files
            .filter_map(|(path, file)| {
                let hash = hash(file).with_context(|| format!("cannot read {}", file.display()));
                Some(hash.transpose()?.map(|hash| (path.as_str(), hash)))
            })
            .collect()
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

/// The folders that a `.pth` file, or the finder of an editable install, adds to a Python.
fn editable_folders(file: &Path) -> Vec<PathBuf> {
    let name = crate::tree::file_name(file);
    let is_finder = name.starts_with("__editable__") && name.ends_with(".py");
    if !is_finder && !name.ends_with(".pth") {
        return Vec::new();
    }
    // PyTorch's checkpoints are named .pth too.
    let text =
        read_limited(file, limits::GATE_FILE_BYTES).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    let parts = text.iter().flat_map(|text| text.split(['\n', '\'']).map(str::trim));
    let paths = parts.filter(|part| if is_finder { part.starts_with('/') } else { !part.is_empty() });
    paths.map(|path| file.with_file_name("").join(path)).filter(|folder| folder.is_dir()).collect()
}
