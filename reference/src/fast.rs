//! The stages in their order, each by its fast method.

use rayon::prelude::*;

use crate::exact::min_p_floor;
use crate::row::{Row, Token, count_where, tokens_between};
use crate::{Cut, Error, Params, Semantics, Ties, TopPMass, cut_by_sorting, top_k, top_p};

/// Finds the tokens of a row that survive the filters.
///
/// # Errors
/// A parameter is out of range, or the row has no right answer: see [`Error::is_undefined_row`].
pub fn cut(logits: &[f32], params: &Params, semantics: &Semantics) -> Result<Cut, Error> {
    let row = Row::new(logits, params, semantics)?;
    certified_cut(&row, semantics).map_or_else(|| cut_by_sorting(logits, params, semantics), Ok)
}

/// [`cut`] for each row of `vocab` logits, across threads.
///
/// # Panics
/// If `vocab` is 0, or there is not one set of parameters for each row.
#[must_use]
pub fn cut_rows(
    logits: &[f32],
    vocab: usize,
    params: &[Params],
    semantics: &Semantics,
) -> Vec<Result<Cut, Error>> {
    assert_eq!(logits.len(), vocab * params.len(), "one set of parameters for each row");
    logits.par_chunks(vocab).zip(params).map(|(row, params)| cut(row, params, semantics)).collect()
}

fn certified_cut(row: &Row, semantics: &Semantics) -> Option<Cut> {
    let Params { top_k, top_p, min_p, .. } = row.params;
    let floor = if min_p > 0.0 { min_p_floor(row.max, min_p) } else { f32::MIN };
    let by_k = ((top_k as usize) < row.logits.len()).then(|| top_k::survivors(row, semantics.ties_k));
    let survivors = match &by_k {
        Some(tokens) => Some(tokens.iter().copied().filter(|token| token.logit() >= floor).collect()),
        None if min_p > 0.0 => Some(tokens_between(&row.logits, floor, row.max)),
        None => None,
    };

    let by_p = if top_p < 1.0 {
        let pool = match semantics.top_p_mass {
            TopPMass::Joint => None,
            TopPMass::Renormalised if semantics.order.min_p_first => survivors.as_ref(),
            TopPMass::Renormalised => by_k.as_ref(),
        };
        let last = match pool {
            None => top_p::last_kept(&row.logits, row.max, top_p)?,
            Some(pool) => {
                let logits: Vec<f32> = pool.iter().map(|token| token.logit()).collect();
                pool[top_p::last_kept(&logits, row.max, top_p)?.id() as usize]
            }
        };
        if semantics.ties_p == Ties::All { Token::new(last.logit(), u32::MAX) } else { last }
    } else {
        Token::new(f32::MIN, u32::MAX)
    };

    let (kept, last) = match survivors {
        Some(tokens) => {
            let kept = || tokens.iter().filter(|&&token| token <= by_p);
            (kept().count(), *kept().max()?)
        }
        None => prefix_of_row(&row.logits, by_p)?,
    };
    Some(Cut { kept, divisor: row.divisor, floor: last.logit(), last_id: last.id() })
}

/// How many tokens rank at or before `limit`, and the last of them.
fn prefix_of_row(logits: &[f32], limit: Token) -> Option<(usize, Token)> {
    let floor = limit.logit();
    let (early, late) = logits.split_at(logits.len().min(limit.id() as usize + 1));
    let kept = count_where(early, |logit| logit >= floor) + count_where(late, |logit| logit > floor);
    if limit.id() != u32::MAX {
        return Some((kept, limit));
    }
    let lowest = logits.iter().copied().filter(|&logit| logit >= floor).reduce(f32::min)?;
    Some((kept, Token::new(lowest, logits.iter().rposition(|&logit| logit == lowest)? as u32)))
}
