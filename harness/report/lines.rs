//! What every report says of the changed lines and the search.

use std::collections::BTreeSet;

use evidence::{Account, Findings, LineStatus, Span};

use crate::text::{plural, some_of, thousands};

/// The unreached lines of one file that have one cause.
pub struct Gap<'g> {
    pub cause: &'g str,
    /// Each line's place and its code.
    pub lines: Vec<(String, &'g str)>,
}

/// Empty where no line blocks.
pub fn gaps(findings: &Findings) -> Vec<Gap<'_>> {
    let account = findings.lines.iter().filter(|account| account.is_of_diff);
    let unreached: Vec<_> = account.flat_map(|account| account.with(LineStatus::Unreached)).collect();
    let alike = unreached
        .chunk_by(|(file, span), (other_file, other)| (file, &span.note) == (other_file, &other.note));
    alike
        .map(|spans| Gap {
            cause: &spans[0].1.note,
            lines: spans
                .iter()
                .map(|(file, span)| (place(file, span), span.code.as_deref().unwrap_or_default()))
                .collect(),
        })
        .collect()
}

fn place(file: &str, span: &Span) -> String {
    format!("{file}:{}{}", span.first, if span.is_place_of_deletion { " (beside deleted lines)" } else { "" })
}

pub fn facts(findings: &Findings) -> Vec<(&'static str, String)> {
    let Some(account) = &findings.lines else { return Vec::new() };
    let counts = LineStatus::ALL
        .map(|status| (account.count(status), status))
        .into_iter()
        .filter(|(count, _)| *count > 0);
    let counts: Vec<_> =
        counts.map(|(count, status)| format!("{} {}", thousands(count), status.name())).collect();
    let tally = if counts.is_empty() { "none is in the sampler's code".into() } else { counts.join(", ") };
    let mut facts = vec![(if account.is_of_diff { "Changed lines" } else { "Lines" }, tally)];
    let switch = |(_, span): (_, &Span)| span.note.split(": `").next().unwrap_or_default().to_owned();
    let switches: BTreeSet<_> = account.with(LineStatus::SwitchedOff).map(switch).collect();
    facts.extend((!switches.is_empty()).then(|| ("Lines left off", Vec::from_iter(switches).join(", "))));
    for waiver in &findings.policy.waivers {
        let waived = account.with(LineStatus::Waived).filter(|(file, span)| waiver.covers(file, span));
        let places: Vec<_> = waived.map(|(file, span)| place(file, span)).collect();
        let lines = if places.is_empty() {
            format!("no unreached line of {}", waiver.file)
        } else {
            some_of(&places)
        };
        facts.push(("Waived", format!("{lines}: {}", waiver.reason)));
    }
    facts.extend((account.trials > 0).then(|| {
        let (tried, judged) = (plural(account.trials, "input"), plural(account.inputs.len(), "case"));
        ("Search", format!("it traced {tried}, and added {judged}"))
    }));
    facts.extend(account.obstacle.clone().map(|obstacle| ("Search", obstacle)));
    facts
}

/// What a found case holds.
pub fn input_of<'i>(findings: &'i Findings, case: &str) -> Option<&'i str> {
    Some(&findings.lines.as_ref()?.inputs.iter().find(|input| input.case == case)?.summary)
}

/// A line's status, and why. Lines that fared alike have the words only on the first.
pub fn mark(findings: &Findings, account: &Account, file: &str, line: u32) -> Option<(LineStatus, String)> {
    let spans = &account.files.iter().find(|one| one.file == file)?.spans;
    let span = spans.iter().find(|span| (span.first..=span.last).contains(&line))?;
    let input = account.inputs.iter().find(|input| input.case == span.note);
    let why = match (span.status, input) {
        (LineStatus::Run, Some(input)) => {
            let stored = input.file.as_ref().map_or(String::new(), |file| format!("; stored as {file}"));
            format!("{} ({}){stored}", input.case, input.summary)
        }
        (LineStatus::Waived, _) => {
            let waiver = findings.policy.waivers.iter().find(|waiver| waiver.covers(file, span));
            format!("{}. {}", span.note, waiver.map_or("", |waiver| &waiver.reason))
        }
        _ => span.note.clone(),
    };
    Some((span.status, why))
}
