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

/// As in `sampler.cu:12-15`, without the file's folders.
fn range(file: &str, span: &Span) -> String {
    let last = if span.last > span.first { format!("-{}", span.last) } else { String::new() };
    format!("{}:{}{last}", file.rsplit('/').next().unwrap_or(file), span.first)
}

/// How many lines have each status. Of a diff, also which ran and which were not reached.
pub fn tally(account: &Account) -> String {
    let of_status = |status: LineStatus| {
        let places: Vec<_> = account.with(status).map(|(file, span)| range(file, span)).collect();
        let is_placed = account.is_of_diff && matches!(status, LineStatus::Run | LineStatus::Unreached);
        let places = if is_placed { format!(" ({})", some_of(&places)) } else { String::new() };
        let count = account.count(status);
        (count > 0).then(|| format!("{} {}{places}", thousands(count), status.name()))
    };
    let counts: Vec<_> = LineStatus::ALL.into_iter().filter_map(of_status).collect();
    if counts.is_empty() { "none is in the sampler's code".into() } else { counts.join(", ") }
}

pub fn facts(findings: &Findings) -> Vec<(&'static str, String)> {
    let Some(account) = &findings.lines else { return Vec::new() };
    // The overview has the tally of a diff.
    let mut facts = Vec::from_iter((!account.is_of_diff).then(|| ("Lines", tally(account))));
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
