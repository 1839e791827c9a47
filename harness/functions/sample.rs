//! `sample`: independent draws of a token id.

use std::collections::HashSet;

use bytemuck::{cast_slice, zeroed_vec};
use evidence::{Abilities, Check, Failure, Recipe, Variation};

use super::invariant::{check_of, failure};
use super::{Contract, Judged};
use crate::call::{Batch, Output};
use crate::checks::tolerance::DRAWS_CHANGED_BY_ROUNDING;
use crate::checks::{Truth, drawn};
use crate::text::plural;

pub struct Sample;

impl Contract for Sample {
    fn blank(&self, batch: &Batch, draws: usize) -> Output {
        Output::Ids(zeroed_vec(batch.rows() * draws))
    }

    fn takes_draws(&self) -> bool {
        true
    }

    fn is_due(&self, recipe: &Recipe, _: Abilities) -> bool {
        recipe.draws > 0
    }

    fn count(&self, recipe: &Recipe, _vocab: usize) -> usize {
        recipe.draws
    }

    fn judge(&self, truth: Option<&Truth>, vocab: usize, answer: &[u8]) -> Judged {
        let failures = match truth {
            Some(truth) => drawn::judge(truth, cast_slice(answer)),
            None => drawn::range(vocab, cast_slice(answer)).into_iter().collect(),
        };
        Judged { failures, ..Judged::default() }
    }

    fn compare(&self, truth: &Truth, variation: Variation, plain: &[u8], varied: &[u8]) -> Option<Failure> {
        let [plain, varied] = [plain, varied].map(cast_slice::<_, i64>);
        let changed = plain.iter().zip(varied).filter(|(plain, varied)| plain != varied).count();
        let beyond_rounding = || {
            changed > 1 && changed as f64 > DRAWS_CHANGED_BY_ROUNDING * plain.len() as f64 && truth.is_sharp()
        };
        let is_wrong = match check_of(variation).0 {
            Check::Isolation => truth.rules.semantics.batch_invariant && beyond_rounding(),
            Check::Stream => beyond_rounding(),
            _ => changed > 0,
        };
        is_wrong.then(|| {
            let mut failure =
                failure(variation, format!("{changed} of {} change", plural(plain.len(), "draw")));
            if failure.check == Check::Isolation {
                failure.expected += ", unless the sampler declares `batch_invariant` false";
            }
            failure
        })
    }

    fn survivors(&self, vocab: usize, answer: &[u8]) -> Vec<bool> {
        let drawn: HashSet<_> = cast_slice::<_, i64>(answer).iter().collect();
        (0..vocab as i64).map(|id| drawn.contains(&id)).collect()
    }
}
