//! Log-probabilities as outputs: any token's, its rank, and the top n.

use crate::row::Token;
use crate::{Error, Params, Semantics, cut, weights};

/// The distribution that a sampler reports on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub enum Basis {
    /// The model's logits as they came.
    #[default]
    Raw,
    /// After the penalties, the constraints and the temperature, with no filter.
    Tempered,
    /// After the filters too: the distribution that is drawn from.
    Processed,
}

impl Basis {
    /// The part of `params` that acts on it. Under every basis a greedy row has no filter and a temperature of 1,
    /// since its one-hot distribution says nothing.
    #[must_use]
    pub fn params(self, params: &Params) -> Params {
        match self {
            _ if params.temperature == 0.0 => Params::OFF,
            Self::Raw => Params::OFF,
            Self::Tempered => Params::OFF.with_temperature(params.temperature),
            Self::Processed => *params,
        }
    }
}

/// The log-softmax of a row, over the tokens that survive its filters.
///
/// ```
/// use samplegate_reference::{Logprobs, Params, Semantics};
///
/// let row = Logprobs::new(&[0.0, 5.0, 5.0], &Params::OFF.with_top_k(2), &Semantics::default())?;
/// assert_eq!((row.of(0), row.of(1)), (f64::NEG_INFINITY, -std::f64::consts::LN_2));
/// assert_eq!((row.top(2), row.ranks(2)), (vec![1, 2], 1..=2));
/// # Ok::<(), samplegate_reference::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Logprobs {
    /// Over the temperature, with dropped tokens at -inf.
    logits: Vec<f32>,
    max: f32,
    log_total: f64,
}

impl Logprobs {
    /// For a [`Basis`], pass its [`params`](Basis::params), and edited logits unless it is raw.
    ///
    /// # Errors
    /// Those of [`cut`].
    pub fn new(logits: &[f32], params: &Params, semantics: &Semantics) -> Result<Self, Error> {
        let (kept, mut logits) = (cut(logits, params, semantics)?, logits.to_vec());
        kept.mask(&mut logits);
        let temperature = params.without_greedy().temperature;
        logits.iter_mut().for_each(|logit| *logit /= temperature);
        let max = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        let log_total = libm::log(weights(&logits, max, &mut vec![0.0; logits.len()]));
        Ok(Self { logits, max, log_total })
    }

    /// A token's log-probability: -inf if it is dropped.
    ///
    /// # Panics
    /// This and the methods below, if the id is outside the row.
    #[must_use]
    pub fn of(&self, id: usize) -> f64 {
        f64::from(self.logits[id]) - f64::from(self.max) - self.log_total
    }

    /// The ranks, counted from 1, that a token shares with its equals.
    #[must_use]
    pub fn ranks(&self, id: usize) -> std::ops::RangeInclusive<usize> {
        let count = |test: fn(&f32, &f32) -> bool| {
            self.logits.iter().filter(|logit| test(logit, &self.logits[id])).count()
        };
        count(f32::gt) + 1..=count(f32::ge)
    }

    /// The n likeliest ids, best first, and the lower id first among equals. Dropped tokens fill what is left.
    #[must_use]
    pub fn top(&self, n: usize) -> Vec<u32> {
        let mut ranked: Vec<Token> =
            self.logits.iter().zip(0..).map(|(&logit, id)| Token::new(logit, id)).collect();
        if n < ranked.len() {
            ranked.select_nth_unstable(n);
            ranked.truncate(n);
        }
        ranked.sort_unstable();
        ranked.into_iter().map(Token::id).collect()
    }
}
