//! `probs`: the distribution after the filters, with every dropped token at 0.

use bytemuck::cast_slice;
use evidence::{Failure, Variation};

use super::mask::Mask;
use super::{Contract, Judged};
use crate::call::{Batch, Output};
use crate::checks::{Truth, harm, probabilities};

pub struct Probs;

/// The mask that keeps the same tokens, with the answer's padding.
fn as_mask(truth: &Truth, answer: &[u8]) -> Vec<f32> {
    let mut masked = cast_slice::<_, f32>(answer).to_vec();
    for (value, &logit) in masked.iter_mut().zip(truth.row) {
        *value = if *value == 0.0 { f32::NEG_INFINITY } else { logit };
    }
    masked
}

impl Contract for Probs {
    fn blank(&self, batch: &Batch, draws: usize) -> Output {
        Mask.blank(batch, draws)
    }

    fn judge(&self, truth: Option<&Truth>, vocab: usize, answer: &[u8]) -> Judged {
        let Some(truth) = truth else { return Mask.judge(None, vocab, answer) };
        let output = &cast_slice::<_, f32>(answer)[..vocab];
        let mut judged = Mask.judge(Some(truth), vocab, cast_slice(&as_mask(truth, answer)));
        if let Some(failure) = probabilities::check(truth, output) {
            judged.failures.push(failure);
            let observed: Vec<_> = output.iter().copied().map(f64::from).collect();
            judged.distance = Some(harm::of_probabilities(truth, &observed));
        }
        judged
    }

    fn compare(&self, truth: &Truth, variation: Variation, plain: &[u8], varied: &[u8]) -> Option<Failure> {
        Mask.compare(
            truth,
            variation,
            cast_slice(&as_mask(truth, plain)),
            cast_slice(&as_mask(truth, varied)),
        )
    }

    fn survivors(&self, vocab: usize, answer: &[u8]) -> Vec<bool> {
        cast_slice::<_, f32>(answer)[..vocab].iter().map(|&probability| probability != 0.0).collect()
    }
}
