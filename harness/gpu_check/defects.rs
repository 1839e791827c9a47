//! The defects that docs/vllm.md and docs/flashinfer.md list, each with the cases that show it on the executor.

use evidence::{Check, Findings, RowFinding, matches};

/// The newest releases that the docs describe.
pub const VLLM: &str = "vllm==0.35.0";
pub const FLASHINFER: &str = "flashinfer==0.7.8";

pub struct Release {
    pub part: &'static str,
    pub sampler: &'static str,
    /// The suite in which the defects were found. A case's rows depend on the suite.
    pub suite: &'static str,
    pub defects: &'static [Defect],
}

pub struct Defect {
    pub what: &'static str,
    pub cases: &'static [&'static str],
    sign: Sign,
    /// The defect is deterministic, so a GPU that does not show it contradicts the executor. Other defects depend on
    /// scheduling, rounding or uninitialised memory.
    pub is_certain: bool,
}

enum Sign {
    KeepsFewer,
    KeepsMore,
    Fails(&'static [Check]),
    /// On a GPU, a race shows only as an output that varies between calls.
    Race,
}

const fn certain(what: &'static str, cases: &'static [&'static str], sign: Sign) -> Defect {
    Defect { what, cases, sign, is_certain: true }
}

const fn possible(what: &'static str, cases: &'static [&'static str], sign: Sign) -> Defect {
    Defect { what, cases, sign, is_certain: false }
}

const VARIES: [Check; 3] = [Check::Repeatable, Check::Isolation, Check::ThreadOrder];
const BAD_ID: Sign = Sign::Fails(&[Check::Range, Check::Bounds]);

pub const RELEASES: [Release; 8] = [
    Release {
        part: "vllm/defects/0.35.0",
        sampler: VLLM,
        suite: "quick",
        defects: &[
            certain(
                "Of two finite logits, the lower is dropped",
                &["masks/two-left/top-k-top-p"],
                Sign::KeepsFewer,
            ),
            certain("The same, after min-p", &["batch/70/k+p+t+min-p"], Sign::KeepsFewer),
            certain("The same, over 64 rows", &["batch/65/mixed"], Sign::KeepsFewer),
            certain("The same, in top-k's search", &["ties/plateau/top-k"], Sign::KeepsFewer),
            certain("A tiny p keeps nothing", &["top-p/1e-8-with-k"], Sign::KeepsFewer),
            certain("Equal logits turn top-k off", &["ties/all-equal/top-k"], Sign::KeepsMore),
            certain("A uniform row is kept whole", &["ties/all-equal/top-p"], Sign::KeepsMore),
            certain("The search stops early", &["masks/one-sentinel/top-k"], Sign::KeepsMore),
            certain("Close values count as equal", &["scale/tiny/top-k"], Sign::KeepsFewer),
            possible("Races in the mask's buffer", &["invariant"], Sign::Race),
        ],
    },
    Release {
        part: "vllm/defects/0.35.0-draw",
        sampler: VLLM,
        suite: "standard",
        defects: &[certain("A row of NaN draws the padding", &["gumbel/undefined/all-nan"], BAD_ID)],
    },
    Release {
        part: "vllm/defects/0.30.0",
        sampler: "vllm==0.30.0",
        suite: "quick",
        defects: &[
            certain("A forced token masks the whole row", &["forced"], Sign::KeepsFewer),
            certain("Ties are counted afresh in each tile", &["slices/long-ties-3"], Sign::KeepsMore),
        ],
    },
    Release {
        part: "flashinfer/defects/0.7.8",
        sampler: FLASHINFER,
        suite: "standard",
        defects: &[possible(
            "With p at or next to 1, the least likely tokens are dropped",
            &[
                "top-p-renorm/top-p/0.99999994",
                "top-p-renorm/batch/63/mixed",
                "top-p-renorm-deterministic/vocab/65537/mixed",
            ],
            Sign::KeepsFewer,
        )],
    },
    Release {
        part: "flashinfer/defects/0.7.1",
        sampler: "flashinfer==0.7.1",
        suite: "standard",
        defects: &[certain("Only the first seed is read", &["seeds/invariant"], Sign::Fails(&VARIES))],
    },
    Release {
        part: "flashinfer/defects/0.7.0.post1",
        sampler: "flashinfer==0.7.0.post1",
        suite: "standard",
        defects: &[possible(
            "A block signals before its histogram is whole",
            &["top-k-mask/vocab/65536"],
            Sign::Race,
        )],
    },
    Release {
        part: "flashinfer/defects/0.6.13",
        sampler: "flashinfer==0.6.13",
        suite: "standard",
        defects: &[possible(
            "The search never ends",
            &["top-p-renorm/adjacent"],
            Sign::Fails(&[Check::Hang]),
        )],
    },
    Release {
        part: "flashinfer/defects/0.6.6",
        sampler: "flashinfer==0.6.6",
        suite: "standard",
        defects: &[possible("A row of NaN draws an unwritten id", &["top-?-draw/undefined/all-nan"], BAD_ID)],
    },
];

pub enum Sighting {
    Seen(String),
    NotSeen,
    NotTried,
}

impl Defect {
    pub fn sighting(&self, findings: &Findings) -> Sighting {
        let is_ours = |name: &str| self.cases.iter().any(|pattern| matches(pattern, name));
        let cases = || findings.cases.iter().filter(|case| is_ours(&case.name));
        let in_rows = cases().find_map(|case| {
            let row = case.rows.iter().find(|row| self.sign.is_in(row))?;
            let failure = row.candidate.failures.first()?;
            Some(format!("{}, row {}, {}", case.name, row.row, failure.symptom))
        });
        // Only the executor reports hazards.
        let mut hazards = findings.hazards.iter().filter_map(|hazard| hazard.candidate.as_ref());
        let as_hazard =
            hazards.next().filter(|_| matches!(self.sign, Sign::Race)).map(|seen| seen.hazard.what());
        let is_tried = self.cases.iter().all(|pattern| cases().any(|case| matches(pattern, &case.name)))
            && !findings.not_run.iter().any(|name| is_ours(name));
        match in_rows.or(as_hazard) {
            Some(how) => Sighting::Seen(how),
            None if is_tried => Sighting::NotSeen,
            None => Sighting::NotTried,
        }
    }
}

impl Sign {
    fn is_in(&self, row: &RowFinding) -> bool {
        let fails =
            |checks: &[Check]| row.candidate.failures.iter().any(|failure| checks.contains(&failure.check));
        let kept = row.candidate.kept.zip(row.expected_kept);
        match self {
            Self::KeepsFewer => kept.is_some_and(|(kept, due)| kept < due),
            Self::KeepsMore => kept.is_some_and(|(kept, due)| kept > due),
            Self::Fails(checks) => fails(checks),
            Self::Race => fails(&VARIES),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_case_in_the_docs_tables_of_defects_is_tried() {
        let pages = [
            (include_str!("../../docs/vllm.md"), "## What an audit finds"),
            (include_str!("../../docs/flashinfer.md"), "## Defects"),
        ];
        let rows = pages.iter().flat_map(|(page, heading)| page.split_once(heading).unwrap().1.lines());
        let quoted =
            rows.filter(|line| line.starts_with('|')).flat_map(|row| row.split('`').skip(1).step_by(2));
        let cases: Vec<_> = quoted.filter(|word| word.contains('/')).collect();
        assert!(cases.len() >= 17);
        let tried: Vec<_> =
            RELEASES.iter().flat_map(|release| release.defects).flat_map(|defect| defect.cases).collect();
        assert_eq!(cases.iter().filter(|case| !tried.contains(case)).collect::<Vec<_>>(), [&""; 0]);
    }
}
