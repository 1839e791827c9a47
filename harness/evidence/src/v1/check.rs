use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Function;

/// The ways in which a row can be wrong, the gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Check {
    Crash,
    Hang,
    Exception,
    Shape,
    Bounds,
    Barrier,
    Empty,
    Values,
    Order,
    Count,
    Cut,
    Ties,
    Range,
    Support,
    Frequency,
    Repeatable,
    Isolation,
    ThreadOrder,
}

impl Check {
    pub fn name(self) -> String {
        serde_json::to_value(self)
            .ok()
            .and_then(|name| Some(name.as_str()?.replace('_', " ")))
            .unwrap_or_default()
    }

    /// Whether the row is left with no usable answer.
    pub fn is_total(self) -> bool {
        self <= Self::Empty
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    pub check: Check,
    pub function: Function,
    /// A few words that failures with one cause are likely to share.
    pub symptom: String,
    pub expected: String,
    pub observed: String,
    /// By how much the check is missed, in its own unit: tokens, logit gap, mass or a share of the draws.
    pub excess: f64,
    /// How much greater an excess must be to count as worse.
    pub tolerance: f64,
}

impl Failure {
    pub fn new(
        check: Check,
        symptom: &str,
        expected: impl Into<String>,
        observed: impl Into<String>,
        excess: f64,
    ) -> Self {
        let (expected, observed) = (expected.into(), observed.into());
        Self {
            check,
            function: Function::Mask,
            symptom: symptom.into(),
            expected,
            observed,
            excess,
            tolerance: 0.0,
        }
    }
}
