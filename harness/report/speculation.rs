//! How many drafts a verifier accepts, beside how many it could.

use evidence::{Acceptance, DrawCase, Findings, Speculation, Status};

use super::table::Table;
use crate::text::{figure, plural, thousands};

pub const TITLE: &str =
    "Speculative verification: the share of first drafts accepted, and the drafts accepted in a round";

fn cases(findings: &Findings) -> impl Iterator<Item = (&DrawCase, &Speculation)> {
    findings.draws.iter().filter_map(|case| Some((case, case.speculation.as_ref()?)))
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

/// Over all cases, each weighted by its outcomes.
pub fn sentence(findings: &Findings) -> Option<String> {
    let (count, outcomes) = cases(findings).fold((0, 0), |sums, (case, _)| (sums.0 + 1, sums.1 + case.draws));
    let mean = |side: fn(&Speculation) -> Option<Acceptance>| {
        let rates = || {
            cases(findings).filter_map(|(case, one)| Some((case.draws as f64, one.candidate.and(side(one))?)))
        };
        let total: f64 = rates().map(|(weight, _)| weight).sum();
        let mean =
            |of: fn(Acceptance) -> f64| rates().map(|(weight, rate)| weight * of(rate)).sum::<f64>() / total;
        (total > 0.0).then(|| (percent(mean(|rate| rate.first_draft)), mean(|rate| rate.per_round)))
    };
    let mut sentence = format!("{} in {}", plural(outcomes, "outcome"), plural(count, "case"));
    if let Some(((first, mean), (best, by_token))) = mean(|one| one.candidate).zip(mean(|one| one.expected)) {
        sentence += &format!(
            "; {first} of first drafts accepted, where the best possible is {best}; {mean:.2} drafts a round, where \
             token by token gives {by_token:.2}"
        );
    }
    if let Some((first, mean)) = mean(|one| one.baseline) {
        sentence += &format!("; the baseline accepts {first} and {mean:.2}");
    }
    (count > 0).then_some(sentence)
}

/// None where no verifier ran.
pub fn table(findings: &Findings) -> Option<Table> {
    let row = |(case, one): (&DrawCase, &Speculation)| {
        let first = |rate: Option<Acceptance>| rate.map_or("-".into(), |rate| percent(rate.first_draft));
        let mean =
            |rate: Option<Acceptance>| rate.map_or("-".into(), |rate| format!("{:.2}", rate.per_round));
        let mut cells = vec![case.name.clone(), thousands(case.draws), first(one.candidate)];
        cells.extend(findings.baseline.iter().map(|_| first(one.baseline)));
        cells.extend([first(one.expected), mean(one.candidate), mean(one.expected)]);
        cells.push(case.bounds().1.map_or("-".into(), figure));
        cells.push(match case.tests.iter().filter(|test| test.candidate.status != Status::Pass).count() {
            0 => format!("{0} of {0} pass", case.tests.len()),
            rejected => format!("{rejected} reject"),
        });
        cells
    };
    let mut heads = vec!["case", "outcomes", "first draft"];
    heads.extend(findings.baseline.iter().map(|_| "baseline"));
    heads.extend(["best possible", "a round", "token by token", "bound", "tests"]);
    Some(Table::new(&heads, cases(findings).map(row))).filter(|table| !table.rows.is_empty())
}
