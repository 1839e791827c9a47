//! What other projects' rules would have said. It is shown for comparison, and never affects the verdict.

use anyhow::Result;
use candle_core::{Device, Tensor};
use evidence::PeerRules;
use samplegate_reference::{Params, Semantics, Ties, cut, ids_at_least};

use super::harm::Distance;

/// How many tokens a sort-based float32 sampler keeps, as in vLLM's tests. None where it has no such filter.
pub fn comparator_count(row: &[f32], params: &Params) -> Result<Option<usize>> {
    let all_ties = Semantics { ties_k: Ties::All, ..Semantics::default() };
    let by_k = cut(row, &params.with_top_p(1.0), &all_ties)?;
    if params.min_p > 0.0 || params.top_p == 1.0 {
        return Ok((params.min_p == 0.0).then_some(by_k.kept()));
    }
    let divisor = if params.temperature > 0.0 { params.temperature } else { 1.0 };
    let scaled: Vec<f32> = row.iter().map(|logit| logit / divisor).collect();
    let max = cut(&scaled, &Params::OFF.with_top_k(1), &all_ties)?.lowest_logit();
    // What has no float32 weight is dropped whatever p is, and need not be sorted.
    let pool = ids_at_least(&scaled, by_k.lowest_logit().max(max - 104.0));
    let pool = Tensor::from_iter(pool.iter().map(|&id| scaled[id as usize]), &Device::Cpu)?;
    let weights = pool.sort_last_dim(true)?.0.broadcast_sub(&pool.max_keepdim(0)?)?.exp()?;
    let ascending = weights.broadcast_div(&weights.sum_keepdim(0)?)?.to_vec1::<f32>()?;
    // candle's own cumsum builds a V × V matrix.
    let mut mass = 0.0_f32;
    let is_dropped = |probability: &&f32| {
        mass += **probability;
        mass <= 1.0 - params.top_p
    };
    Ok(Some((ascending.len() - ascending.iter().take_while(is_dropped).count()).max(1)))
}

pub fn by_count(kept: usize, comparator: usize) -> PeerRules {
    PeerRules {
        kept_count: usize::from(kept.abs_diff(comparator) > 3.max(comparator / 200)),
        ..PeerRules::default()
    }
}

pub fn by_distance(distance: Distance) -> PeerRules {
    PeerRules {
        kept_count: 0,
        cosine: usize::from(distance.cosine <= 0.99),
        total_variation: usize::from(distance.total_variation > 0.2),
    }
}
