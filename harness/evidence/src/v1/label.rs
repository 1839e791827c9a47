use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How a row or a draw test fared under the two samplers, from the best news to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Label {
    /// Both are right.
    Passing,
    /// Only the baseline is wrong.
    Fixed,
    /// Both are wrong, and the candidate is no worse. In an audit: the sampler is wrong.
    StillFailing,
    /// The candidate fails a check that the baseline passes, or fails one by more.
    Regressed,
}

impl Label {
    pub fn name(self) -> &'static str {
        match self {
            Self::Passing => "passing",
            Self::Fixed => "fixed",
            Self::StillFailing => "still failing",
            Self::Regressed => "regressed",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Counts {
    pub passing: usize,
    pub fixed: usize,
    pub regressed: usize,
    pub still_failing: usize,
}

impl Counts {
    pub fn of(self, label: Label) -> usize {
        match label {
            Label::Passing => self.passing,
            Label::Fixed => self.fixed,
            Label::StillFailing => self.still_failing,
            Label::Regressed => self.regressed,
        }
    }

    pub fn add(&mut self, label: Label, count: usize) {
        *match label {
            Label::Passing => &mut self.passing,
            Label::Fixed => &mut self.fixed,
            Label::StillFailing => &mut self.still_failing,
            Label::Regressed => &mut self.regressed,
        } += count;
    }
}
