//! The ways in which correct samplers differ.

/// The conventions that a sampler declares, and is judged by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(default, deny_unknown_fields))]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Semantics {
    /// Which of several equal logits at rank k survive.
    pub ties_k: Ties,
    /// Which of several equal logits at the top-p cut survive.
    pub ties_p: Ties,
    /// The mass that p is a share of.
    pub top_p_mass: TopPMass,
    /// What the sampler compares when it ranks tokens.
    pub ranks_by: RanksBy,
    /// The order of the stages.
    pub order: StageOrder,
    /// Whether a row's draws depend only on that row and its seed.
    pub batch_invariant: bool,
}

impl Default for Semantics {
    fn default() -> Self {
        Self {
            ties_k: Ties::Any,
            ties_p: Ties::Any,
            top_p_mass: TopPMass::Renormalised,
            ranks_by: RanksBy::Probability,
            order: StageOrder::default(),
            batch_invariant: true,
        }
    }
}

/// What happens when a cut falls inside a run of equal logits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub enum Ties {
    /// Any of them may fill the remaining places. The reference takes the lowest ids.
    Any,
    /// The lowest ids fill the remaining places.
    LowestId,
    /// The whole run survives.
    All,
}

/// The mass that top-p takes its share of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub enum TopPMass {
    /// What the earlier stages left.
    #[cfg_attr(feature = "serde", serde(alias = "renormalized"))]
    Renormalised,
    /// The whole row.
    Joint,
}

/// The quantity that a sampler ranks tokens by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub enum RanksBy {
    /// Float32 probabilities, which merge close logits and underflow.
    Probability,
    /// The logits themselves.
    Logit,
}

/// One step of a sampler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub enum Stage {
    /// Division by the temperature.
    Temperature,
    /// The k best tokens.
    #[cfg_attr(feature = "serde", serde(alias = "k"))]
    TopK,
    /// The shortest prefix of mass p.
    #[cfg_attr(feature = "serde", serde(alias = "p"))]
    TopP,
    /// Tokens at least `min_p` times as likely as the best.
    MinP,
}

/// The order of the four stages, written as a list of them. The default is temperature, top-k, top-p, min-p.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(try_from = "[Stage; 4]", into = "[Stage; 4]"))]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct StageOrder {
    /// The filters see the logits as they came, and only the draw sees the temperature (llama.cpp).
    pub temperature_last: bool,
    /// Min-p runs before top-p, which then renormalises over what it left (vLLM).
    pub min_p_first: bool,
}

impl TryFrom<[Stage; 4]> for StageOrder {
    type Error = &'static str;

    fn try_from(stages: [Stage; 4]) -> Result<Self, Self::Error> {
        let place = |stage| stages.iter().position(|&s| s == stage).ok_or("each stage must be listed once");
        let (temperature, top_k) = (place(Stage::Temperature)?, place(Stage::TopK)?);
        let (top_p, min_p) = (place(Stage::TopP)?, place(Stage::MinP)?);
        if top_k > top_p {
            return Err("top_k must come before top_p");
        }
        // Top-k commutes with both temperature and min-p, so its place among them changes nothing.
        let temperature_last = temperature > top_p;
        if temperature_last != (temperature > min_p) {
            return Err("temperature cannot come between top_p and min_p");
        }
        Ok(Self { temperature_last, min_p_first: min_p < top_p })
    }
}

impl From<StageOrder> for [Stage; 4] {
    fn from(order: StageOrder) -> Self {
        let mut stages = [Stage::Temperature, Stage::TopK, Stage::TopP, Stage::MinP];
        if order.min_p_first {
            stages[1..].rotate_right(1);
        }
        if order.temperature_last {
            stages.rotate_left(1);
        }
        stages
    }
}
