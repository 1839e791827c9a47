//! The functions that a sampler can have. Each is one implementation of [`Contract`], and one line in [`of`].

mod invariant;
mod logprobs;
mod mask;
mod probs;
mod sample;

use evidence::{Abilities, Failure, Function, Recipe, Variation};

use crate::call::{Batch, Output};
use crate::checks::Truth;
use crate::checks::harm::Distance;

/// A wrong mask explains wrong draws, so masks come first.
pub const ALL: [Function; 4] = [Function::Mask, Function::Probs, Function::Sample, Function::Logprobs];

pub fn of(function: Function) -> &'static dyn Contract {
    match function {
        Function::Mask => &mask::Mask,
        Function::Probs => &probs::Probs,
        Function::Sample => &sample::Sample,
        Function::Logprobs => &logprobs::Logprobs,
    }
}

/// What a function returns, and when that is right. An `answer` is one row of its [`Output`].
pub trait Contract: Sync {
    /// Zeros, of the type and size of its output.
    fn blank(&self, batch: &Batch, draws: usize) -> Output;

    /// Whether its answer depends on the row's seed.
    fn takes_draws(&self) -> bool {
        false
    }

    /// Whether a case with this recipe calls it, in a sampler that has it.
    fn is_due(&self, _: &Recipe, _: Abilities) -> bool {
        true
    }

    /// Its call's `draws`.
    fn count(&self, _: &Recipe, _vocab: usize) -> usize {
        0
    }

    /// `truth` is None for a row with no right answer.
    fn judge(&self, truth: Option<&Truth>, vocab: usize, answer: &[u8]) -> Judged;

    /// Whether the answer under a variation may differ from the plain one as it does.
    fn compare(&self, truth: &Truth, variation: Variation, plain: &[u8], varied: &[u8]) -> Option<Failure>;

    /// For each token, whether the answer kept or drew it.
    fn survivors(&self, vocab: usize, answer: &[u8]) -> Vec<bool>;
}

#[derive(Default)]
pub struct Judged {
    pub failures: Vec<Failure>,
    /// How many tokens are kept, where the answer shows that.
    pub kept: Option<usize>,
    /// By how much mass the cut misses p.
    pub miss: f64,
    /// From the reference's distribution, where the answer is wrong and shows its own.
    pub distance: Option<Distance>,
}
