//! The coverage of each changed line, and the inputs that the search found.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Account {
    /// False in an audit and between samplers of two kinds. It then lists all the candidate's lines, and none blocks.
    pub is_of_diff: bool,
    /// A changed file that is not here is not sampler code.
    pub files: Vec<FileAccount>,
    /// The cases that the search added, in the order in which they were judged.
    pub inputs: Vec<FoundInput>,
    /// How many inputs it tried on the instrumented build.
    pub trials: usize,
    /// The work that it spent, at about one unit for each logit.
    pub work: u64,
    /// Why the instrumented build did not run, or did not finish.
    pub obstacle: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FileAccount {
    pub file: String,
    /// A line in no span is unchanged, or has no code.
    pub spans: Vec<Span>,
}

/// Consecutive lines of the candidate with one status, counted from 1. Each unreached line has its own span.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Span {
    pub first: u32,
    pub last: u32,
    pub status: LineStatus,
    /// The case that ran it, why it is not sampler code, the switch, or what kept it from running.
    pub note: String,
    /// The function that it is in.
    pub function: Option<String>,
    /// The line is unchanged, and represents the lines that were deleted beside it.
    pub is_place_of_deletion: bool,
    /// The code of an unreached or waived line.
    pub code: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LineStatus {
    Run,
    NotSamplerCode,
    SwitchedOff,
    Waived,
    Unreached,
}

impl LineStatus {
    pub const ALL: [Self; 5] =
        [Self::Run, Self::NotSamplerCode, Self::SwitchedOff, Self::Waived, Self::Unreached];

    pub fn name(self) -> &'static str {
        match self {
            Self::Run => "run",
            Self::NotSamplerCode => "not sampler code",
            Self::SwitchedOff => "switched off",
            Self::Waived => "waived",
            Self::Unreached => "unreached",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FoundInput {
    pub case: String,
    /// Its sizes, settings and kind of row.
    pub summary: String,
    /// Its path in the bundle, if a changed line names it.
    pub file: Option<String>,
}

/// Lets lines stay unreached.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Waiver {
    /// In the candidate's source tree.
    pub file: String,
    pub first: u32,
    pub last: u32,
    pub reason: String,
}

impl Waiver {
    pub fn covers(&self, file: &str, span: &Span) -> bool {
        self.file == file && self.first <= span.first && span.last <= self.last
    }
}

impl Account {
    /// Each span of this status, with its file.
    pub fn with(&self, status: LineStatus) -> impl Iterator<Item = (&str, &Span)> {
        let spans = self.files.iter().flat_map(|one| one.spans.iter().map(|span| (one.file.as_str(), span)));
        spans.filter(move |(_, span)| span.status == status)
    }

    pub fn count(&self, status: LineStatus) -> usize {
        self.with(status).map(|(_, span)| span.last.saturating_sub(span.first) as usize + 1).sum()
    }
}
