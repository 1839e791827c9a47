//! check.json and summary.txt, and the verdict of the whole check.

use std::fmt::Write;

use evidence::{Execution, Verdict};
use serde::Serialize;

use super::judge::{Outcome, Status};
use crate::report::table::Table;
use crate::text::plural;

const SCHEMA: &str = "samplegate.gpu-check/v1";
/// Findings printed for each failed part. check.json has them all.
const FINDINGS_SHOWN: usize = 5;

#[derive(Serialize)]
pub struct Summary {
    schema: &'static str,
    version: &'static str,
    pub verdict: Verdict,
    reason: String,
    hardware: String,
    pub parts: Vec<Entry>,
}

#[derive(Serialize)]
pub struct Entry {
    pub name: String,
    /// The command line, as run in `inputs/`.
    pub command: String,
    /// The wall time of the whole command. It is not a kernel time.
    pub seconds: u64,
    #[serde(flatten)]
    pub outcome: Outcome,
}

impl Status {
    pub fn words(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "FAILED",
            Self::NotRun => "did not run",
        }
    }
}

impl Summary {
    pub fn new(hardware: &Execution, parts: Vec<Entry>) -> Self {
        let (verdict, reason, hardware) = (Verdict::Inconclusive, String::new(), hardware.to_string());
        let mut summary =
            Self { schema: SCHEMA, version: env!("CARGO_PKG_VERSION"), verdict, reason, hardware, parts };
        summary.decide();
        summary
    }

    /// It passes only if every part ran in full, on a GPU, and passed.
    pub fn decide(&mut self) {
        let count = |status| self.parts.iter().filter(|part| part.outcome.status == status).count();
        let is_off_gpu = |part: &Entry| part.outcome.execution.as_ref().is_some_and(|ran| !ran.is_gpu());
        let (failed, not_run, off_gpu) =
            (count(Status::Failed), count(Status::NotRun), self.parts.iter().any(is_off_gpu));
        self.verdict = match (failed, not_run) {
            (1.., _) => Verdict::Fail,
            (0, 0) if !off_gpu && !self.parts.is_empty() => Verdict::Pass,
            _ => Verdict::Inconclusive,
        };
        self.reason = format!(
            "Of {}, {} passed, {failed} failed and {not_run} did not run.{}",
            plural(self.parts.len(), "part"),
            count(Status::Passed),
            if off_gpu { " Results without a GPU say nothing about a GPU." } else { "" }
        );
    }

    pub fn text(&self) -> String {
        let row = |part: &Entry| {
            let Outcome { status, execution, findings } = &part.outcome;
            let place = execution.as_ref().map_or("", |ran| if ran.is_gpu() { "GPU" } else { "no GPU" });
            let first = findings.first().and_then(|finding| finding.lines().next()).unwrap_or_default();
            vec![part.name.clone(), status.words().into(), place.into(), first.chars().take(110).collect()]
        };
        let verdict = format!("{:?}", self.verdict).to_uppercase();
        let table = Table::new(&["part", "", "on", ""], self.parts.iter().map(row));
        let mut text = format!("{verdict}  {}\n{}\n\n{table}", self.reason, self.hardware);
        for part in self.parts.iter().filter(|part| part.outcome.status == Status::Failed) {
            let _ = writeln!(text, "\n{}:", part.name);
            for finding in part.outcome.findings.iter().take(FINDINGS_SHOWN) {
                let _ = writeln!(text, "  {}", crate::text::printable(finding));
            }
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_run_on_a_gpu_passes() {
        let gpu =
            Execution::Gpu { name: "card".into(), architecture: "sm_120".into(), driver: "13.0".into() };
        let verdict = |status, execution: &Execution| {
            let entry = |(status, execution): (Status, &Execution)| Entry {
                name: String::new(),
                command: String::new(),
                seconds: 0,
                outcome: Outcome { status, execution: Some(execution.clone()), findings: Vec::new() },
            };
            Summary::new(&gpu, [(Status::Passed, &gpu), (status, execution)].map(entry).into()).verdict
        };
        assert_eq!(verdict(Status::Passed, &gpu), Verdict::Pass);
        assert_eq!(verdict(Status::NotRun, &gpu), Verdict::Inconclusive);
        assert_eq!(verdict(Status::Failed, &gpu), Verdict::Fail);
        assert_eq!(verdict(Status::Passed, &Execution::StandIn), Verdict::Inconclusive);
        assert_eq!(Summary::new(&gpu, Vec::new()).verdict, Verdict::Inconclusive);
    }
}
