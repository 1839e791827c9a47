//! Checks every copy of a sampler below a root. One good copy is not enough, since the server may load
//! another.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use anyhow::Result;

use super::{Checklist, Root};
use crate::limits;
use crate::tree::{file_name, read_limited};

/// What is known of one sampler. Hashes are in lower case.
#[derive(Default)]
pub struct Side {
    /// Its main file, and that file's hash.
    pub entry: Option<String>,
    pub sha256: Option<String>,
    /// Path to SHA-256 of the files that ran or were patched.
    pub files: BTreeMap<String, String>,
}

pub struct Gated {
    pub baseline: Side,
    pub candidate: Side,
}

/// The location of the tree's file `path`, given that its file `entry` is at `main`.
pub fn beside(main: &Path, entry: &str, path: &str) -> PathBuf {
    let (entry, path) = (Path::new(entry), Path::new(path));
    let mut place = main.to_owned();
    for folder in entry.ancestors().skip(1) {
        if !matches!(place.components().next_back(), Some(Component::Normal(_))) || !place.pop() {
            place.push("..");
        }
        if let Ok(inside) = path.strip_prefix(folder) {
            return place.join(inside);
        }
    }
    place
}

/// Splits off a bundled second distribution, such as vLLM's FlashInfer. Its folder's name has a hyphen, so it
/// is not importable. A deployment may lack it altogether, and then runs none of it.
pub fn other_distribution<'p>(entry: &str, path: &'p str) -> Option<(&'p str, &'p str)> {
    path.split_once('/').filter(|(top, _)| top.contains('-') && !Path::new(entry).starts_with(top))
}

fn text_of(file: &Path) -> String {
    String::from_utf8_lossy(&read_limited(file, limits::SOURCE_BYTES).unwrap_or_default()).into_owned()
}

/// The last two components of a path.
fn last_two(path: &str) -> &str {
    path.rmatch_indices('/').nth(1).map_or(path, |(at, _)| &path[at + 1..])
}

impl Gated {
    /// Describes a file whose hash only the baseline has. None for any other file.
    pub fn stale(&self, file: &Path, hash: &str) -> Option<String> {
        let Self { baseline, candidate } = self;
        if candidate.sha256.iter().chain(candidate.files.values()).any(|shared| shared == hash) {
            return None;
        }
        if baseline.sha256.as_deref() == Some(hash) {
            return Some("the baseline, without the patch".into());
        }
        let name = |path: &str| file_name(Path::new(path));
        // A module that the candidate no longer imports may stay deployed.
        let is_replaced = |path: &str| candidate.files.keys().any(|new| name(new) == name(path));
        let (path, _) = baseline.files.iter().find(|(path, old)| *old == hash && is_replaced(path))?;
        // Many packages have the same `__init__.py`, and many files hold nothing but a licence.
        let is_elsewhere = name(path) == "__init__.py" && !file.ends_with(last_two(path));
        let is_comment =
            |line: &str| line.is_empty() || line.starts_with("# ") || line == "#" || line.starts_with("//");
        let is_common = is_elsewhere || text_of(file).lines().map(str::trim).all(is_comment);
        (!is_common).then(|| format!("the baseline's {path}, without the patch"))
    }

    pub fn check(&self, root: &Root, checklist: &mut Checklist) -> Result<()> {
        let Some(wanted) = &self.candidate.sha256 else {
            checklist.unchecked.push("the sampler, which has no source of its own".into());
            return Ok(());
        };
        let hashes = root.hashes_of_text()?;
        let mut problems = BTreeMap::new();
        let mut places = BTreeSet::new();
        for entry in self.candidate.entry.iter().chain(&self.baseline.entry) {
            let is_a_helper =
                Some(entry) != self.candidate.entry.as_ref() && self.candidate.files.contains_key(entry);
            places.extend(places_of(entry, root).into_iter().filter(|_| !is_a_helper));
        }
        for place in &places {
            if hashes.get(place) != Some(wanted) {
                problems.insert(place.to_string(), format!("{place}: changed"));
            }
        }

        let copies: Vec<_> =
            hashes.iter().filter(|(_, hash)| *hash == wanted).map(|(path, _)| *path).collect();
        let absent = self.absent_distributions(root);
        checklist.unchecked.extend(absent.iter().map(|name| format!("{name}, which is not in the tree")));
        let mut incomplete = BTreeMap::new();
        let mut is_whole_somewhere = false;
        for copy in &copies {
            let faults = self.faults_around(copy, &copies, &absent, root)?;
            is_whole_somewhere |= faults.is_empty();
            checklist.confirmed.extend(faults.is_empty().then(|| format!("{copy} is the patched sampler")));
            for (path, fault) in faults {
                // A backup of the main file under another name does not need its modules beside it.
                let list =
                    if fault == MISSING && !places.contains(copy) { &mut incomplete } else { &mut problems };
                list.insert(path.clone(), format!("{path}: {fault}"));
            }
        }
        problems.extend(incomplete.into_iter().filter(|_| !is_whole_somewhere));

        for (path, hash) in &hashes {
            if let Some(what) = self.stale(&root.files[*path], hash) {
                let link = if problems.contains_key(*path) { ": changed: it" } else { "" };
                problems.insert(path.to_string(), format!("{path}{link} is {what}"));
            }
        }
        let entry = self.candidate.entry.as_deref().unwrap_or("the patched sampler");
        let absent = format!("missing: no file has the hash {wanted}");
        checklist.require(!copies.is_empty() || !places.is_empty(), entry, &absent);
        checklist.problems.extend(problems.into_values());
        Ok(())
    }

    fn absent_distributions(&self, root: &Root) -> BTreeSet<&str> {
        let entry = self.candidate.entry.as_deref().unwrap_or_default();
        let files = || self.candidate.files.keys().filter_map(|path| other_distribution(entry, path));
        let tops: BTreeSet<_> = files().map(|(top, _)| top).collect();
        let is_there =
            |name: &str| files().any(|(top, path)| top == name && !root.ending_in(path).is_empty());
        tops.into_iter().filter(|top| !is_there(top)).collect()
    }

    /// The candidate's other files that are missing or changed, relative to one copy of its main file.
    fn faults_around(
        &self,
        copy: &str,
        copies: &[&str],
        absent: &BTreeSet<&str>,
        root: &Root,
    ) -> Result<Vec<(String, &'static str)>> {
        let Some(entry) = &self.candidate.entry else { return Ok(Vec::new()) };
        let mut faults = Vec::new();
        let is_expected =
            |path: &str| path != entry && !absent.iter().any(|top| Path::new(path).starts_with(top));
        for (path, wanted) in self.candidate.files.iter().filter(|(path, _)| is_expected(path)) {
            let near = |copy: &str| beside(Path::new(copy), entry, path).to_string_lossy().into_owned();
            let mut places = vec![near(copy)];
            if !root.files.contains_key(&places[0]) && path.contains('/') {
                // An installer may lay out a project's packages differently from its repository.
                let is_free = |place: &&String| copies.iter().all(|other| near(other) != **place);
                let tails = std::iter::once(path.as_str())
                    .chain(path.match_indices('/').map(|(at, _)| &path[at + 1..]));
                let moved = tails
                    .filter(|tail| tail.contains('/'))
                    .map(|tail| root.ending_in(tail).into_iter().filter(is_free).cloned().collect());
                places = moved.into_iter().find(|found: &Vec<_>| !found.is_empty()).unwrap_or(places);
            }
            for place in places {
                match root.sha256(&place)? {
                    Some(own) if own.eq_ignore_ascii_case(wanted) => {}
                    own => faults.push((place, if own.is_some() { "changed" } else { MISSING })),
                }
            }
        }
        Ok(faults)
    }
}

const MISSING: &str = "missing";

/// The files that could be loaded as the sampler's main file. A matching name is not enough: torch has a
/// sampler.py too.
fn places_of<'r>(entry: &str, root: &'r Root) -> Vec<&'r str> {
    let (exact, is_loose) = (root.place(entry), !entry.contains('/'));
    let belongs = |place: &&str| {
        let file = &root.files[*place];
        let is_installed = file.iter().any(|part| part == "site-packages" || part == "dist-packages");
        let has_contract = || {
            let text = text_of(file);
            let starts = ["def mask(logits", "def sample(logits", "// samplegate:"];
            text.lines().any(|line| starts.iter().any(|start| line.starts_with(start)))
        };
        match is_loose {
            true => !is_installed && !root.files.contains_key(exact) || has_contract(),
            false => Path::new(place).ends_with(last_two(entry)) || !is_installed && has_contract(),
        }
    };
    let namesakes = root.ending_in(&file_name(Path::new(entry))).into_iter().map(String::as_str);
    namesakes.filter(|place| *place == exact || belongs(place)).collect()
}
