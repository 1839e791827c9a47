use anyhow::{Context, Result, ensure};
use evidence::{DrawTest, Label, Results, Subject, Verdict, matches};
use rayon::prelude::*;

use super::job::Machine;
use super::output::{note, say};
use crate::engines::{self, cuda, python};
use crate::exit::Exit;
use crate::gate_file::GateFile;
use crate::job::Job;
use crate::report::table::Table;
use crate::run::Session;
use crate::shipped;
use crate::source::Source;
use crate::suite::Suite;
use crate::text::plural;

/// Measure samplegate itself: audit every planted fault and every honest sampler
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  samplegate faults\n  samplegate faults --fail-fast 'faults/*.patch'")]
pub struct Args {
    /// Only these, by their path under patches/. Patterns take `*`
    #[arg(value_name = "NAME")]
    patterns: Vec<String>,
    #[arg(long, default_value = "standard")]
    suite: Suite,
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Stop each fault at its first finding. Other projects' rules are then not scored
    #[arg(long)]
    fail_fast: bool,
    #[command(flatten)]
    machine: Machine,
}

/// The correct sampler that a fault is planted in.
fn unbroken(fault: &str) -> &'static str {
    let is_edited = |path: &&str| fault.contains(&format!("+++ b/{}\n", file_of(path)));
    shipped::folder("honest").map(|(path, _)| path).find(is_edited).unwrap_or("split-topp.patch")
}

fn file_of(honest: &str) -> &str {
    honest.trim_start_matches("honest/")
}

/// The value of a `Key: value` line.
fn header<'t>(text: &'t str, key: &str) -> Option<&'t str> {
    text.lines().find_map(|line| line.trim_start_matches("# ").strip_prefix(key)?.strip_prefix(": "))
}

/// A Python file, or a patch to the correct sampler of its kind.
fn source(path: &str, text: &str) -> Result<Source> {
    if path.ends_with(".py") {
        return Ok(Source::single_file(python::NAME, "sampler.py", text));
    }
    let honest = unbroken(text);
    let (mut base, mut patches) = match honest.ends_with(".py") {
        true => (Source::single_file(python::NAME, file_of(honest), shipped::file(honest)?), Vec::new()),
        false => (cuda::shipped_sampler()?, vec![shipped::patch("split-topp.patch")?]),
    };
    patches.extend((path != "split-topp.patch").then(|| shipped::patch(path)).transpose()?);
    Ok(engines::patched(&mut base, patches)?.0)
}

fn caught_by(results: &Results) -> String {
    let findings = &results.findings;
    let mut checks: Vec<_> = findings.groups.iter().map(|group| group.check.name()).collect();
    let rejected = findings
        .draws
        .iter()
        .flat_map(|case| &case.tests)
        .filter(|test| test.label == Some(Label::StillFailing));
    let family = |name: &str| {
        [" by ", " of ", " at "]
            .iter()
            .fold(name, |name, word| name.split(word).next().unwrap_or(name))
            .to_owned()
    };
    let is_whole = |test: &DrawTest| test.subject == Subject::Acceptance;
    checks.extend(rejected.map(|test| if is_whole(test) { test.name.clone() } else { family(&test.name) }));
    let mut seen = std::collections::HashSet::new();
    checks.retain(|check| seen.insert(check.clone()));
    crate::text::some_of(&checks)
}

/// The kept-count rule rejects correct answers that have ties. So it is credited with a fault only if, in
/// some case, it rejects more rows than it does for the unbroken sampler.
fn counts_reject(results: &Results, unbroken: Option<&Results>) -> bool {
    results.findings.cases.iter().any(|case| {
        let same = unbroken.and_then(|other| other.findings.cases.iter().find(|one| one.name == case.name));
        case.candidate.peer_rules.kept_count > same.map_or(0, |one| one.candidate.peer_rules.kept_count)
    })
}

pub fn run(args: &Args) -> Result<Exit> {
    let host = args.machine.host(&GateFile::default())?;
    let cuda =
        ["split-topp.patch", "exact-topp.patch"].map(|name| shipped::file(name).map(|text| (name, text)));
    let mut subjects: Vec<_> = shipped::folder("faults")
        .chain(shipped::folder("honest"))
        .chain(cuda.into_iter().flatten())
        .collect();
    let is_asked =
        |path| args.patterns.is_empty() || args.patterns.iter().any(|pattern| matches(pattern, path));
    let faults =
        subjects.iter().filter(|(path, _)| !args.fail_fast && path.starts_with("faults/") && is_asked(path));
    let needed: Vec<_> = faults.map(|(_, text)| unbroken(text)).collect();
    subjects.retain(|(path, _)| is_asked(path) || needed.contains(path));
    ensure!(!subjects.is_empty(), "no planted fault or honest sampler matches {}", args.patterns.join(", "));
    let audit_on = |path: &str, text: &str, cases: Option<&str>| -> Result<Results> {
        let job = Job {
            suite: args.suite,
            seed: args.seed,
            fail_fast: args.fail_fast,
            wants_examples: false,
            selection: cases.into_iter().map(String::from).collect(),
            ..Job::new(None, source(path, text)?, host.clone())
        };
        let run = Session::open(&job).and_then(|session| session.run(&|_, _, _| {}));
        let mut results = run.with_context(|| path.to_owned())?.results;
        // Other projects' rules are scored on the fixed cases only, since the search's inputs differ between
        // samplers.
        for found in results.findings.lines.iter().flat_map(|account| &account.inputs) {
            results
                .findings
                .cases
                .iter_mut()
                .filter(|case| case.name == found.case)
                .for_each(|case| case.candidate.peer_rules = Default::default());
            results
                .findings
                .draws
                .iter_mut()
                .filter(|case| case.name == found.case)
                .for_each(|case| case.candidate.peer_rules = Default::default());
        }
        Ok(results)
    };
    let audit = |&(path, text): &(&str, &str)| -> Result<Results> {
        // Cases are independent, so one that fails alone shows that the whole suite catches the fault.
        let hint = header(text, "Shown by").filter(|_| args.fail_fast && args.suite == Suite::Standard);
        let early = hint.map(|cases| audit_on(path, text, Some(cases))).transpose()?;
        let results = match early {
            Some(results) if results.ruling.verdict == Verdict::Fail => results,
            _ => audit_on(path, text, None)?,
        };
        let cases = plural(results.findings.case_labels().count(), "case");
        note(format_args!("{path}: {} after {cases}", results.ruling.verdict.name()));
        Ok(results)
    };
    // A separate pool, since an audit blocks on its worker and also uses the global pool.
    let pool = rayon::ThreadPoolBuilder::new().build()?;
    let results = pool.install(|| {
        subjects
            .par_iter()
            .with_max_len(1)
            .map(|subject| {
                std::thread::scope(|scope| {
                    scope
                        .spawn(|| audit(subject))
                        .join()
                        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                })
            })
            .collect::<Result<Vec<_>>>()
    })?;

    let results_of = |name| subjects.iter().position(|(path, _)| *path == name).map(|at| &results[at]);
    let (mut rows, mut totals) = (Vec::new(), [[(0, 0); 2]; 4]);
    for ((path, text), results) in subjects.iter().zip(&results) {
        let (is_fault, verdict, peers) =
            (path.starts_with("faults/"), results.ruling.verdict, results.findings.peer_rules());
        let rejections = [
            if is_fault { verdict == Verdict::Fail } else { verdict != Verdict::Pass },
            counts_reject(results, results_of(unbroken(text)).filter(|_| is_fault)),
            peers.cosine > 0,
            peers.total_variation > 0,
        ];
        // The other projects' rules are for masks and draws, so they are not scored on a verifier.
        let abilities = results.findings.candidate.abilities;
        let scored =
            if args.fail_fast || !(abilities.mask || abilities.sample) { 1 } else { rejections.len() };
        for (total, rejects) in totals.iter_mut().zip(rejections).take(scored) {
            let (rejected, all) = &mut total[usize::from(is_fault)];
            (*rejected, *all) = (*rejected + usize::from(rejects), *all + 1);
        }
        let word = |rejects: bool| {
            [["passes", "FALSE ALARM"], ["missed", "caught"]][usize::from(is_fault)][usize::from(rejects)]
                .to_owned()
        };
        let kind = header(text, "Kind").unwrap_or("honest");
        let mut row = vec![(*path).to_owned(), kind.to_owned(), word(rejections[0]), caught_by(results)];
        row.extend(
            rejections[1..].iter().map(|&rejects| if scored == 1 { "-".into() } else { word(rejects) }),
        );
        rows.push(row);
    }
    say(Table::new(
        &["sampler", "kind", "samplegate", "by", "kept count", "cosine > 0.99", "TV ≤ 0.2"],
        rows,
    ))?;
    let names = ["samplegate", "vLLM's kept count", "FlashInfer's cosine", "FlashInfer-Bench's TV"];
    for (name, [honest, faults]) in names.iter().zip(totals).take(if args.fail_fast { 1 } else { 4 }) {
        say(format_args!(
            "{name}: caught {} of {} faults, and rejected {} of {} honest samplers",
            faults.0, faults.1, honest.0, honest.1
        ))?;
    }
    let [(false_alarms, _), (caught, planted)] = totals[0];
    Ok(if caught == planted && false_alarms == 0 { Exit::Pass } else { Exit::Fail })
}
