/// Why a row could not be filtered.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A logit is NaN.
    #[error("the logit of token {id} is NaN")]
    NotANumber {
        /// The first such token.
        id: u32,
    },
    /// A logit is +inf.
    #[error("the logit of token {id} is +inf")]
    Infinite {
        /// The first such token.
        id: u32,
    },
    /// The row is empty, or all of it is -inf.
    #[error("no logit is finite")]
    NoFiniteLogit,
    /// The best logit leaves the range of float32 when it is divided by the temperature.
    #[error("the best logit, {logit:e}, overflows float32 when divided by the temperature {temperature:e}")]
    Overflow {
        /// The best logit of the row.
        logit: f32,
        /// The temperature.
        temperature: f32,
    },
    /// The row has more tokens than a `u32` can number.
    #[error("a row can have at most {} tokens", u32::MAX)]
    TooLong,
    /// The temperature is negative, infinite or NaN.
    #[error("the temperature must be finite and at least 0, not {0}")]
    Temperature(f32),
    /// Top-k is zero.
    #[error("top-k must be at least 1")]
    TopK,
    /// Top-p is outside (0, 1].
    #[error("top-p must be above 0 and at most 1, not {0}")]
    TopP(f32),
    /// Min-p is outside [0, 1].
    #[error("min-p must be from 0 to 1, not {0}")]
    MinP(f32),
    /// A history, a bias or a constraint names a token that the row does not have.
    #[error("there is no token {id} in a row of {vocab}")]
    UnknownId {
        /// The first such id.
        id: u32,
        /// The length of the row.
        vocab: usize,
    },
    /// The repetition penalty is not a finite number above 0.
    #[error("the repetition penalty must be finite and above 0, not {0}")]
    Repetition(f32),
    /// A bias, or the frequency or presence penalty, is infinite or NaN.
    #[error("a bias or a penalty must be finite, not {0}")]
    Penalty(f32),
    /// A token has two biases.
    #[error("token {id} has more than one bias")]
    BiasedTwice {
        /// The lowest such id.
        id: u32,
    },
    /// A bad word has no token.
    #[error("a bad word must have at least one token")]
    EmptyBadWord,
}

impl Error {
    /// Whether the row has no right answer, as opposed to the call being wrong.
    #[must_use]
    pub const fn is_undefined_row(&self) -> bool {
        matches!(
            self,
            Self::NotANumber { .. } | Self::Infinite { .. } | Self::NoFiniteLogit | Self::Overflow { .. }
        )
    }
}
