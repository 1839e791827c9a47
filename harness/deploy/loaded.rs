//! Compares the files that a command would load with those that were gated.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;
use serde_json::json;

use super::command::{Launch, Program, Reading};
use crate::digest::{sha256, sha256_file};
use crate::job::Job;
use crate::source::Source;
use crate::tree::{changed_paths, file_name};
use crate::verify::copies::{Gated, beside, other_distribution};
use crate::{engines, imports, limits};

/// The answer of server.py.
#[derive(Deserialize)]
struct Answer {
    /// The file that each import path resolves to.
    found: BTreeMap<String, PathBuf>,
    stale_bytecode: Vec<PathBuf>,
    imported: Vec<PathBuf>,
    named: Vec<PathBuf>,
    /// Whether the program may import more than `imported`.
    is_open: bool,
    redirected_by: Vec<PathBuf>,
    added_folders: Vec<PathBuf>,
}

pub struct Comparison<'j> {
    job: &'j Job,
    gated: &'j Gated,
    has_root: bool,
    pub problems: BTreeMap<PathBuf, String>,
    /// The copies of the candidate's main file that the command finds.
    pub confirmed: BTreeSet<PathBuf>,
    /// Packages that ran in the gate beside the engine, and that the command's Python lacks.
    pub absent: BTreeSet<String>,
    /// Why the command may load files that were not compared.
    pub doubt: Option<String>,
}

fn import_path(source: &Source, file: &str) -> Option<String> {
    engines::of(source).import_path(source, file)
}

fn is_in_package(source: &Source) -> bool {
    import_path(source, &source.entry).is_some_and(|path| path.contains('/'))
}

fn hash_of(file: &Path) -> Option<String> {
    let is_source = file.metadata().is_ok_and(|about| about.is_file() && about.len() <= limits::SOURCE_BYTES);
    is_source.then(|| sha256_file(file).ok()).flatten()
}

impl<'j> Comparison<'j> {
    pub fn new(job: &'j Job, gated: &'j Gated, has_root: bool) -> Self {
        Self {
            job,
            gated,
            has_root,
            problems: BTreeMap::new(),
            confirmed: BTreeSet::new(),
            absent: BTreeSet::new(),
            doubt: None,
        }
    }

    fn sources(&self) -> impl Iterator<Item = &'j Source> + use<'j> {
        self.job.baseline.iter().chain([&self.job.candidate])
    }

    /// Whether the candidate must be positively found. A package can be installed anywhere, so the mere absence of a
    /// stale copy proves nothing.
    pub fn needs_proof(&self) -> bool {
        self.sources().any(is_in_package)
    }

    pub fn add(&mut self, reading: &Reading) -> Result<()> {
        self.doubt.clone_from(&reading.doubt);
        let mut is_open = reading.doubt.is_some();
        let (mut named, mut is_imported) = (reading.named.clone(), false);
        for launch in &reading.launches {
            match self.ask(launch) {
                Ok(answer) => {
                    is_imported |= answer.imported.iter().any(|file| self.is_candidate(file));
                    is_open |= answer.is_open;
                    named.extend(answer.named.iter().cloned());
                    self.compare_launch(&answer);
                }
                Err(error) => {
                    is_open = true;
                    self.doubt.get_or_insert(format!("{error:#}"));
                }
            }
        }
        for file in named.iter().filter(|file| file.is_file()) {
            if self.is_candidate(file) {
                self.compare_copy(file, &BTreeMap::new());
            } else if !self.needs_proof()
                && file_name(file) == file_name(Path::new(&self.job.candidate.entry))
            {
                self.expect(file, &self.job.candidate.entry);
            }
            self.refuse_if_stale(file);
        }
        // Servers such as uvicorn add folders to the path by themselves.
        if !is_imported && self.confirmed.is_empty() && !self.has_root {
            let in_reach =
                reading.in_reach.iter().cloned().chain(named.iter().map(|file| file.with_file_name("")));
            let in_reach: Vec<_> = in_reach.filter(|_| is_open).collect();
            for source in self.sources() {
                let folders = named.iter().chain(in_reach.iter().filter(|_| source.home.is_some()));
                folders.for_each(|folder| self.look_in(folder, source));
            }
        }
        Ok(())
    }

    fn ask(&self, launch: &Launch) -> Result<Answer> {
        let candidate = &self.job.candidate;
        let compiled: Vec<_> =
            self.gated.candidate.files.keys().filter_map(|file| import_path(candidate, file)).collect();
        let mut paths = compiled.clone();
        if let Some(baseline) = &self.job.baseline {
            let files = self.replaced().into_iter().chain([baseline.entry.clone()]);
            paths.extend(files.filter_map(|file| import_path(baseline, &file)));
        }
        let entries = self
            .sources()
            .filter(|source| source.home.is_none())
            .filter_map(|source| import_path(source, &source.entry));
        let engines: Vec<_> = entries.filter_map(|path| Some(path.split_once('/')?.0.to_owned())).collect();
        let mut question = json!({
            "paths": paths, "compiled": compiled, "engines": engines, "script": null, "module": null, "code": null,
            "first_folder": launch.first_folder().to_string_lossy(),
        });
        match &launch.program {
            Program::Script(file) => question["script"] = json!(file.to_string_lossy()),
            Program::Module(name) => question["module"] = json!(name),
            Program::Code(code) => question["code"] = json!(code),
        }
        imports::ask(launch.interpreter(), "server", &question)
    }

    /// The baseline's files that the candidate changes, or that a patch removes.
    fn replaced(&self) -> Vec<String> {
        let Some(baseline) = &self.job.baseline else { return Vec::new() };
        let candidate = &self.job.candidate.tree;
        let is_replaced = |path: &String| {
            baseline.tree.contains_key(path)
                && (candidate.contains_key(path) || !self.job.series.steps.is_empty())
        };
        changed_paths(&baseline.tree, candidate).into_iter().filter(is_replaced).collect()
    }

    fn compare_launch(&mut self, answer: &Answer) {
        let candidate = &self.job.candidate;
        if let Some(file) = answer.redirected_by.first() {
            self.doubt.get_or_insert(format!("{} changes where modules come from", file.display()));
            if self.has_root {
                return;
            }
        }
        let found = |source: &Source, file: &str| answer.found.get(&import_path(source, file)?);
        let imported: Vec<_> = answer.imported.iter().filter(|file| self.is_candidate(file)).collect();
        let mut copies: Vec<_> =
            found(candidate, &candidate.entry).into_iter().chain(imported.iter().copied()).collect();
        if let Some(baseline) = &self.job.baseline {
            // The candidate may be deployed under the baseline's name, or be imported under its own name instead.
            let may_load = |file: &&PathBuf| {
                let is_by_chance = imported.is_empty() && (answer.is_open || is_in_package(baseline));
                self.is_candidate(file) || answer.imported.contains(file) || is_by_chance
            };
            let is_helper = self
                .gated
                .candidate
                .files
                .values()
                .any(|hash| Some(hash) == self.gated.baseline.sha256.as_ref());
            copies.extend(
                found(baseline, &baseline.entry)
                    .filter(may_load)
                    .filter(|file| !is_helper || self.is_candidate(file)),
            );
            for path in self.replaced().iter().filter(|_| !copies.is_empty()) {
                if let Some(file) =
                    found(baseline, path).filter(|file| hash_of(file) == Some(sha256(&baseline.tree[path])))
                {
                    self.problems.insert(file.clone(), "is the baseline's".into());
                }
            }
        }
        if copies.is_empty() && self.needs_proof() && answer.named.iter().all(|file| !self.is_candidate(file))
        {
            self.doubt.get_or_insert("its Python does not find the sampler's package".into());
        }
        copies.into_iter().for_each(|file| self.compare_copy(file, &answer.found));
        answer.imported.iter().for_each(|file| self.refuse_if_stale(file));
        for folder in &answer.added_folders {
            self.sources().for_each(|source| self.look_in(folder, source));
        }
        for file in &answer.stale_bytecode {
            self.problems
                .entry(file.clone())
                .or_insert("has a .pyc that was made from other code, and Python trusts it".into());
        }
    }

    /// Checks one deployed copy of the sampler. `main` is the main file that the command would load.
    fn compare_copy(&mut self, main: &Path, found: &BTreeMap<String, PathBuf>) {
        let (candidate, known) = (&self.job.candidate, self.problems.len());
        self.expect(main, &candidate.entry);
        for path in self.gated.candidate.files.keys().filter(|path| **path != candidate.entry) {
            let imported = import_path(candidate, path);
            match imported.as_ref().and_then(|imported| found.get(imported)) {
                Some(file) => self.expect(file, path),
                None if candidate.home.is_some() => self.expect(&beside(main, &candidate.entry, path), path),
                // An import path is unresolved only where its whole package is absent.
                None if let Some((name, _)) = other_distribution(&candidate.entry, path) => {
                    self.absent.insert(name.to_owned());
                }
                None => drop(
                    self.problems
                        .insert(imported.unwrap_or(path.clone()).into(), "cannot be imported".into()),
                ),
            }
        }
        self.confirmed.extend((self.problems.len() == known).then(|| main.to_owned()));
    }

    fn is_candidate(&self, file: &Path) -> bool {
        hash_of(file).is_some_and(|hash| Some(hash) == self.gated.candidate.sha256)
    }

    fn expect(&mut self, file: &Path, path: &str) {
        let problem = match hash_of(file) {
            None => "is missing".to_owned(),
            Some(hash) if self.gated.candidate.files.get(path) == Some(&hash) => return,
            Some(hash) if self.gated.baseline.files.values().any(|old| *old == hash) => {
                "is the baseline's".into()
            }
            Some(_) => format!("is not the {path} that was gated"),
        };
        self.problems.insert(file.to_owned(), problem);
    }

    fn refuse_if_stale(&mut self, file: &Path) {
        if hash_of(file).is_some_and(|hash| self.gated.stale(file, &hash).is_some()) {
            self.problems.insert(file.to_owned(), "is the baseline's".into());
        }
    }

    /// Looks for stale baseline files in a folder that the command may import from.
    fn look_in(&mut self, folder: &Path, source: &Source) {
        let paths = self.gated.baseline.files.keys().chain(self.gated.candidate.files.keys());
        for path in paths.filter(|path| source.tree.contains_key(*path)) {
            self.refuse_if_stale(&folder.join(import_path(source, path).unwrap_or(path.clone())));
        }
    }
}
