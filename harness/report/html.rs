//! report.html: one file, with no script and nothing to fetch. The template escapes all text.

use std::collections::BTreeMap;

use anyhow::Result;
use askama::Template;
use evidence::{Benchmark, Findings, Label, LineStatus, Results};

use super::overview::{Overview, overview};
use super::problems::{self, Problem};
use super::table::Table;
use super::{Change, Contents, counts, lines, plots, speculation, speed, summary};
use crate::text::{plural, printable, thousands};
use crate::tree::Tree;

/// Lines of a patch that are shown. The whole of it is in the bundle.
const DIFF_LINES: usize = 1500;
/// A longer diff is folded, unless it has an unreached line.
const OPEN_LINES: usize = 120;

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'p> {
    results: &'p Results,
    findings: &'p Findings,
    subject: String,
    overview: Overview,
    tiles: Vec<Tile>,
    diffs: Vec<Diff<'p>>,
    /// Each family, and the class and caption of each of its cases.
    grid: Vec<(String, Vec<(String, String)>)>,
    cards: Vec<Card<'p>>,
    bounds: Option<String>,
    frequencies: Vec<(&'p str, String)>,
    latencies: Vec<(String, String)>,
    speed_tables: Vec<Table>,
    hashes: Vec<(String, String)>,
}

struct Tile {
    class: String,
    name: &'static str,
    count: String,
    cases: String,
}

struct Diff<'d> {
    title: &'d str,
    is_open: bool,
    lines: Vec<Line<'d>>,
    left_out: usize,
}

struct Line<'l> {
    class: &'static str,
    text: &'l str,
    /// In the candidate.
    number: String,
    /// Empty for a line that the account does not list.
    status: &'static str,
    why: String,
    /// The line before had another status or reason.
    shows_why: bool,
}

struct Card<'c> {
    problem: Problem<'c>,
    name: &'static str,
    /// The shrunk example's plot and its table.
    example: Option<(String, Table)>,
    script: Option<String>,
}

fn class(findings: &Findings, label: Label) -> String {
    summary::name(findings, label).replace(' ', "-")
}

fn diff<'d>(findings: &Findings, change: &'d Change) -> Diff<'d> {
    let account = findings.lines.as_ref().filter(|_| !change.is_patch);
    let (mut number, mut last) = (0, String::new());
    let line = |text: &'d str| {
        let class = match text.as_bytes() {
            [b'+', b'+', b'+', ..] | [b'-', b'-', b'-', ..] if change.is_patch => "place",
            [b'@' | b'\\', ..] => "place",
            [b'+', ..] => "added",
            [b'-', ..] => "removed",
            _ => "",
        };
        let start = text
            .strip_prefix("@@")
            .and_then(|hunk| hunk.split('+').nth(1)?.split([',', ' ']).next()?.parse::<u32>().ok());
        let own = (matches!(class, "added" | "") && !change.is_patch).then_some(number);
        number = start.unwrap_or(number + u32::from(own.is_some()));
        let mark =
            account.zip(own).and_then(|(account, own)| lines::mark(findings, account, &change.title, own));
        let (status, why) = match mark {
            Some((status, why)) => (status.name(), why),
            None => (
                if class == "added" && account.is_some_and(|account| account.is_of_diff) {
                    "no new code"
                } else {
                    ""
                },
                String::new(),
            ),
        };
        let shows_why = !why.is_empty() && std::mem::replace(&mut last, why.clone()) != why;
        Line { class, text, number: own.map_or(String::new(), |own| own.to_string()), status, why, shows_why }
    };
    let lines: Vec<_> = change.diff.lines().take(DIFF_LINES).map(line).collect();
    let is_short = lines.len() <= OPEN_LINES && (!change.is_patch || findings.baseline.is_none());
    let is_open = is_short || lines.iter().any(|line| line.status == LineStatus::Unreached.name());
    Diff {
        title: &change.title,
        is_open,
        lines,
        left_out: change.diff.lines().count().saturating_sub(DIFF_LINES),
    }
}

fn grid(findings: &Findings) -> Vec<(String, Vec<(String, String)>)> {
    let ran = findings.case_labels().map(|(name, label)| (name, class(findings, label)));
    let mut families: BTreeMap<String, Vec<_>> = BTreeMap::new();
    for (name, class) in ran.chain(findings.not_run.iter().map(|name| (name.as_str(), "not-run".into()))) {
        let caption = format!("{name}: {}", class.replace('-', " "));
        families.entry(name.split('/').next().unwrap_or(name).into()).or_default().push((class, caption));
    }
    families.into_iter().collect()
}

fn card<'c>(findings: &Findings, problem: Problem<'c>, files: &Tree) -> Result<Card<'c>> {
    let tokens = problem.example.map(|example| &example.tokens).filter(|tokens| !tokens.is_empty());
    let example = tokens.map(|tokens| anyhow::Ok((plots::cut(tokens)?, summary::token_table(tokens))));
    let script = problem.reproducer.and_then(|file| files.get(file));
    Ok(Card {
        name: summary::name(findings, problem.label),
        example: example.transpose()?,
        script: script.map(|bytes| String::from_utf8_lossy(bytes).into_owned()),
        problem,
    })
}

fn latencies(benchmark: &Benchmark) -> Result<Vec<(String, String)>> {
    let mut curves: BTreeMap<String, Vec<_>> = BTreeMap::new();
    for workload in benchmark.workloads.iter().filter(|workload| workload.ratio.is_some()) {
        curves
            .entry(workload.name().replace(&format!("b{}-", workload.batch), ""))
            .or_default()
            .push(workload);
    }
    curves.into_iter().map(|(name, workloads)| Ok((name, plots::latency(&workloads)?))).collect()
}

pub fn render(Contents { results, identity, changes, examples }: &Contents) -> Result<String> {
    let findings = &results.findings;
    let tile = |(label, name, count, cases)| Tile {
        class: if count > 0 { class(findings, label) } else { "none".into() },
        name,
        count: thousands(count),
        cases: plural(cases, "case"),
    };
    let named = [
        ("Baseline", identity.runtime.baseline_sampler_sha256.clone()),
        ("Candidate", identity.runtime.patched_sampler_sha256.clone()),
        ("plan.json", Some(findings.plan_sha256.clone())),
        ("results.json", identity.samplegate.as_ref().map(|own| own.results_sha256.clone())),
        ("Repository revision", identity.repository_revision.clone()),
    ];
    let with_bins =
        || findings.draws.iter().filter(|case| case.margin.is_some() && !case.candidate.bins.is_empty());
    let problems = problems::problems(findings);
    let page = Page {
        results,
        findings,
        subject: summary::subject(findings),
        overview: overview(results, &problems),
        tiles: summary::counts(results).into_iter().map(tile).collect(),
        diffs: changes.iter().map(|change| diff(findings, change)).collect(),
        grid: grid(findings),
        cards: problems
            .into_iter()
            .map(|problem| card(findings, problem, examples))
            .collect::<Result<_>>()?,
        bounds: with_bins().next().map(|_| plots::bounds(&findings.draws)).transpose()?,
        frequencies: with_bins()
            .map(|case| Ok((case.name.as_str(), plots::frequencies(&case.candidate.bins)?)))
            .collect::<Result<_>>()?,
        latencies: findings.speed.as_ref().map(latencies).transpose()?.unwrap_or_default(),
        speed_tables: findings
            .speed
            .iter()
            .flat_map(|benchmark| {
                let costs = benchmark.costs.as_ref();
                [
                    speed::times(benchmark),
                    speed::kernels(benchmark),
                    costs.and_then(counts::growth),
                    costs.map(counts::totals),
                ]
            })
            .flatten()
            .collect(),
        hashes: named
            .into_iter()
            .filter_map(|(name, hash)| Some((name.to_owned(), hash?)))
            .chain(identity.helpers.clone())
            .collect(),
    };
    Ok(printable(&page.render()?))
}
