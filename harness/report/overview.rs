//! The first screen of every report: all that a reviewer needs to decide. Each report lays out these same words.

use evidence::{Findings, Label, Results};

use super::problems::Problem;
use super::server::{Server, server};
use super::{lines, summary};
use crate::text::{figure, plural};

/// How many of the candidate's causes are listed.
const CAUSES: usize = 3;

pub struct Overview {
    pub server: Option<Server>,
    /// Headings, and a sentence for each.
    pub answers: Vec<(String, String)>,
}

/// `problems` are in the order of the report, which numbers them from 1.
pub fn overview(results: &Results, problems: &[Problem]) -> Overview {
    let findings = &results.findings;
    let mut answers: Vec<(&str, String)> = vec![("Ran on", findings.where_it_ran())];
    for (label, heading) in [(Label::Fixed, "Fixed"), (Label::Regressed, "Broke")] {
        answers.extend(findings.baseline.as_ref().map(|_| (heading, extent(results, problems, label))));
    }
    let heading = if findings.baseline.is_some() { "Still failing" } else { "Failing" };
    answers.push((heading, extent(results, problems, Label::StillFailing)));

    let numbered = problems.iter().zip(1..).filter(|(problem, _)| problem.label != Label::Fixed);
    let fixed = problems.iter().zip(1..).filter(|(problem, _)| problem.label == Label::Fixed);
    let causes: Vec<_> = numbered.take(CAUSES).chain(fixed.take(1)).collect();
    let has_failures = causes.iter().any(|(problem, _)| problem.label != Label::Fixed);
    let mut answers: Vec<_> = answers.into_iter().map(|(heading, text)| (heading.to_owned(), text)).collect();
    answers
        .extend(causes.iter().map(|(problem, number)| (format!("Cause {number}"), cause(findings, problem))));
    let rest = [
        (has_failures && findings.serving.is_none())
            .then(|| ("Your server", "may or may not meet these: give its settings with --serving".into())),
        findings
            .lines
            .as_ref()
            .filter(|account| account.is_of_diff)
            .map(|account| ("Changed lines", lines::tally(account))),
        Some(("Suite", summary::suite(findings))),
    ];
    answers.extend(rest.into_iter().flatten().map(|(heading, text)| (heading.into(), text)));
    Overview { server: server(results), answers }
}

fn extent(results: &Results, problems: &[Problem], label: Label) -> String {
    let (count, cases) = (results.ruling.counts.of(label), results.ruling.case_counts.of(label));
    let causes = problems.iter().filter(|problem| problem.label == label).count();
    let cases = if cases == 0 { String::new() } else { format!(", in {}", plural(cases, "case")) };
    match (count, causes) {
        (0, _) => "nothing".into(),
        (_, 0) => "the precision of the cut".into(),
        _ => format!("{} of {}{cases}", plural(count, "failure"), plural(causes, "cause")),
    }
}

fn cause(findings: &Findings, problem: &Problem) -> String {
    let harm = problem.harm.map_or(String::new(), |harm| format!("; total variation up to {}", figure(harm)));
    format!("{} ({}; {}{harm})", problem.title, problem.standing(findings), problem.extent)
}
