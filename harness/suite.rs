use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How much a run tries. Each suite has every kind of case of the one before it.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    clap::ValueEnum,
)]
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

    pub fn name(self) -> &'static str {
        self.pick("quick", "standard", "full")
    }
}
