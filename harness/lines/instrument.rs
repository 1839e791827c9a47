//! Writes the probes into a copy of the source.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;

use super::outline::{Edit, File, Language};
use super::survey::Survey;
use crate::source::Source;

pub const CPP_PRELUDE: &str = include_str!("probes.h");
/// Read by samplegate_worker/tracing.py. For each Python file, it maps the lines to trace to their probes.
const TABLE: &str = "samplegate-probes.json";

pub fn instrumented(survey: &Survey, source: &Source) -> Result<Source> {
    let (outline, mut copy, mut table) = (&survey.outline, source.clone(), BTreeMap::new());
    for file in &outline.files {
        let statements =
            || survey.probed_statements.range(file.statements.clone()).map(|&id| &outline.statements[id]);
        let conditions = survey.probed_conditions.range(file.conditions.clone());
        let markers = statements().filter_map(|statement| statement.marker.as_ref());
        // An inner condition is numbered before the one around it.
        let edits: Vec<_> =
            markers.chain(conditions.rev().flat_map(|&id| &outline.conditions[id].edits)).collect();
        if file.language == Language::Python && (statements().next().is_some() || !edits.is_empty()) {
            let is_own =
                |probe: u32, ids: &[usize]| ids.iter().all(|&id| outline.conditions[id].root.probe != probe);
            let traced = statements().filter(|one| one.marker.is_none()).filter_map(|one| {
                let probe = one.probe.filter(|&probe| is_own(probe, &one.conditions))?;
                Some(one.lines.iter().map(move |&line| (line, probe)))
            });
            table.insert(&file.path, traced.flatten().collect::<Vec<_>>());
        }
        if !edits.is_empty() {
            copy.tree.insert(file.path.clone(), edited(file, &edits).into_bytes());
        }
    }
    copy.tree.insert(TABLE.into(), serde_json::to_vec(&table)?);
    copy.notes.insert("instrumented".into(), String::new());
    Ok(copy)
}

/// Applies the edits, keeping all line numbers. Of two edits of one range, the earlier wraps the later.
fn edited(file: &File, edits: &[&Edit]) -> String {
    let mut insertions = Vec::new();
    for (order, edit) in (0_isize..).zip(edits) {
        let (start, end) = (edit.range.start, edit.range.end);
        insertions.push(((start, true, Reverse(end), order), &edit.before));
        insertions.push(((end, false, Reverse(start), -order), &edit.after));
    }
    insertions.sort();
    let (mut text, mut done) =
        (String::from(if file.language == Language::Cpp { CPP_PRELUDE } else { "" }), 0);
    for ((at, ..), insertion) in insertions {
        text.extend([&file.text[done..at], insertion]);
        done = at;
    }
    text + &file.text[done..]
}
