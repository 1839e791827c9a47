//! Goodness-of-fit and independence statistics. The tests check them against SciPy.

use evidence::Bin;
pub use evidence::statistics::{binomial, slack};
use statrs::distribution::{ChiSquared, ContinuousCDF};

/// The type II error rate for each partition: the probability that a correct sampler's upper bound on total
/// variation exceeds the margin.
pub const BETA: f64 = 5e-6;

/// With probability 1 − β, a correct sampler's upper bound on total variation is under this over √N. The
/// terms are the estimate's mean over 64 bins, its deviation at level β, and the confidence term at level α.
pub fn honest_bound(alpha: f64) -> f64 {
    (63.0 / std::f64::consts::TAU).sqrt() + slack(1, BETA) + slack(1, alpha)
}

pub fn draws_for(margin: f64, alpha: f64) -> usize {
    (honest_bound(alpha) / margin).powi(2).ceil() as usize
}

fn total(bins: &[Bin]) -> f64 {
    bins.iter().map(|bin| bin.expected).sum()
}

pub fn total_variation(bins: &[Bin]) -> f64 {
    bins.iter().map(|bin| (bin.expected - bin.observed as f64).max(0.0)).sum::<f64>() / total(bins)
}

/// Merges adjacent bins until each has an expected count of at least `least`.
pub fn pooled(bins: &[Bin], least: f64) -> Vec<Bin> {
    let mut pooled: Vec<Bin> = Vec::new();
    let absorb = |into: &mut Bin, bin: Bin| {
        (into.expected, into.observed) = (into.expected + bin.expected, into.observed + bin.observed)
    };
    for &bin in bins {
        match pooled.last_mut() {
            Some(last) if last.expected < least => absorb(last, bin),
            _ => pooled.push(bin),
        }
    }
    if let [.., before, last] = &mut pooled[..]
        && last.expected < least
    {
        absorb(before, *last);
        pooled.pop();
    }
    pooled
}

pub fn g_statistic(bins: &[Bin]) -> f64 {
    let term = |bin: &Bin| bin.observed as f64 * libm::log(bin.observed as f64 / bin.expected);
    (2.0 * bins.iter().filter(|bin| bin.observed > 0).map(term).sum::<f64>()).max(0.0)
}

/// The upper tail of χ². It is 1 with no degrees of freedom.
pub fn chi_squared_tail(statistic: f64, freedom: f64) -> f64 {
    ChiSquared::new(freedom).map_or(1.0, |law| law.sf(statistic))
}

pub fn chi_squared_head(statistic: f64, freedom: f64) -> f64 {
    ChiSquared::new(freedom).map_or(1.0, |law| law.cdf(statistic))
}

/// Pearson's statistic, and its p-value under a scaled χ² that matches the statistic's exact mean and
/// variance.
pub fn pearson(bins: &[Bin]) -> (f64, f64) {
    let (draws, cells) = (total(bins), bins.len() as f64);
    let statistic =
        bins.iter().map(|bin| (bin.observed as f64 - bin.expected).powi(2) / bin.expected).sum::<f64>();
    let mean = cells - 1.0;
    let variance = 2.0 * mean + bins.iter().map(|bin| 1.0 / bin.expected).sum::<f64>()
        - (cells * cells + 2.0 * cells - 2.0) / draws;
    let scale = variance / (2.0 * mean);
    (statistic, chi_squared_tail(statistic / scale, mean / scale))
}

/// A G-test of independence in a square table. Returns the p-value and the total variation from independence.
pub fn contingency(table: &[u64], side: usize) -> (f64, f64) {
    let rows: Vec<u64> = table.chunks(side).map(|row| row.iter().sum()).collect();
    let columns: Vec<u64> = (0..side).map(|column| table.iter().skip(column).step_by(side).sum()).collect();
    let pairs = rows.iter().sum::<u64>().max(1) as f64;
    let cell = |(at, &observed): (usize, &u64)| Bin {
        expected: rows[at / side] as f64 * columns[at % side] as f64 / pairs,
        observed,
    };
    let cells: Vec<_> = table.iter().enumerate().map(cell).collect();
    let freedom = |sums: &[u64]| sums.iter().filter(|&&sum| sum > 0).count().saturating_sub(1) as f64;
    (
        chi_squared_tail(g_statistic(&cells), freedom(&rows) * freedom(&columns)),
        total_variation(&cells).max(0.0),
    )
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;

    #[derive(Deserialize)]
    struct Table {
        expected: Vec<f64>,
        observed: Vec<u64>,
        /// The G statistic and its two tails, Pearson's statistic and p-value, a binomial and a contingency p-value.
        values: [f64; 7],
    }

    #[test]
    fn they_agree_with_scipy() {
        let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
        let mut python = std::process::Command::new(root.join(".tools/venv/bin/python"));
        let output = python
            .arg(root.join("tests/python/scipy_values.py"))
            .output()
            .expect("run scripts/install-tools");
        let tables: Vec<Table> = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(tables.len(), 40);
        for Table { expected, observed, values } in tables {
            let bins: Vec<_> = expected
                .iter()
                .zip(&observed)
                .map(|(&expected, &observed)| Bin { expected, observed })
                .collect();
            let (g, freedom, draws) =
                (g_statistic(&bins), bins.len() as f64 - 1.0, observed.iter().sum::<u64>());
            let own = [
                g,
                chi_squared_tail(g, freedom),
                chi_squared_head(g, freedom),
                pearson(&bins).0,
                pearson(&bins).1,
                binomial(observed[0], draws, expected[0] / draws as f64),
                contingency(&observed, bins.len().isqrt()).0,
            ];
            for (own, scipy) in own.into_iter().zip(values) {
                assert!((own - scipy).abs() <= 1e-6 * scipy + 1e-200, "{own} against {scipy}");
            }
        }
    }

    #[test]
    fn pooling_keeps_every_draw_and_fills_every_cell() {
        let bins: Vec<_> =
            [1.0, 3.0, 9.0, 6.0, 2.0].into_iter().map(|expected| Bin { expected, observed: 1 }).collect();
        assert_eq!(
            pooled(&bins, 5.0),
            [Bin { expected: 13.0, observed: 3 }, Bin { expected: 8.0, observed: 2 }]
        );
    }
}
