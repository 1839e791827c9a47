//! What sets the size of a plan.

use serde::{Deserialize, Serialize};

/// How much a run tries. Each suite has every kind of case of the one before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Suite {
    Quick,
    #[default]
    Standard,
    Full,
}

impl Suite {
    /// Picks this suite's value of a setting.
    pub fn pick<T>(self, quick: T, standard: T, full: T) -> T {
        match self {
            Self::Quick => quick,
            Self::Standard => standard,
            Self::Full => full,
        }
    }

    pub fn stored(self) -> evidence::Suite {
        self.pick(evidence::Suite::Quick, evidence::Suite::Standard, evidence::Suite::Full)
    }
}

/// How costly a sampler's calls are, which scales the plan. It follows from the kind of sampler and is never measured,
/// so plans are reproducible.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pace {
    Fast,
    /// Every draw filters the whole row again.
    PerDraw,
    /// A kernel is compiled for each vocabulary size.
    Specialised,
    /// Triton's interpreter: a tenth of a second or more for each row.
    Interpreted,
}
