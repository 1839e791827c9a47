//! Speculative sampling: which of a draft model's tokens the target model keeps, and the token that follows them.
//!
//! Both methods are exact: an outcome, completed with fresh draws, is distributed as the product of the target's rows.

use rand::Rng;

use crate::Distribution;

/// How drafts are verified.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// Each draft is accepted with probability min(1, p / q), up to the first rejection.
    TokenByToken,
    /// The drafts are judged together, so a later one can make up for an earlier one. It accepts at least as many.
    Block,
}

/// One round of one request.
///
/// ```
/// use samplegate_reference::{Distribution, Method, Params, Semantics, Speculation};
///
/// let row = |shares: [f32; 2]| Distribution::new(&shares.map(f32::ln), &Params::OFF, &Semantics::default());
/// let (target, draft) = ([row([0.25, 0.75])?, row([0.5, 0.5])?], [row([0.5, 0.5])?]);
/// let round = Speculation::new(&target, Some(&draft), &[0]).unwrap();
/// assert!((round.accepted(Method::TokenByToken)[1] - 0.5).abs() < 1e-6);
/// assert_eq!(round.next_token(Method::TokenByToken, 0), [(1, 1.0)]);
/// # Ok::<(), samplegate_reference::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Speculation<'s> {
    target: &'s [Distribution],
    draft: Option<&'s [Distribution]>,
    ids: &'s [u32],
}

impl Distribution {
    /// The probability of one token, which is 0 if it did not survive.
    #[must_use]
    pub fn probability(&self, id: u32) -> f64 {
        self.ids().binary_search(&id).map_or(0.0, |place| self.probabilities()[place])
    }

    /// Σ min(p, q): the highest rate at which an exact verifier can accept a draft that is drawn from `draft`.
    #[must_use]
    pub fn overlap(&self, draft: &Self) -> f64 {
        self.ids().iter().zip(self.probabilities()).map(|(&id, p)| p.min(draft.probability(id))).sum()
    }
}

impl<'s> Speculation<'s> {
    /// `target[j]` is the distribution of the j-th new token, and `draft[j]` the one that `ids[j]` was drawn from.
    /// With no `draft`, the ids were not drawn at random.
    ///
    /// None if a row is missing, or if `draft` could not have given one of the ids.
    #[must_use]
    pub fn new(
        target: &'s [Distribution],
        draft: Option<&'s [Distribution]>,
        ids: &'s [u32],
    ) -> Option<Self> {
        let is_source = |rows: &[Distribution]| {
            rows.len() >= ids.len() && rows.iter().zip(ids).all(|(row, &id)| row.probability(id) > 0.0)
        };
        (target.len() > ids.len() && draft.is_none_or(is_source)).then_some(Self { target, draft, ids })
    }

    /// The probability that exactly n drafts are accepted, for each n from 0 to their number.
    #[must_use]
    pub fn accepted(&self, method: Method) -> Vec<f64> {
        let drafts = self.ids.len();
        let (mut chances, mut left) = (vec![0.0; drafts + 1], 1.0);
        match method {
            Method::TokenByToken => {
                for (step, chance) in chances[..drafts].iter_mut().enumerate() {
                    *chance = left * (1.0 - self.ratio(step).min(1.0));
                    left -= *chance;
                }
                chances[drafts] = left;
            }
            // Each prefix has a test of its own, and the longest that passes is accepted.
            Method::Block => {
                for length in (1..=drafts).rev() {
                    chances[length] = left * self.passes(length);
                    left -= chances[length];
                }
                chances[0] = left;
            }
        }
        chances
    }

    /// The id and the probability of each token that can follow this many accepted drafts.
    ///
    /// # Panics
    /// If `accepted` is more than the number of drafts.
    #[must_use]
    pub fn next_token(&self, method: Method, accepted: usize) -> Vec<(u32, f64)> {
        assert!(accepted <= self.ids.len(), "only drafts can be accepted");
        let weight = if method == Method::Block { self.weight(accepted) } else { 1.0 };
        let mut tokens: Vec<_> = self.residual(accepted, weight).collect();
        // Only rounding can reject a draft and leave no residual.
        if tokens.is_empty() {
            let row = &self.target[accepted];
            tokens.extend(row.ids().iter().copied().zip(row.probabilities().iter().copied()));
        }
        let total: f64 = tokens.iter().map(|token| token.1).sum();
        tokens.iter_mut().for_each(|token| token.1 /= total);
        tokens
    }

    /// The accepted drafts and one more token, from two `u64` of `rng`.
    pub fn verify<R: Rng>(&self, method: Method, rng: &mut R) -> Vec<u32> {
        let accepted = pick(self.accepted(method).into_iter().enumerate(), rng).unwrap_or(0);
        self.ids[..accepted].iter().copied().chain(pick(self.next_token(method, accepted), rng)).collect()
    }

    /// q, which is 0 everywhere after the last draft.
    fn proposal(&self, step: usize, id: u32) -> f64 {
        match (self.ids.get(step), self.draft) {
            (None, _) => 0.0,
            (Some(_), Some(rows)) => rows[step].probability(id),
            (Some(&fixed), None) => f64::from(u8::from(id == fixed)),
        }
    }

    fn ratio(&self, step: usize) -> f64 {
        self.target[step].probability(self.ids[step]) / self.proposal(step, self.ids[step])
    }

    /// Under block verification, the probability that at least `length` drafts are accepted, given those alone.
    fn weight(&self, length: usize) -> f64 {
        (0..length)
            .fold(1.0, |weight, step| if weight > 0.0 { (weight * self.ratio(step)).min(1.0) } else { 0.0 })
    }

    /// The positive part of `weight` · p − q.
    fn residual(&self, step: usize, weight: f64) -> impl Iterator<Item = (u32, f64)> {
        let row = &self.target[step];
        let excess = move |(&id, p): (&u32, &f64)| (id, weight * p - self.proposal(step, id));
        row.ids().iter().zip(row.probabilities()).map(excess).filter(|token| token.1 > 0.0)
    }

    fn passes(&self, length: usize) -> f64 {
        let weight = self.weight(length);
        if length == self.ids.len() || weight == 1.0 {
            return weight;
        }
        let mass: f64 = self.residual(length, weight).map(|token| token.1).sum();
        mass / (mass + 1.0 - weight)
    }
}

/// By inverse CDF. What rounding leaves over goes to the last choice that has any probability.
fn pick<T, R: Rng>(choices: impl IntoIterator<Item = (T, f64)>, rng: &mut R) -> Option<T> {
    let (mut left, mut picked) = ((rng.next_u64() >> 11) as f64 / (1u64 << 53) as f64, None);
    for (choice, probability) in choices.into_iter().filter(|choice| choice.1 > 0.0) {
        (picked, left) = (Some(choice), left - probability);
        if left < 0.0 {
            break;
        }
    }
    picked
}
