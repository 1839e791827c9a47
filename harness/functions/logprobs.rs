//! `logprobs`: one draw, with its logprob and rank, and the likeliest tokens with theirs.

use bytemuck::{cast_slice, zeroed_vec};
use evidence::{Abilities, Check, Failure, Recipe, Variation};

use super::invariant::{check_of, failure};
use super::{Contract, Judged};
use crate::call::{Batch, Output};
use crate::checks::logprobs::{self, Scores};
use crate::checks::{Truth, drawn};

/// The likeliest tokens that a sampler with no other function is asked for in the ordinary cases.
const USUAL_TOP: usize = 5;

pub struct Logprobs;

impl Contract for Logprobs {
    fn blank(&self, batch: &Batch, top: usize) -> Output {
        Output::Scores(zeroed_vec(batch.rows() * (3 + 2 * top)))
    }

    fn takes_draws(&self) -> bool {
        true
    }

    fn is_due(&self, recipe: &Recipe, abilities: Abilities) -> bool {
        recipe.logprobs.is_some() || !(abilities.mask || abilities.probs || abilities.sample)
    }

    fn count(&self, recipe: &Recipe, vocab: usize) -> usize {
        recipe.logprobs.unwrap_or(USUAL_TOP).min(vocab)
    }

    fn judge(&self, truth: Option<&Truth>, vocab: usize, answer: &[u8]) -> Judged {
        let answer = Scores::new(cast_slice(answer));
        let failures = match truth {
            Some(truth) => logprobs::judge(truth, &answer),
            None => drawn::range(vocab, &[answer.token()]).into_iter().collect(),
        };
        Judged { failures, ..Judged::default() }
    }

    /// Rounding may move a single draw in another batch, and each answer's scores are judged by themselves.
    fn compare(&self, _: &Truth, variation: Variation, plain: &[u8], varied: &[u8]) -> Option<Failure> {
        let [plain, varied] = [plain, varied].map(|answer| Scores::new(cast_slice(answer)).token());
        (plain != varied && check_of(variation).0 != Check::Isolation)
            .then(|| failure(variation, format!("token {varied} is drawn in place of token {plain}")))
    }

    fn survivors(&self, vocab: usize, answer: &[u8]) -> Vec<bool> {
        let mut listed = vec![false; vocab];
        for &id in Scores::new(cast_slice(answer)).ids() {
            listed.get_mut(id as usize).into_iter().for_each(|is_listed| *is_listed = true);
        }
        listed
    }
}
