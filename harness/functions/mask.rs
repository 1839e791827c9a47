//! `mask`: the row with every dropped logit at -inf.

use bytemuck::{cast_slice, zeroed_vec};
use evidence::{Check, Failure, Variation};

use super::invariant::{check_of, failure};
use super::{Contract, Judged};
use crate::call::{Batch, Output, PADDING};
use crate::checks::{Truth, edits, harm, mask};
use crate::text::plural;

pub struct Mask;

impl Contract for Mask {
    fn blank(&self, batch: &Batch, _draws: usize) -> Output {
        Output::Floats(zeroed_vec(batch.logits.len()))
    }

    fn judge(&self, truth: Option<&Truth>, vocab: usize, answer: &[u8]) -> Judged {
        let (output, padding) = cast_slice::<_, f32>(answer).split_at(vocab);
        let overrun = padding.iter().position(|&value| value != PADDING).map(|at| {
            let observed = format!("element {} is {:?}", vocab + at, padding[at]);
            Failure::new(Check::Bounds, "writes to the padding", "untouched padding", observed, 1.0)
        });
        let mut judged = Judged { failures: overrun.into_iter().collect(), ..Judged::default() };
        if let Some(truth) = truth {
            let (output, wrong_edit) = edits::judge(truth, output);
            let mask::Judged { kept, miss, mut failures } = mask::judge(truth, &output);
            if let Some(failure) = wrong_edit {
                failures.retain(|other| other.check != failure.check);
                failures.insert(0, failure);
            }
            (judged.kept, judged.miss) = (Some(kept), miss);
            judged.distance = (!failures.is_empty()).then(|| harm::of_mask(truth, &output));
            judged.failures.extend(failures);
        }
        judged
    }

    fn compare(&self, truth: &Truth, variation: Variation, plain: &[u8], varied: &[u8]) -> Option<Failure> {
        let [plain, varied] = [plain, varied].map(|answer| &cast_slice::<_, f32>(answer)[..truth.row.len()]);
        let moved: Vec<_> =
            (0..plain.len()).filter(|&id| is_kept(plain[id]) != is_kept(varied[id])).collect();
        let first = *moved.first()?;
        // Another batch may take another route, whose sums round otherwise. It may not pick others among equal tokens.
        let swaps_equals = moved.iter().all(|&id| truth.row[id] == truth.row[first])
            && 2 * moved.iter().filter(|&&id| is_kept(plain[id])).count() == moved.len();
        (swaps_equals || check_of(variation).0 != Check::Isolation).then(|| {
            failure(
                variation,
                format!("{} change sides, such as token {first}", plural(moved.len(), "token")),
            )
        })
    }

    fn survivors(&self, vocab: usize, answer: &[u8]) -> Vec<bool> {
        cast_slice::<_, f32>(answer)[..vocab].iter().map(|&logit| is_kept(logit)).collect()
    }
}

fn is_kept(logit: f32) -> bool {
    logit != f32::NEG_INFINITY
}
