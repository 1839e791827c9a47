//! The statistics that the verdict itself computes.

use statrs::distribution::{Binomial, DiscreteCDF};

/// How far under the truth an estimate of total variation can lie, with probability 1 − α, on any partition.
pub fn slack(draws: usize, alpha: f64) -> f64 {
    (libm::log(1.0 / alpha) / (2.0 * draws as f64)).sqrt()
}

/// Exact and two-sided: twice the smaller tail.
pub fn binomial(hits: u64, draws: u64, chance: f64) -> f64 {
    let Ok(law) = Binomial::new(chance.min(1.0), draws) else { return 0.0 };
    (2.0 * law.cdf(hits).min(hits.checked_sub(1).map_or(1.0, |fewer| law.sf(fewer)))).min(1.0)
}
