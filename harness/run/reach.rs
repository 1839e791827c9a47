//! What differs between the two samplers, and whether it ran.

use std::collections::BTreeSet;

use evidence::{Findings, LineStatus, Reach};

use crate::job::Job;
use crate::pair::Pair;
use crate::sampler::Profile;
use crate::tree::{changed_paths, renamed};

pub fn of(job: &Job, profiles: Pair<&Profile>, findings: &Findings) -> Reach {
    let (Some(baseline), Some(old)) = (&job.baseline, profiles.baseline) else { return Reach::default() };
    let comparable = renamed(&baseline.tree, &baseline.entry, &job.candidate.entry);
    let changed_files = changed_paths(&comparable, &job.candidate.tree);
    let (mut files, mut kernels) =
        (findings.candidate.files_run.iter().collect::<BTreeSet<_>>(), BTreeSet::new());
    // A file that the patch removes mattered if the baseline ran it.
    files.extend(
        findings
            .baseline
            .iter()
            .flat_map(|old| &old.files_run)
            .filter(|file| !job.candidate.tree.contains_key(*file)),
    );
    // Where the search only reaches lines, its few calls say too little of a kernel that the picked cases miss.
    let found: BTreeSet<_> =
        findings.lines.iter().flat_map(|account| &account.inputs).map(|input| &input.case).collect();
    for ((case, _), activity) in findings.case_labels().zip(findings.activity()) {
        if super::search::is_selected(job) || !found.contains(&case.to_owned()) {
            kernels.extend(activity.launches.keys());
        }
    }

    let differs = |(name, hash): &(&String, &String)| old.kernels.get(*name) != Some(hash);
    let changed_kernels: Vec<_> =
        profiles.candidate.kernels.iter().filter(differs).map(|(name, _)| name.clone()).collect();
    let skipped = job.series.steps.iter().flat_map(|step| step.skipped()).map(String::from);
    let changed_files: Vec<_> =
        changed_files.into_iter().chain(skipped).collect::<BTreeSet<_>>().into_iter().collect();
    // The account of lines has the last word on a kernel whose own lines it lets off.
    let is_excused = |kernel: &String| {
        let account = findings.lines.iter();
        let mut off = account.flat_map(|account| {
            account.with(LineStatus::SwitchedOff).chain(account.with(LineStatus::Waived))
        });
        off.any(|(_, span)| span.function.as_ref() == Some(kernel))
    };
    Reach {
        files_never_run: changed_files.iter().filter(|file| !files.contains(file)).cloned().collect(),
        kernels_never_launched: changed_kernels
            .iter()
            .filter(|kernel| !kernels.contains(kernel) && !is_excused(kernel))
            .cloned()
            .collect(),
        changed_files,
        changed_kernels,
    }
}
