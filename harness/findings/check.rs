use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
    Coverage,
    Repeatable,
    Isolation,
    ThreadOrder,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    pub check: Check,
    pub expected: String,
    pub observed: String,
    /// By how much the check is missed, in its own unit: tokens, logit gap or mass.
    pub excess: f64,
}
