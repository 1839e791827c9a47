//! The optional parts of the sampler contract, and the choices that a sampler declares for them.

use samplegate_reference::{Basis, EditOrder, EditRules, History};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The type of a call's logits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Dtype {
    #[default]
    Float32,
    Bfloat16,
    Float16,
}

impl Dtype {
    /// As NumPy and torch spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Float32 => "float32",
            Self::Bfloat16 => "bfloat16",
            Self::Float16 => "float16",
        }
    }

    /// What a function must take to be given it.
    pub fn features(self) -> Features {
        match self {
            Self::Float32 => Features::NONE,
            Self::Bfloat16 => Features::of(&[Feature::Bfloat16]),
            Self::Float16 => Features::of(&[Feature::Float16]),
        }
    }
}

/// An input that a function may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Feature {
    Bfloat16,
    Float16,
    Repetition,
    Frequency,
    Presence,
    Bias,
    Allowed,
    BadWords,
    MinTokens,
    Unseeded,
    Positions,
    Slots,
    PaddingRows,
}

impl Feature {
    /// Each with the name that a gate file accepts its loss by, and its words after "takes".
    pub const ALL: [(Self, &str, &str); 13] = [
        (Self::Bfloat16, "bfloat16", "bfloat16 logits"),
        (Self::Float16, "float16", "float16 logits"),
        (Self::Repetition, "repetition", "a repetition penalty"),
        (Self::Frequency, "frequency", "a frequency penalty"),
        (Self::Presence, "presence", "a presence penalty"),
        (Self::Bias, "bias", "a logit bias"),
        (Self::Allowed, "allowed", "allowed ids"),
        (Self::BadWords, "bad_words", "bad words"),
        (Self::MinTokens, "min_tokens", "a minimum length"),
        (Self::Unseeded, "unseeded", "rows with no seed"),
        (Self::Positions, "positions", "positions"),
        (Self::Slots, "slots", "a map from rows to slots"),
        (Self::PaddingRows, "padding_rows", "padding rows"),
    ];
}

/// A set, which is stored as a list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "Vec<Feature>", into = "Vec<Feature>")]
pub struct Features(u16);

impl Features {
    pub const NONE: Self = Self(0);
    pub const PENALTIES: Self = Self::of(&[Feature::Repetition, Feature::Frequency, Feature::Presence]);
    /// The penalties and constraints.
    pub const EDITS: Self = {
        use Feature::*;
        Self::of(&[Repetition, Frequency, Presence, Bias, Allowed, BadWords, MinTokens])
    };

    pub const fn of(features: &[Feature]) -> Self {
        match features {
            [] => Self::NONE,
            [first, rest @ ..] => Self(1 << *first as u16 | Self::of(rest).0),
        }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::NONE
    }

    pub fn has(self, feature: Feature) -> bool {
        self.covers(Self::of(&[feature]))
    }

    pub fn covers(self, other: Self) -> bool {
        self & other == other
    }
}

impl std::ops::BitOr for Features {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl std::ops::BitAnd for Features {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl From<Vec<Feature>> for Features {
    fn from(features: Vec<Feature>) -> Self {
        features.into_iter().fold(Self::NONE, |all, one| all | Self::of(&[one]))
    }
}

impl From<Features> for Vec<Feature> {
    fn from(features: Features) -> Self {
        Feature::ALL.into_iter().map(|(one, ..)| one).filter(|&one| features.has(one)).collect()
    }
}

/// The form of the numbers that `logprobs` returns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ScoreForm {
    #[default]
    Logprobs,
    Probabilities,
}

/// The semantics of the optional parts. Each sampler is judged by its own, and a change must be accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Conventions {
    pub penalty_order: EditOrder,
    pub repetition_over: History,
    pub frequency_over: History,
    pub bad_words_over: History,
    pub logprobs_of: Basis,
    pub logprobs_as: ScoreForm,
    /// The k that means no top-k. None for the vocabulary size.
    pub k_off: Option<i32>,
}

impl Default for Conventions {
    fn default() -> Self {
        let EditRules { order, repetition_over, frequency_over, bad_words_over } = EditRules::default();
        Self {
            penalty_order: order,
            repetition_over,
            frequency_over,
            bad_words_over,
            logprobs_of: Basis::default(),
            logprobs_as: ScoreForm::default(),
            k_off: None,
        }
    }
}

impl Conventions {
    pub const KEYS: [&str; 7] = [
        "penalty_order",
        "repetition_over",
        "frequency_over",
        "bad_words_over",
        "logprobs_of",
        "logprobs_as",
        "k_off",
    ];

    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }

    pub fn edit_rules(self) -> EditRules {
        let Self { penalty_order: order, repetition_over, frequency_over, bad_words_over, .. } = self;
        EditRules { order, repetition_over, frequency_over, bad_words_over }
    }
}
