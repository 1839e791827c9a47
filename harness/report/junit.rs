//! junit.xml, for CI. It shows a failure exactly when the verdict is not a pass.

use anyhow::Result;
use evidence::{Findings, Label, Verdict, matches};
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::{Contents, summary};
use crate::text::printable;

fn status(mut status: TestCaseStatus, message: &str) -> TestCaseStatus {
    status.set_message(printable(message));
    status
}

fn of_label(label: Label, must_pass: bool, message: &str) -> TestCaseStatus {
    match label {
        Label::Passing | Label::Fixed => TestCaseStatus::success(),
        Label::StillFailing if !must_pass => status(TestCaseStatus::skipped(), message),
        Label::StillFailing | Label::Regressed => {
            status(TestCaseStatus::non_success(NonSuccessKind::Failure), message)
        }
    }
}

/// What went wrong first in a case.
fn cause(findings: &Findings, name: &str, label: Label) -> Option<String> {
    let of_rows = findings.cases.iter().find(|case| case.name == name).and_then(|case| {
        let row = case.rows.iter().find(|row| row.label == label)?;
        let failure = row.candidate.failures.first()?;
        Some(format!(
            "row {} {}: expected {}; observed {}",
            row.row, failure.symptom, failure.expected, failure.observed
        ))
    });
    let tests = findings.draws.iter().filter(|case| case.name == name).flat_map(|case| &case.tests);
    of_rows.or(tests
        .filter(|test| test.label == Some(label))
        .map(|test| format!("{}: {}", test.name, test.candidate.detail))
        .next())
}

pub fn render(Contents { results, .. }: &Contents) -> Result<String> {
    let (findings, reasons) = (&results.findings, results.ruling.reasons.join(" "));
    let mut suite = TestSuite::new(printable(&summary::subject(findings)));
    let mut add = |name: &str, status| {
        let mut case = TestCase::new(name, status);
        case.set_classname(format!("samplegate.{}", name.split('/').next().unwrap_or(name)));
        suite.add_test_case(case);
    };
    add(
        "verdict",
        match results.ruling.verdict {
            Verdict::Pass => TestCaseStatus::success(),
            Verdict::Fail => status(TestCaseStatus::non_success(NonSuccessKind::Failure), &reasons),
            Verdict::Inconclusive => status(
                TestCaseStatus::non_success(NonSuccessKind::Error),
                &format!("Inconclusive. {reasons}"),
            ),
        },
    );
    for (name, label) in findings.case_labels() {
        let message = || {
            format!(
                "{}: {}",
                summary::name(findings, label),
                cause(findings, name, label).unwrap_or_default()
            )
        };
        let must_pass = findings.baseline.is_none()
            || findings.policy.block_still_failing
            || findings.policy.must_fix.iter().any(|pattern| matches(pattern, name));
        let is_unsettled = findings
            .draws
            .iter()
            .any(|case| case.name == name && case.tests.iter().any(|test| test.label.is_none()));
        add(
            name,
            match label {
                Label::Passing | Label::Fixed if is_unsettled => {
                    status(TestCaseStatus::skipped(), "a draw test lacks power")
                }
                _ => of_label(label, must_pass, &message()),
            },
        );
    }
    for finding in &findings.hazards {
        let Some(seen) = finding.sighting() else { continue };
        let message = format!("{}: {}", summary::name(findings, finding.label), seen.hazard.detail);
        let must_pass = findings.baseline.is_none() || findings.policy.block_still_failing;
        add(
            &printable(&format!("memory/{}, at {}", seen.hazard.what(), seen.hazard.place())),
            of_label(finding.label, must_pass, &message),
        );
    }
    findings.not_run.iter().for_each(|name| add(name, status(TestCaseStatus::skipped(), "did not run")));
    let mut report = Report::new("samplegate");
    report.add_test_suite(suite);
    Ok(report.to_string()?)
}
