//! Gaps in coverage that make a run inconclusive: cases not run, changed code not reached, tests without power.

use super::Objections;
use crate::v2::{CaseFinding, Failure, Findings};
use crate::words::{plural, some_of, thousands};

pub(super) fn judge(findings: &Findings, objections: &mut Objections) {
    let (reach, object) = (&findings.reach, &mut objections.inconclusive);
    if !findings.not_run.is_empty() {
        object.push(format!(
            "{} did not run, in whole or in part: {}.",
            plural(findings.not_run.len(), "case"),
            some_of(&findings.not_run)
        ));
    } else if findings.case_labels().next().is_none() {
        object.push("No case ran.".into());
    }
    object.extend(findings.obstacles.iter().cloned());
    // A run that stopped early on a failure is not also blamed for the code that it left unreached.
    if objections.fail.is_empty() || findings.not_run.is_empty() {
        if !reach.kernels_never_launched.is_empty() {
            object.push(format!(
                "No case reached a kernel that changed: {}.",
                some_of(&reach.kernels_never_launched)
            ));
        }
        if !reach.changed_files.is_empty() && reach.files_never_run.len() == reach.changed_files.len() {
            object.push(format!("None of the changed files ran: {}.", some_of(&reach.files_never_run)));
        }
    }
    let gave_nothing = |case: &&CaseFinding| {
        case.rows.len() == case.batch
            && case.rows.iter().all(|row| row.candidate.failures.iter().any(Failure::leaves_no_answer))
    };
    let silent = findings.cases.iter().filter(gave_nothing).count();
    if objections.fail.is_empty() && 2 * silent > findings.cases.len() {
        object.push(format!(
            "The candidate gave no usable answer in {silent} of {}, so little was compared.",
            plural(findings.cases.len(), "case")
        ));
    }
    let unsettled = findings
        .draws
        .iter()
        .flat_map(|case| case.tests.iter().filter(|test| test.label.is_none()).map(move |test| (case, test)));
    if let Some((case, test)) =
        unsettled.max_by_key(|(_, test)| test.candidate.draws_needed.unwrap_or(usize::MAX))
    {
        let remedy = test
            .candidate
            .draws_needed
            .map_or("No number of draws".into(), |draws| format!("About {} draws", thousands(draws)));
        object.push(format!(
            "A draw test lacks power: {}, {}, has {}. {remedy} would settle it.",
            case.name, test.name, test.candidate.detail
        ));
    }
}
