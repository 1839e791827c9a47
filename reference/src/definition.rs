//! The definition of the filters, by a full sort.

use crate::exact::{Run, min_p_floor, reaches};
use crate::row::{Row, Token};
use crate::{Cut, Error, Params, Semantics, Ties, TopPMass};

/// The definition that [`cut`](crate::cut) is tested against. It gives the same answer, slowly.
///
/// # Errors
/// Those of [`cut`](crate::cut).
pub fn cut_by_sorting(logits: &[f32], params: &Params, semantics: &Semantics) -> Result<Cut, Error> {
    let Row { logits, divisor, params, max, .. } = Row::new(logits, params, semantics)?;
    let finite = logits.iter().zip(0..).filter(|(logit, _)| logit.is_finite());
    let mut ranked: Vec<Token> = finite.map(|(&logit, id)| Token::new(logit, id)).collect();
    ranked.sort_unstable();

    let at_least = |floor: f32| ranked.partition_point(|token| token.logit() >= floor);
    let with_ties = |n: usize, ties| if ties == Ties::All { at_least(ranked[n - 1].logit()) } else { n };
    let by_k = with_ties(ranked.len().min(params.top_k as usize), semantics.ties_k);
    let mut kept = by_k.min(at_least(min_p_floor(max, params.min_p)));
    if params.top_p < 1.0 {
        let pool = match semantics.top_p_mass {
            TopPMass::Joint => ranked.len(),
            TopPMass::Renormalised if semantics.order.min_p_first => kept,
            TopPMass::Renormalised => by_k,
        };
        kept = kept.min(with_ties(shortest_prefix(&ranked[..pool], params.top_p), semantics.ties_p));
    }
    Ok(Cut { kept, divisor, floor: ranked[kept - 1].logit(), last_id: ranked[kept - 1].id() })
}

/// The fewest of the best tokens that hold a share `p` of the pool's mass.
fn shortest_prefix(pool: &[Token], p: f32) -> usize {
    let is_enough = |n: usize| {
        let mut unplaced = n as u32;
        let runs = pool.chunk_by(|a, b| a.logit() == b.logit()).map(|run| {
            let left = unplaced.min(run.len() as u32);
            unplaced -= left;
            Run { logit: run[0].logit(), left, right: run.len() as u32 }
        });
        reaches(runs, p)
    };
    let (mut short, mut enough) = (0, pool.len());
    while enough - short > 1 {
        let middle = enough.midpoint(short);
        *if is_enough(middle) { &mut enough } else { &mut short } = middle;
    }
    enough
}
