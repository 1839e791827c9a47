//! How a script tells a wrong answer from a right one. Each rule passes every answer that the checks pass.

use evidence::{Check, Function};
use samplegate_reference::{Semantics, Ties, cut};

use super::{Defect, Subject, floats};
use crate::call::OVERWRITES_PARAMETERS;
use crate::checks::{Truth, harm};

pub(super) enum Rule {
    /// The call returns an array of the right shape.
    Returns,
    /// Each call gives the row the same answer.
    Same,
    InRange,
    /// Kept logits are unchanged, or divided by the temperature.
    Values,
    /// The best tokens are kept, from `fewest` to `most` of them. With `by_id`, the lowest ids among equals.
    Kept {
        fewest: usize,
        most: usize,
        by_id: bool,
        /// Tokens with a lower logit have no probability in float32, and are not judged.
        floor: Option<String>,
    },
    /// Draws come from the best `most` tokens, or from their equals unless `by_id`.
    Support {
        most: usize,
        by_id: bool,
    },
    /// The best `sure` of the `kept` tokens have their probabilities, to within `slack` of the mass.
    Frequencies {
        kept: usize,
        sure: usize,
        slack: f64,
    },
}

impl Rule {
    /// `row` holds the logits that the filters act on. None for a failure that no rule shows.
    pub(super) fn of(subject: Subject, row: &[f32], defect: &Defect) -> Option<Self> {
        let (failure, params) = (defect.failure, subject.batch.params[defect.row]);
        match failure.check {
            _ if !matches!(subject.function, Function::Mask | Function::Probs | Function::Sample) => {
                return None;
            }
            // A script's `call` makes the parameters' arrays itself, so nothing could see them change.
            _ if failure.symptom == OVERWRITES_PARAMETERS => return None,
            _ if failure.is_fault => return Some(Self::Returns),
            Check::Repeatable | Check::Isolation if failure.variation.is_some() => return Some(Self::Same),
            Check::Range => return Some(Self::InRange),
            Check::Values if subject.function == Function::Mask => return Some(Self::Values),
            _ => {}
        }
        let semantics = defect.rules.semantics;
        let truth =
            Truth::new(row, params, subject.abilities.takes_temperature(subject.function), defect.rules)?;
        let kept_at = |shift: f64| {
            let p =
                if params.top_p < 1.0 { (f64::from(params.top_p) + shift).clamp(1e-30, 1.0) } else { 1.0 };
            cut(row, &params.with_top_p(p as f32), &semantics).ok()
        };
        let (narrowest, widest) = (kept_at(-truth.band)?, kept_at(truth.band)?);
        // Tokens whose probability underflows may go, and min-p's edge is rounded.
        let fewest = narrowest.kept().min(truth.survivors.least.count);
        let most =
            if params.top_p < 1.0 { widest.kept() } else { widest.kept().max(truth.survivors.most.count) };
        let Semantics { ties_k, ties_p, .. } = semantics;
        let by_id = failure.check == Check::Ties
            || (ties_k != Ties::Any || truth.k == row.len()) && (ties_p != Ties::Any || params.top_p == 1.0);
        Some(match failure.check {
            Check::Empty | Check::Order | Check::Count | Check::Cut | Check::Ties => {
                let floor = Some(truth.floor * truth.divisor)
                    .filter(|&floor| row.iter().any(|&logit| logit.is_finite() && logit < floor));
                Self::Kept { fewest, most, by_id: failure.check == Check::Ties, floor: floats(floor).pop() }
            }
            Check::Support => Self::Support { most, by_id },
            Check::Frequency | Check::Values => {
                let exact = kept_at(0.0)?;
                let mut logits: Vec<_> = row.iter().copied().filter(|logit| logit.is_finite()).collect();
                logits.sort_by(|a, b| b.total_cmp(a));
                let first_unsure = logits.get(fewest).filter(|_| !by_id);
                let sure = logits[..fewest].iter().take_while(|logit| Some(*logit) != first_unsure).count();
                let slack = (harm::of_rounding(&truth) * 1e6).ceil() / 1e6;
                (sure > 0).then_some(Self::Frequencies { kept: exact.kept(), sure, slack })?
            }
            _ => return None,
        })
    }
}
