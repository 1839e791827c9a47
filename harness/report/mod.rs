//! Reports, each a pure function of what the bundle holds. A report is one file and one line in [`all`].

mod html;
mod junit;
mod markdown;
mod plots;
pub mod speed;
pub mod summary;
pub mod table;
pub mod terminal;

use anyhow::Result;

use crate::bundle::identity::Identity;
use crate::findings::Results;
use crate::patch::Series;
use crate::run::Pair;
use crate::tree::Tree;

pub struct Evidence<'e> {
    pub results: &'e Results,
    pub identity: &'e Identity,
    pub changes: Vec<Change>,
}

/// A patch, or the difference between two files that no patch connects.
pub struct Change {
    pub title: String,
    pub diff: String,
}

type Render = fn(&Evidence) -> Result<String>;

pub fn all(evidence: &Evidence) -> Result<Tree> {
    let reports: [(&str, Render); 3] =
        [("report.html", html::render), ("summary.md", markdown::render), ("junit.xml", junit::render)];
    reports.into_iter().map(|(name, render)| Ok((name.to_owned(), render(evidence)?.into_bytes()))).collect()
}

pub fn changes(series: &Series, sources: Pair<&Tree>, identity: &Identity) -> Vec<Change> {
    if !series.patches.is_empty() {
        return series
            .patches
            .iter()
            .map(|patch| Change { title: patch.name.clone(), diff: patch.text() })
            .collect();
    }
    let entries =
        identity.samplegate.as_ref().map(|own| (own.baseline_path.as_ref(), own.candidate_path.as_ref()));
    let differ = |(path, new): (&String, &Vec<u8>)| {
        let old_path =
            entries.filter(|(_, entry)| *entry == Some(path)).and_then(|(old, _)| old).unwrap_or(path);
        let old = sources.baseline?.get(old_path).filter(|old| *old != new)?;
        let (old, new) = (String::from_utf8_lossy(old), String::from_utf8_lossy(new));
        let diff =
            similar::TextDiff::from_lines(&*old, &*new).unified_diff().header(old_path, path).to_string();
        Some(Change { title: format!("{path}, against the baseline"), diff })
    };
    sources.candidate.iter().filter_map(differ).collect()
}
