//! Reports, each a pure function of what the bundle holds. A report is one file and one line in [`all`].

pub mod counts;
mod html;
mod junit;
mod lines;
mod markdown;
mod overview;
mod plots;
mod problems;
mod server;
pub mod speculation;
pub mod speed;
pub mod summary;
pub mod table;
pub mod terminal;

use anyhow::Result;
use evidence::Results;
use evidence::identity::Identity;

use crate::lines::diff::{aligned, text_of};
use crate::pair::Pair;
use crate::patch::Patch;
use crate::tree::{Tree, changed_paths, renamed};

pub struct Contents<'e> {
    pub results: &'e Results,
    pub identity: &'e Identity,
    pub changes: Vec<Change>,
    /// Files of the bundle, among them the reproducers.
    pub examples: &'e Tree,
}

/// How one of the candidate's files differs from the baseline's, or a patch as it was given.
pub struct Change {
    /// The file's path, or the patch's name.
    pub title: String,
    pub is_patch: bool,
    pub diff: String,
}

type Render = fn(&Contents) -> Result<String>;

pub fn all(contents: &Contents) -> Result<Tree> {
    let reports: [(&str, Render); 3] =
        [("report.html", html::render), ("summary.md", markdown::render), ("junit.xml", junit::render)];
    reports.into_iter().map(|(name, render)| Ok((name.to_owned(), render(contents)?.into_bytes()))).collect()
}

pub fn changes(patches: &[Patch], sources: Pair<&Tree>, identity: &Identity) -> Vec<Change> {
    let given =
        patches.iter().map(|patch| Change { title: patch.name.clone(), is_patch: true, diff: patch.text() });
    let Some(baseline) = sources.baseline else { return given.collect() };
    // The two samplers' own files are compared, whatever their names.
    let entries = identity
        .samplegate
        .as_ref()
        .and_then(|own| own.baseline_path.as_deref().zip(own.candidate_path.as_deref()));
    let (old, new) = entries.unwrap_or_default();
    let baseline = renamed(baseline, old, new);
    let change = |path: String| {
        let [old, new] =
            [&*baseline, sources.candidate].map(|tree| text_of(tree.get(&path).map_or(&[], Vec::as_slice)));
        Change { diff: aligned(&old, &new).unified_diff().to_string(), title: path, is_patch: false }
    };
    changed_paths(&baseline, sources.candidate).into_iter().map(change).chain(given).collect()
}
