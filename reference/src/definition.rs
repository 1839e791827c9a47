//! What the filters mean, written with a sort.

use crate::{Cut, Error, Params, Semantics, Ties, TopPMass};

/// Finds the tokens of a row that survive the filters.
pub fn cut(logits: &[f32], params: &Params, semantics: &Semantics) -> Result<Cut, Error> {
    params.validate()?;
    let params = params.without_greedy();
    if let Some(id) = logits.iter().position(|x| x.is_nan() || *x == f32::INFINITY) {
        let nan = logits[id].is_nan();
        let id = id as u32;
        return Err(if nan { Error::NotANumber { id } } else { Error::Infinite { id } });
    }
    let max = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    if !max.is_finite() {
        return Err(Error::NoFiniteLogit);
    }
    if !(max / params.temperature).is_finite() {
        return Err(Error::Overflow { logit: max, temperature: params.temperature });
    }
    let divisor = if semantics.order.temperature_last { 1.0 } else { params.temperature };
    let mut ranked: Vec<(f32, u32)> =
        logits.iter().map(|x| x / divisor + 0.0).zip(0..).filter(|t| t.0.is_finite()).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let weights: Vec<f64> =
        ranked.iter().map(|t| libm::exp(f64::from(t.0) - f64::from(ranked[0].0))).collect();
    let with_ties = |n: usize, ties| match ties {
        Ties::All => ranked.partition_point(|t| t.0 >= ranked[n - 1].0),
        _ => n,
    };
    let by_k = with_ties(ranked.len().min(params.top_k as usize), semantics.ties_k);
    let mut kept = by_k.min(weights.partition_point(|&w| w >= f64::from(params.min_p)));
    if params.top_p < 1.0 {
        let pool = match semantics.top_p_mass {
            TopPMass::Joint => ranked.len(),
            TopPMass::Renormalised if semantics.order.min_p_first => kept,
            TopPMass::Renormalised => by_k,
        };
        let target = f64::from(params.top_p) * weights[..pool].iter().sum::<f64>();
        let mut sum = 0.0;
        let last = weights.iter().position(|w| {
            sum += w;
            sum >= target
        });
        kept = kept.min(with_ties(last.map_or(pool, |i| i + 1), semantics.ties_p));
    }
    let (floor, last_id) = ranked[kept - 1];
    Ok(Cut { kept, divisor, floor, last_id })
}
