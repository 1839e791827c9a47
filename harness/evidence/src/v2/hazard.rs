//! Races and misuse of memory. Each is a finding about a place in the source, and not about a row.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Label;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum HazardKind {
    Race,
    /// A use of an uninitialised value.
    Unwritten,
    /// An out-of-bounds or misaligned access.
    Stray,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct SourceLine {
    /// In the sampler's source tree.
    pub file: String,
    pub line: u32,
}

impl fmt::Display for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Hazard {
    pub kind: HazardKind,
    /// The state space: `shared`, `global` and so on.
    pub space: String,
    pub kernel: String,
    /// One or two. None where the compiler gave no line.
    pub lines: Vec<SourceLine>,
    /// One example, with its threads.
    pub detail: String,
}

impl Hazard {
    /// As in "a race in shared memory".
    pub fn what(&self) -> String {
        match self.kind {
            HazardKind::Race => format!("a race in {} memory", self.space),
            HazardKind::Unwritten => format!("a read of {} memory that nothing wrote", self.space),
            HazardKind::Stray => format!("a stray access to {} memory", self.space),
        }
    }

    pub fn is_at_place_of(&self, other: &Self) -> bool {
        let is_same = self.lines == other.lines || self.lines.iter().rev().eq(&other.lines);
        (self.kind, &self.space) == (other.kind, &other.space)
            && is_same
            && (!self.lines.is_empty() || self.kernel == other.kernel)
    }

    /// As [`Self::place`], without the files' folders.
    pub fn short_place(&self) -> String {
        let short = |at: &SourceLine| SourceLine {
            file: at.file.rsplit('/').next().unwrap_or_default().into(),
            ..*at
        };
        Self { lines: self.lines.iter().map(short).collect(), ..self.clone() }.place()
    }

    pub fn place(&self) -> String {
        match &self.lines[..] {
            [] => format!("the kernel {}", self.kernel),
            lines => lines.iter().map(SourceLine::to_string).collect::<Vec<_>>().join(" and "),
        }
    }
}

/// A hazard in one sampler.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sighting {
    #[serde(flatten)]
    pub hazard: Hazard,
    /// The first case that showed it, of those inside the serving profile if any did.
    pub case: String,
    /// The wrong output that an adversarial schedule produced, in a call that had this hazard.
    pub effect: Option<String>,
}

/// A hazard at one source location, matched between the two samplers through the diff.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HazardFinding {
    pub label: Label,
    /// Whether a case inside the serving profile showed it. None without a profile.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inside_profile: Option<bool>,
    pub baseline: Option<Sighting>,
    pub candidate: Option<Sighting>,
}

impl HazardFinding {
    /// The candidate's, if it has the hazard.
    pub fn sighting(&self) -> Option<&Sighting> {
        self.candidate.as_ref().or(self.baseline.as_ref())
    }
}
