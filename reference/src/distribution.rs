//! The probabilities of the surviving tokens, and draws from them.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{Error, Params, Semantics, cut, weights};

/// The distribution that a correct sampler draws from.
#[derive(Clone, Debug, PartialEq)]
pub struct Distribution {
    ids: Vec<u32>,
    probabilities: Vec<f64>,
}

impl Distribution {
    /// Filters a row, and renormalises what survives.
    ///
    /// # Errors
    /// Those of [`cut`].
    pub fn new(logits: &[f32], params: &Params, semantics: &Semantics) -> Result<Self, Error> {
        let ids = cut(logits, params, semantics)?.kept_ids(logits);
        let temperature = params.without_greedy().temperature;
        let scaled: Vec<f32> = ids.iter().map(|&id| logits[id as usize] / temperature).collect();
        let max = scaled.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        let mut probabilities = vec![0.0; ids.len()];
        let total = weights(&scaled, max, &mut probabilities);
        probabilities.iter_mut().for_each(|weight| *weight /= total);
        Ok(Self { ids, probabilities })
    }

    /// The surviving ids, ascending.
    #[must_use]
    pub fn ids(&self) -> &[u32] {
        &self.ids
    }

    /// The probability of each of [`ids`](Self::ids), after the temperature. One below 1e-307 may read as 0.
    #[must_use]
    pub fn probabilities(&self) -> &[f64] {
        &self.probabilities
    }

    /// An endless stream of independent draws. A seed gives the same stream on every machine.
    pub fn draws(&self, seed: u64) -> impl Iterator<Item = u32> + '_ {
        self.draws_from(ChaCha8Rng::seed_from_u64(seed))
    }

    /// An endless stream of draws, each from one `u64` of `rng`.
    pub fn draws_from<R: Rng>(&self, mut rng: R) -> impl Iterator<Item = u32> {
        let mut total = 0.0;
        let running_sum = |probability: &f64| {
            total += probability;
            total
        };
        let cumulative: Vec<f64> = self.probabilities.iter().map(running_sum).collect();
        std::iter::repeat_with(move || {
            // At most 1 - 2^-53, so the product rounds to less than the total and the search stays in range.
            let uniform = (rng.next_u64() >> 11) as f64 / (1u64 << 53) as f64;
            self.ids[cumulative.partition_point(|&sum| sum <= uniform * total)]
        })
    }
}
