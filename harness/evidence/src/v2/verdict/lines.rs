//! Every changed line is accounted for.

use std::collections::BTreeSet;

use super::Objections;
use crate::v2::{Account, Findings, LineStatus, Span, Waiver};
use crate::words::{plural, some_of};

/// An unreached line is waived exactly where a waiver covers it.
pub(super) fn label(account: &mut Account, waivers: &[Waiver]) {
    for file in &mut account.files {
        for span in &mut file.spans {
            if matches!(span.status, LineStatus::Unreached | LineStatus::Waived) {
                let is_waived = waivers.iter().any(|waiver| waiver.covers(&file.file, span));
                span.status = if is_waived { LineStatus::Waived } else { LineStatus::Unreached };
            }
        }
    }
}

fn places<'s>(spans: impl Iterator<Item = (&'s str, &'s Span)>) -> Vec<String> {
    spans.map(|(file, span)| format!("{file}:{}", span.first)).collect()
}

/// Objects to unreached lines, and returns a sentence for each waiver that was used.
pub(super) fn judge(findings: &Findings, objections: &mut Objections) -> Vec<String> {
    let Some(account) = findings.lines.as_ref().filter(|account| account.is_of_diff) else {
        let is_due = findings.baseline.as_ref().is_some_and(|old| old.kind == findings.candidate.kind)
            && !findings.reach.changed_files.is_empty();
        if is_due && objections.fail.is_empty() && findings.not_run.is_empty() {
            objections.inconclusive.push("The changed lines were not traced.".into());
        }
        return Vec::new();
    };
    let judged: BTreeSet<_> = findings.case_labels().map(|(name, _)| name).collect();
    let unjudged = account.with(LineStatus::Run).filter(|(_, span)| !judged.contains(span.note.as_str()));
    let unreached = places(account.with(LineStatus::Unreached).chain(unjudged));
    if !unreached.is_empty() {
        objections.inconclusive.push(format!(
            "No judged call reached {}: {}.",
            plural(unreached.len(), "changed line"),
            some_of(&unreached)
        ));
        objections.inconclusive.extend(account.obstacle.clone());
    }
    let waived = |waiver: &Waiver| {
        let lines = places(account.with(LineStatus::Waived).filter(|(file, span)| waiver.covers(file, span)));
        (!lines.is_empty())
            .then(|| format!("Waived, and never reached: {}. {}", some_of(&lines), waiver.reason))
    };
    findings.policy.waivers.iter().filter_map(waived).collect()
}
