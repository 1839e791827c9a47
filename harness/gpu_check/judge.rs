//! Derives a part's status from the evidence in its folder. The exit code is not trusted.

use std::path::Path;

use anyhow::Result;
use evidence::{Benchmark, Execution, Results, Speed, Verdict};
use serde::Serialize;

use super::defects::{Defect, Sighting};
use super::parts::Evidence;
use crate::comparison::Comparison;
use crate::json;
use crate::text::plural;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Passed,
    Failed,
    /// Some or all of the part did not run.
    NotRun,
}

#[derive(Serialize)]
pub struct Outcome {
    pub status: Status,
    /// Where its kernels ran. None if none did.
    pub execution: Option<Execution>,
    /// Sentences, the most serious first.
    pub findings: Vec<String>,
}

impl Outcome {
    pub fn not_run(reason: impl Into<String>) -> Self {
        Self { status: Status::NotRun, execution: None, findings: vec![reason.into()] }
    }

    fn new(execution: Execution, failures: Vec<String>, gaps: Vec<String>, notes: Vec<String>) -> Self {
        let status = match (failures.is_empty(), gaps.is_empty()) {
            (false, _) => Status::Failed,
            (true, false) => Status::NotRun,
            (true, true) => Status::Passed,
        };
        Self { status, execution: Some(execution), findings: [failures, gaps, notes].concat() }
    }
}

pub const COMPARISON: &str = "comparison.json";

pub fn judge(evidence: Evidence, folder: &Path) -> Result<Outcome> {
    Ok(match evidence {
        Evidence::Comparison => comparison(json::read(&folder.join(COMPARISON))?),
        Evidence::Bundle => bundle(json::read(&folder.join("results.json"))?),
        Evidence::Benchmark => benchmark(json::read(&folder.join("bench.json"))?),
        Evidence::Defects(listed) => defects(listed, json::read(&folder.join("results.json"))?),
    })
}

fn comparison(mut found: Comparison) -> Outcome {
    found.left_out.extend((found.compared == 0).then(|| "Nothing was compared.".into()));
    found.notes.insert(0, format!("{} {} compared.", found.compared, found.unit));
    Outcome::new(found.execution, found.differences, found.left_out, found.notes)
}

fn bundle(Results { ruling, findings, .. }: Results) -> Outcome {
    let reasons_of = |verdict| if ruling.verdict == verdict { ruling.reasons.clone() } else { Vec::new() };
    let gaps = [reasons_of(Verdict::Inconclusive), findings.candidate.left_out].concat();
    Outcome::new(findings.candidate.execution, reasons_of(Verdict::Fail), gaps, reasons_of(Verdict::Pass))
}

fn benchmark(Benchmark { candidate, workloads, warnings, .. }: Benchmark) -> Outcome {
    let (mut wrong, mut untimed) = (Vec::new(), usize::from(workloads.is_empty()));
    for workload in &workloads {
        let timings = [&workload.baseline, &workload.candidate];
        let answers = timings.into_iter().flatten().filter_map(|timing| timing.wrong_answer.as_ref());
        wrong.extend(answers.map(|what| format!("A timed answer is wrong in {}: {what}.", workload.name())));
        untimed += usize::from(
            !timings.iter().all(|timing| timing.as_ref().is_some_and(|timing| timing.samples > 0)),
        );
    }
    let gaps =
        (untimed > 0).then(|| format!("Every timed round of {} was discarded.", plural(untimed, "workload")));
    let count =
        |speed| workloads.iter().filter(|one| one.ratio.is_some_and(|ratio| ratio.finding == speed)).count();
    let all = plural(workloads.len(), "workload");
    let headline = match candidate.execution.is_gpu() {
        true => format!(
            "Of {all}, the candidate is faster on {} and slower on {}.",
            count(Speed::Faster),
            count(Speed::Slower)
        ),
        false => format!("{all} replayed, with no time."),
    };
    Outcome::new(candidate.execution, wrong, gaps.into_iter().collect(), [vec![headline], warnings].concat())
}

fn defects(listed: &[Defect], Results { findings, .. }: Results) -> Outcome {
    let (mut missed, mut gaps, mut notes, mut seen) = (Vec::new(), Vec::new(), Vec::new(), 0);
    for defect @ Defect { what, is_certain, .. } in listed {
        match defect.sighting(&findings) {
            Sighting::Seen(how) => {
                seen += 1;
                notes.push(format!("Seen: {what} ({how})."));
            }
            Sighting::NotSeen if *is_certain => {
                missed.push(format!("Not seen, though the executor shows it: {what}."))
            }
            Sighting::NotSeen => notes.push(format!("Not seen this time: {what}.")),
            Sighting::NotTried => gaps.push(format!("Not tried: {what}.")),
        }
    }
    notes.insert(0, format!("{seen} of {} seen.", plural(listed.len(), "defect")));
    Outcome::new(findings.candidate.execution, missed, gaps, notes)
}
