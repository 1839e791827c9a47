//! What is not passing, cause by cause.

use evidence::{DrawCase, Findings, Group, HazardFinding, Label};

use super::lines::input_of;
use super::summary::params;
use crate::text::{figure, plural, some_of, thousands};

/// A group of rows, a hazard or a case of the draw battery that is not passing.
pub struct Problem<'p> {
    pub label: Label,
    pub title: String,
    pub extent: String,
    pub details: Vec<(&'static str, String)>,
    pub group: Option<&'p Group>,
}

/// The worst label comes first.
pub fn problems(findings: &Findings) -> Vec<Problem<'_>> {
    let mut problems: Vec<_> = findings.groups.iter().map(|group| of_group(findings, group)).collect();
    problems.extend(findings.hazards.iter().filter_map(of_hazard));
    for label in [Label::Regressed, Label::StillFailing, Label::Fixed] {
        problems.extend(findings.draws.iter().filter_map(|case| of_draws(findings, case, label)));
    }
    problems.sort_by_key(|problem| std::cmp::Reverse(problem.label));
    problems
}

fn of_group<'p>(findings: &Findings, group: &'p Group) -> Problem<'p> {
    let case = findings.cases.iter().find(|case| case.name == group.worst_case);
    let row = case.and_then(|case| Some((case, case.rows.iter().find(|row| row.row == group.worst_row)?)));
    let setting = row.map_or(String::new(), |(case, row)| {
        let due = row
            .expected_kept
            .map_or(String::new(), |kept| format!("; the reference keeps {}", thousands(kept)));
        format!(" ({} × {}, {}{due})", case.batch, thousands(case.vocab), params(&row.params, case.vocab))
    });
    let mut details = vec![
        ("worst", format!("{}, row {}{setting}", group.worst_case, group.worst_row)),
        ("expected", group.failure.expected.clone()),
        ("observed", group.failure.observed.clone()),
        ("harm", format!("total variation {}", figure(group.harm))),
    ];
    details.extend(input_of(findings, &group.worst_case).map(|input| ("input", input.into())));
    details.extend(group.example.as_ref().map(|example| {
        ("example", format!("{} ({} × {})", example.file, example.batch, thousands(example.vocab)))
    }));
    let who = if group.label == Label::Fixed { "the baseline " } else { "" };
    let extent = format!("{} in {}", plural(group.rows, "row"), plural(group.cases.len(), "case"));
    Problem {
        label: group.label,
        title: format!("{}: {who}{}", group.check.name(), group.symptom),
        extent,
        details,
        group: Some(group),
    }
}

fn of_draws<'p>(findings: &Findings, case: &DrawCase, label: Label) -> Option<Problem<'p>> {
    let tests: Vec<_> = case.tests.iter().filter(|test| test.label == Some(label)).collect();
    let results = tests.iter().filter_map(|test| {
        Some((&test.name, if label == Label::Fixed { test.baseline.as_ref()? } else { &test.candidate }))
    });
    let (name, worst) = results.max_by(|a, b| a.1.effect.total_cmp(&b.1.effect))?;
    let chance = worst.p_value.map_or(String::new(), |p_value| format!(" (p = {})", figure(p_value)));
    let mut details = vec![
        ("tests", some_of(&tests.iter().map(|test| &test.name).collect::<Vec<_>>())),
        ("observed", format!("{name}: {}{chance}", worst.detail)),
        ("harm", format!("total variation {}", figure(worst.effect))),
    ];
    details.extend(input_of(findings, &case.name).map(|input| ("input", input.into())));
    Some(Problem {
        label,
        title: format!("{}: rejected", case.name),
        extent: plural(tests.len(), "test"),
        details,
        group: None,
    })
}

fn of_hazard(finding: &HazardFinding) -> Option<Problem<'_>> {
    let seen = finding.sighting()?;
    let mut details = vec![
        ("where", seen.hazard.place()),
        ("observed", format!("in {}, {}", seen.case, seen.hazard.detail)),
    ];
    details.extend(seen.effect.clone().map(|effect| ("effect", effect)));
    let who = if finding.label == Label::Fixed { "the baseline has " } else { "" };
    Some(Problem {
        label: finding.label,
        title: format!("memory: {who}{}", seen.hazard.what()),
        extent: format!("the kernel {}", seen.hazard.kernel),
        details,
        group: None,
    })
}
