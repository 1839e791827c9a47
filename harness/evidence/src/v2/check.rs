use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Function, Variation};

/// The ways in which a row can be wrong. Reports list them in this order.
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
    Rank,
    Range,
    Support,
    Frequency,
    Repeatable,
    Stream,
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

    /// Whether a call that fails it ends with no output. A write to the padding is the one exception.
    pub fn ends_the_call(self) -> bool {
        matches!(
            self,
            Self::Crash | Self::Hang | Self::Exception | Self::Shape | Self::Bounds | Self::Barrier
        )
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    pub check: Check,
    pub function: Function,
    /// None for the plain call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variation: Option<Variation>,
    /// The call gave no output at all.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_fault: bool,
    /// A few words that failures with one cause are likely to share.
    pub symptom: String,
    pub expected: String,
    pub observed: String,
    /// By how much the check is missed, in its own unit: tokens, logit gap, mass or a share of the draws.
    pub excess: f64,
    /// How much greater an excess must be to count as worse.
    pub tolerance: f64,
    /// The total variation of the whole answer, under the kindest choice among equal logits at the cut. None where
    /// the answer does not show its distribution.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub harm: Option<f64>,
}

impl Failure {
    /// Whether the row is left with nothing to draw from.
    pub fn leaves_no_answer(&self) -> bool {
        self.is_fault || self.check == Check::Empty
    }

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
            variation: None,
            is_fault: false,
            harm: None,
            symptom: symptom.into(),
            expected,
            observed,
            excess,
            tolerance: 0.0,
        }
    }
}
