//! Estimates of where a row's mass lies, from a strided sample. No answer depends on them.

use crate::row::{ordered, unordered};
use crate::weights::weights;

/// Odd, so that it does not keep step with a pattern of a power of two.
const STRIDE: usize = 151;
const MOST: usize = 4096;
/// A logit that this share of the row has is quicker to count than to gather.
const COMMON: usize = 64;
/// This share of the row is quicker to gather than another pass is to make.
const NEAR_TOP: usize = 24;
const FEW_LEVELS: usize = 4;

pub struct Sample {
    /// Finite, and descending.
    logits: Vec<f32>,
    /// The mass of the tokens that each stands for.
    masses: Vec<f64>,
    /// With those that are not finite.
    size: usize,
    max: f32,
}

impl Sample {
    pub fn of(pool: &[f32], max: f32) -> Self {
        let stride = STRIDE.max((pool.len() / MOST) | 1);
        let finite = pool.iter().skip(stride / 2).step_by(stride).filter(|logit| logit.is_finite());
        // Adding zero turns -0 into +0.
        let mut keys: Vec<_> = finite.map(|logit| !ordered(logit + 0.0)).collect();
        keys.sort_unstable();
        let logits: Vec<_> = keys.into_iter().map(|key| unordered(!key)).collect();
        let mut masses = vec![0.0; logits.len()];
        weights(&logits, max, &mut masses);
        masses.iter_mut().for_each(|mass| *mass *= stride as f64);
        Self { logits, masses, size: pool.len() / stride, max }
    }

    pub fn total(&self) -> f64 {
        self.masses.iter().sum()
    }

    /// The row's maximum, for rank 0 and for an empty sample.
    pub fn logit(&self, rank: usize) -> f32 {
        self.logits.get(rank).copied().filter(|_| rank > 0).unwrap_or(self.max)
    }

    /// Its distinct logits, if they are so few that counting each is quicker than weighing the row.
    pub fn few_levels(&self) -> Option<Vec<f32>> {
        let levels = self.logits.chunk_by(|a, b| a == b).map(|run| run[0]);
        Some(Vec::from_iter(levels.take(FEW_LEVELS + 1)))
            .filter(|levels| levels.len() <= FEW_LEVELS && levels.first() == Some(&self.max))
    }

    pub fn is_near_top(&self, rank: usize) -> bool {
        rank <= self.size / NEAR_TOP
    }

    /// The last rank from which on the mass exceeds `tail` by this many standard deviations.
    pub fn rank_of_tail(&self, tail: f64, deviations: f64) -> usize {
        let (mut sum, mut variance) = (0.0, 0.0);
        let exceeds = |mass: &f64| {
            (sum, variance) = (sum + mass, variance + mass * mass);
            (sum - tail) * (sum - tail).abs() > deviations * deviations.abs() * variance
        };
        self.masses.iter().rposition(exceeds).unwrap_or(0)
    }

    /// How far down from `ceiling` to go for a mass of `wanted`, after which about `tail` is left. A common logit is a
    /// step of its own, for which this gives `ceiling` itself.
    pub fn floor(&self, ceiling: f32, wanted: f64, tail: f64) -> f32 {
        // The best token weighs 1, and is often enough.
        if ceiling == self.max && wanted < 1.0 {
            return ceiling;
        }
        let first = self.logits.partition_point(|&logit| logit > ceiling);
        let mut sum = 0.0;
        let is_short = |mass: &&f64| {
            sum += *mass;
            sum < 1.25 * wanted
        };
        let by_mass = first + self.masses[first..].iter().take_while(is_short).count();
        let last = by_mass.min(self.rank_of_tail(tail, -1.5)).max(first) + 2;
        let run = (self.size / COMMON).max(4);
        let is_common =
            |&rank: &usize| self.logits.get(rank + run).is_some_and(|&later| later == self.logits[rank]);
        match (first..=last).find(is_common) {
            Some(rank) => self.logits[rank].next_up().min(ceiling),
            None => self.logits.get(last).copied().unwrap_or(f32::MIN),
        }
    }
}
