//! summary.md, for a pull request.

use std::fmt::Write;

use anyhow::Result;

use super::overview::{Overview, overview};
use super::table::Table;
use super::{Contents, counts, lines, problems, speculation, speed, summary};
use crate::text::{printable, thousands};

/// A comment on a pull request has a limit on its length.
const SHOWN: usize = 20;

/// Nothing in it starts markup, a link, a mention or a new line.
fn text(words: &str) -> String {
    let escape = |c: char| match c {
        '\n' => " ".to_owned(),
        '<' => "&lt;".into(),
        '>' => "&gt;".into(),
        '&' => "&amp;".into(),
        '@' => "@\u{200b}".into(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '#' | '~' | '!' | '$' => format!("\\{c}"),
        _ => c.into(),
    };
    printable(words)
        .chars()
        .map(escape)
        .collect::<String>()
        .replace("://", ":\u{200b}//")
        .replace("www.", "www\u{200b}.")
}

fn table(table: &Table) -> String {
    let line = |cells: &Vec<String>| {
        format!("| {} |\n", cells.iter().map(|cell| text(cell)).collect::<Vec<_>>().join(" | "))
    };
    format!(
        "{}{}|\n{}",
        line(&table.header),
        "|---".repeat(table.header.len()),
        table.rows.iter().map(line).collect::<String>()
    )
}

pub fn render(Contents { results, identity, .. }: &Contents) -> Result<String> {
    let (findings, mut out) = (&results.findings, String::new());
    writeln!(
        out,
        "## samplegate: {}\n\n**{}**\n",
        results.ruling.verdict.name().to_uppercase(),
        text(&summary::subject(findings))
    )?;
    let problems = problems::problems(findings);
    let Overview { server, answers } = overview(results, &problems);
    let list = |items: &[(String, String)]| {
        items.iter().map(|(heading, words)| format!("- **{heading}:** {}\n", text(words))).collect::<String>()
    };
    if let Some(server) = &server {
        writeln!(out, "**{}**{}\n\n{}", server.status, text(&server.grounds), list(&server.details))?;
    }
    let reasons: Vec<_> = results.ruling.reasons.iter().map(|reason| text(reason)).collect();
    writeln!(out, "{}\n\n{}", reasons.join("\n"), list(&answers))?;

    let counts = summary::counts(results)
        .into_iter()
        .map(|(_, name, rows, cases)| vec![name.into(), thousands(rows), thousands(cases)]);
    let counts = table(&Table::new(&["", "rows and draw tests", "cases"], counts));
    let facts: Vec<_> =
        summary::facts(findings).into_iter().map(|(heading, fact)| (heading.into(), fact)).collect();
    writeln!(out, "<details><summary>What ran</summary>\n\n{counts}\n{}\n</details>", list(&facts))?;

    let gaps = lines::gaps(findings);
    for gap in gaps.iter().take(SHOWN) {
        writeln!(out, "\n**unreached** · {}\n", text(gap.cause))?;
        gap.lines
            .iter()
            .take(SHOWN)
            .try_for_each(|(place, code)| writeln!(out, "- {}: {}", text(place), text(code)))?;
    }
    if gaps.len() > SHOWN || gaps.iter().any(|gap| gap.lines.len() > SHOWN) {
        writeln!(out, "\nMore unreached lines are in report.html.")?;
    }
    if !problems.is_empty() {
        writeln!(out, "\n<details><summary>Failures, by cause</summary>")?;
    }
    for (problem, number) in problems.iter().take(SHOWN).zip(1..) {
        let (standing, title) = (problem.standing(findings), text(&problem.title));
        writeln!(out, "\n**{number}. {standing}** · {title} ({})\n", text(&problem.extent))?;
        problem.details.iter().try_for_each(|(heading, detail)| {
            writeln!(out, "- {heading}: {}", text(&detail.chars().take(500).collect::<String>()))
        })?;
    }
    if problems.len() > SHOWN {
        writeln!(out, "\n{} more are in report.html.", problems.len() - SHOWN)?;
    }
    if !problems.is_empty() {
        writeln!(out, "\n</details>")?;
    }
    let draws = Some(summary::draw_table(findings)).filter(|draws| !draws.rows.is_empty());
    let costs = findings.speed.as_ref().and_then(|speed| speed.costs.as_ref());
    for (title, content) in [
        ("Bounds on draws", draws),
        (speculation::TITLE, speculation::table(findings)),
        ("Times", findings.speed.as_ref().and_then(speed::times)),
        ("Growth of the executor's counts", costs.and_then(counts::growth)),
    ] {
        content.iter().try_for_each(|content| {
            writeln!(out, "\n<details><summary>{title}</summary>\n\n{}\n</details>", table(content))
        })?;
    }
    writeln!(out, "\nThis does not prove:\n")?;
    summary::limits(findings).iter().try_for_each(|limit| writeln!(out, "- {limit}"))?;
    for (side, hash) in [
        ("Baseline", &identity.runtime.baseline_sampler_sha256),
        ("Candidate", &identity.runtime.patched_sampler_sha256),
    ] {
        hash.iter().try_for_each(|hash| writeln!(out, "\n{side} SHA-256: `{hash}`"))?;
    }
    Ok(out)
}
