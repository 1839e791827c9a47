//! The paired ratio of two samplers' times. A comparison is ambiguous until the evidence says otherwise.

use evidence::{Ratio, Speed};
use statrs::distribution::{Binomial, DiscreteCDF};

pub const MARGIN: f64 = 0.03;

fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values
}

pub fn median(values: &[f64]) -> Option<f64> {
    let values = sorted(values.iter().copied());
    Some(values.get(values.len() / 2)?.midpoint(values[(values.len() - 1) / 2]))
}

/// The interval is of order statistics, so it assumes nothing of how times are distributed.
pub fn paired(baseline: &[f64], candidate: &[f64]) -> Option<Ratio> {
    let ratios =
        sorted(candidate.iter().zip(baseline).map(|(new, old)| new / old).filter(|ratio| ratio.is_finite()));
    let signs = Binomial::new(0.5, ratios.len() as u64).ok()?;
    let trimmed = (0..ratios.len()).take_while(|&below| signs.cdf(below as u64) <= 0.025).last();
    let interval = trimmed.map(|trimmed| [ratios[trimmed], ratios[ratios.len() - 1 - trimmed]]);
    let finding = match interval {
        Some([_, high]) if high < 1.0 - MARGIN => Speed::Faster,
        Some([low, _]) if low > 1.0 + MARGIN => Speed::Slower,
        Some([low, high]) if low >= 1.0 - MARGIN && high <= 1.0 + MARGIN => Speed::Same,
        _ => Speed::Ambiguous,
    };
    Some(Ratio { median: median(&ratios)?, interval, finding })
}
