//! Whether the command that `exec` starts will load the sampler that passed.

mod command;
mod loaded;
mod shell;
mod words;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use command::{Reading, Surroundings};
use loaded::Comparison;

use crate::job::Job;
use crate::source::Source;
use crate::tree::{Tree, hashes};
use crate::verify::copies::{Gated, Side};
use crate::verify::{Checklist, Root};

const NOT_STARTED: &str = "the command was not started";
const MOST_PROBLEMS: usize = 8;

pub struct Server<'c> {
    pub command: Vec<String>,
    /// Where the user says that the sampler is deployed.
    pub root: Option<&'c Path>,
}

impl Server<'_> {
    /// Checks the deployed copies of the candidate's main file, of patched files and of the files in `ran`. Returns
    /// notes on what was and was not checked.
    pub fn check(&self, job: &Job, ran: BTreeSet<String>) -> Result<Vec<String>> {
        let surroundings = Surroundings::current()?;
        let program = self.command.first().context("name a command")?;
        ensure!(surroundings.program(program).is_some(), "cannot start {program}: there is no such program");
        let mut wanted = ran;
        wanted.extend(job.series.steps.iter().flat_map(|step| step.touched()).cloned());
        let gated = Gated {
            candidate: side(&job.candidate, &wanted),
            baseline: job.baseline.as_ref().map(|baseline| side(baseline, &wanted)).unwrap_or_default(),
        };

        let mut comparison = Comparison::new(job, &gated, self.root.is_some());
        comparison.add(&Reading::of(&self.command, surroundings))?;
        let Comparison { problems, confirmed, doubt, .. } = &comparison;
        let mut problems: Vec<_> =
            problems.iter().map(|(file, what)| format!("{} {what}", file.display())).collect();
        let mut notes = Vec::new();
        if let Some(folder) = self.root {
            let mut checklist = Checklist::default();
            gated.check(&Root::open_deployment(folder)?, &mut checklist)?;
            problems.extend(
                checklist.problems.iter().map(|problem| format!("below {}, {problem}", folder.display())),
            );
            notes.extend(
                checklist.confirmed.iter().map(|one| format!("Checked: below {}, {one}.", folder.display())),
            );
        }
        if !problems.is_empty() {
            let more = problems.len().saturating_sub(MOST_PROBLEMS);
            problems.truncate(MOST_PROBLEMS);
            problems.extend((more > 0).then(|| format!("and {more} more")));
            let advice = match job.series.steps.is_empty() {
                true => "Install the candidate where the command finds it",
                false => {
                    "Patches are applied in memory only: apply them where the command finds the sampler, and give the gate a copy of the baseline"
                }
            };
            bail!(
                "{NOT_STARTED}, since it would not load {}:\n  {}\n{advice}",
                job.candidate.name,
                problems.join("\n  ")
            );
        }

        let described =
            |file: &PathBuf| format!("Checked: the command finds the candidate at {}.", file.display());
        notes.extend(confirmed.iter().map(described));
        notes.extend(
            comparison
                .absent
                .iter()
                .map(|name| format!("Not checked: {name}, which the command's Python lacks.")),
        );
        let unknown = || "it neither imports nor names a copy of the sampler".to_owned();
        if let Some(reason) = doubt.clone().or_else(|| confirmed.is_empty().then(unknown)) {
            ensure!(
                self.root.is_some() || !comparison.needs_proof(),
                "{NOT_STARTED}, since it cannot be established that it would load {} of {}: {reason}. \
                 Name the folder where the sampler is deployed with --root DIR",
                job.candidate.entry,
                job.candidate.name
            );
            notes.push(format!("Not checked: which sampler the command will load, since {reason}."));
        }
        Ok(notes)
    }
}

fn side(source: &Source, wanted: &BTreeSet<String>) -> Side {
    let kept = source.tree.iter().filter(|(path, _)| **path == source.entry || wanted.contains(*path));
    let files = hashes(&kept.map(|(path, bytes)| (path.clone(), bytes.clone())).collect::<Tree>());
    Side {
        entry: Some(source.entry.clone()).filter(|entry| !entry.is_empty()),
        sha256: source.entry_sha256(),
        files,
    }
}
