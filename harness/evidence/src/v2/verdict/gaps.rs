//! Gaps in coverage that make a run inconclusive: cases not run, changed code not reached, tests without power.

use super::Objections;
use crate::v2::{CaseFinding, DrawCase, DrawTest, Failure, Findings, Subject};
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
    let verifications = || findings.draws.iter().filter(|case| case.speculation.is_some());
    let silences = [
        ("candidate", findings.cases.iter().filter(gave_nothing).count(), findings.cases.len()),
        ("candidate's verifier", verifications().filter(verified_nothing).count(), verifications().count()),
    ];
    for (who, silent, all) in silences {
        if objections.fail.is_empty() && 2 * silent > all {
            object.push(format!(
                "The {who} gave no usable answer in {silent} of {}, so little was compared.",
                plural(all, "case")
            ));
        }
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

/// A malformed or impossible outcome is left out of the statistical tests, so most of them leave those with nothing.
fn verified_nothing(case: &&DrawCase) -> bool {
    let is_mostly_wrong = |test: &DrawTest| test.subject == Subject::Support && test.candidate.effect > 0.5;
    case.candidate.fault.is_some() || case.tests.iter().any(is_mostly_wrong)
}
