//! The report as text. It opens with the effect on the server, and ends with the overview, where the eye is when a
//! run ends.

use std::fmt::Write;

use console::Style;
use evidence::{Label, Results, Verdict};

use super::overview::{Overview, overview};
use super::server::Server;
use super::{lines, problems, speculation, speed, summary};
use crate::text::{plural, printable, thousands};

/// Problems that are shown in full. The rest are in the report.
const SHOWN: usize = 12;

fn style(label: Label) -> Style {
    match label {
        Label::Passing => Style::new(),
        Label::Fixed => Style::new().green(),
        Label::StillFailing => Style::new().yellow(),
        Label::Regressed => Style::new().red(),
    }
}

pub fn render(results: &Results) -> Result<String, std::fmt::Error> {
    let (findings, mut out) = (&results.findings, String::new());
    let problems = problems::problems(findings);
    let Overview { server, answers } = overview(results, &problems);
    let subject = Style::new().bold().apply_to(printable(&summary::subject(findings)));
    let headline = |server: &Server| {
        format!("{}{}\n", style(server.tone).bold().apply_to(server.status), printable(&server.grounds))
    };
    writeln!(out, "{subject}\n{}", server.as_ref().map(headline).unwrap_or_default())?;
    for (problem, number) in problems.iter().take(SHOWN).zip(1..) {
        let label = style(problem.label).bold().apply_to(problem.standing(findings));
        writeln!(out, "{number}. {label}  {} ({})", printable(&problem.title), printable(&problem.extent))?;
        for (heading, text) in &problem.details {
            writeln!(out, "    {heading:9} {}", printable(text).replace('\n', "\n              "))?;
        }
        writeln!(out)?;
    }
    if problems.len() > SHOWN {
        writeln!(out, "{} more in report.html\n", problems.len() - SHOWN)?;
    }
    if findings.draws.iter().any(|case| case.speculation.is_none()) {
        writeln!(
            out,
            "Draws: upper bounds on total variation from the reference\n{}",
            summary::draw_table(findings)
        )?;
    }
    if let Some(table) = speculation::table(findings) {
        writeln!(out, "{}\n{table}", speculation::TITLE)?;
    }
    if let Some(benchmark) = &findings.speed {
        writeln!(out, "{}", speed::text(benchmark)?)?;
    }
    let gaps = lines::gaps(findings);
    for gap in &gaps {
        writeln!(
            out,
            "{}  {}",
            style(Label::StillFailing).bold().apply_to("unreached"),
            printable(gap.cause)
        )?;
        gap.lines
            .iter()
            .try_for_each(|(place, code)| writeln!(out, "    {}  {}", printable(place), printable(code)))?;
    }
    if !gaps.is_empty() {
        writeln!(out, "A gate file can waive a line: [[waive]] with lines = \"FILE:LINE\" and a reason.\n")?;
    }
    for (heading, text) in summary::facts(findings) {
        writeln!(out, "{heading:16} {}", printable(&text))?;
    }
    let count = |(label, name, rows, cases)| {
        let text = format!(
            "{} {name}{}",
            thousands(rows),
            if rows > 0 { format!(" ({})", plural(cases, "case")) } else { String::new() }
        );
        if rows > 0 { style(label).apply_to(text).to_string() } else { text }
    };
    writeln!(
        out,
        "{:16} {}\n",
        "Rows and tests",
        summary::counts(results).into_iter().map(count).collect::<Vec<_>>().join(", ")
    )?;
    writeln!(out, "{}\n{subject}\n", "─".repeat(80))?;
    if let Some(server) = &server {
        out += &headline(server);
        server
            .details
            .iter()
            .try_for_each(|(heading, text)| writeln!(out, "{heading:16} {}", printable(text)))?;
        writeln!(out)?;
    }
    answers.iter().try_for_each(|(heading, text)| writeln!(out, "{heading:16} {}", printable(text)))?;
    let verdict = results.ruling.verdict;
    let colour = style(match verdict {
        Verdict::Pass => Label::Fixed,
        Verdict::Fail => Label::Regressed,
        Verdict::Inconclusive => Label::StillFailing,
    });
    let reasons = printable(&results.ruling.reasons.join("\n"))
        .replace('\n', &format!("\n  {}", " ".repeat(verdict.name().len())));
    write!(out, "\n{}  {reasons}", colour.bold().apply_to(verdict.name().to_uppercase()))?;
    Ok(out)
}
