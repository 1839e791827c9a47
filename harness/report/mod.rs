//! Reports, each a pure function of what the bundle holds. A report is one file and one line in [`all`].

pub mod counts;
mod html;
mod junit;
mod markdown;
mod plots;
mod problems;
pub mod speed;
pub mod summary;
pub mod table;
pub mod terminal;

use anyhow::Result;
use evidence::Results;
use evidence::identity::Identity;

use crate::pair::Pair;
use crate::patch::Patch;
use crate::tree::{Tree, changed_paths, renamed};

pub struct Contents<'e> {
    pub results: &'e Results,
    pub identity: &'e Identity,
    pub changes: Vec<Change>,
}

/// A patch, or the difference between two files that no patch connects.
pub struct Change {
    pub title: String,
    pub diff: String,
}

type Render = fn(&Contents) -> Result<String>;

pub fn all(contents: &Contents) -> Result<Tree> {
    let reports: [(&str, Render); 3] =
        [("report.html", html::render), ("summary.md", markdown::render), ("junit.xml", junit::render)];
    reports.into_iter().map(|(name, render)| Ok((name.to_owned(), render(contents)?.into_bytes()))).collect()
}

pub fn changes(patches: &[Patch], sources: Pair<&Tree>, identity: &Identity) -> Vec<Change> {
    let Some(baseline) = sources.baseline.filter(|_| patches.is_empty()) else {
        return patches
            .iter()
            .map(|patch| Change { title: patch.name.clone(), diff: patch.text() })
            .collect();
    };
    // The two samplers' own files are compared, whatever their names.
    let entries = identity
        .samplegate
        .as_ref()
        .and_then(|own| own.baseline_path.as_deref().zip(own.candidate_path.as_deref()));
    let (old, new) = entries.unwrap_or_default();
    let baseline = renamed(baseline, old, new);
    let change = |path: String| {
        let [old, new] = [&*baseline, sources.candidate]
            .map(|tree| String::from_utf8_lossy(tree.get(&path).map_or(&[], Vec::as_slice)));
        let diff =
            similar::TextDiff::from_lines(&*old, &*new).unified_diff().header(&path, &path).to_string();
        Change { title: format!("{path}, against the baseline"), diff }
    };
    changed_paths(&baseline, sources.candidate).into_iter().map(change).collect()
}
