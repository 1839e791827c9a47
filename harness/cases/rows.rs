//! The makings of a row.

use rand::Rng;
use rand_chacha::ChaCha8Rng;
use samplegate_reference::Semantics;

pub const MASKED: f32 = f32::NEG_INFINITY;

/// One row's stream of chance. It takes raw words from ChaCha, so no release of `rand` can change a case.
pub struct Dice {
    rng: ChaCha8Rng,
    pub vocab: usize,
    pub semantics: Semantics,
}

impl Dice {
    pub fn new(rng: ChaCha8Rng, vocab: usize, semantics: Semantics) -> Self {
        Self { rng, vocab, semantics }
    }

    pub fn seed(&mut self) -> u64 {
        self.rng.next_u64()
    }

    /// In (0, 1).
    pub fn uniform(&mut self) -> f32 {
        ((self.rng.next_u32() >> 9) as f32 + 0.5) / (1 << 23) as f32
    }

    pub fn below(&mut self, limit: usize) -> usize {
        (self.seed() % limit as u64) as usize
    }

    pub fn row(&mut self, mut logit: impl FnMut(&mut Self, usize) -> f32) -> Vec<f32> {
        (0..self.vocab).map(|id| logit(self, id)).collect()
    }

    /// By Marsaglia's polar method.
    pub fn normal(&mut self, mean: f32, deviation: f32) -> Vec<f32> {
        let mut row = Vec::with_capacity(self.vocab + 1);
        while row.len() < self.vocab {
            let (x, y) = (2.0 * self.uniform() - 1.0, 2.0 * self.uniform() - 1.0);
            let square = x * x + y * y;
            if square < 1.0 {
                let scale = deviation * (-2.0 * libm::logf(square) / square).sqrt();
                row.extend([mean + x * scale, mean + y * scale]);
            }
        }
        row.truncate(self.vocab);
        row
    }

    pub fn shuffled(&mut self, mut row: Vec<f32>) -> Vec<f32> {
        for last in (1..row.len()).rev() {
            row.swap(last, self.below(last + 1));
        }
        row
    }

    /// The logit of each rank, at a random id.
    pub fn by_rank(&mut self, logit: impl FnMut(&mut Self, usize) -> f32) -> Vec<f32> {
        let row = self.row(logit);
        self.shuffled(row)
    }

    /// Probabilities that fall as a power of the rank, as a model's do. No two are equal.
    pub fn zipf(&mut self) -> Vec<f32> {
        let exponent = 1.1 + 0.3 * self.uniform();
        self.by_rank(|_, rank| 7.0 - exponent * libm::logf(rank as f32 + 2.0))
    }

    /// These logits at random ids, and `rest` at the others.
    pub fn head(&mut self, head: &[f32], rest: f32) -> Vec<f32> {
        self.by_rank(|_, rank| head.get(rank).copied().unwrap_or(rest))
    }

    /// Noise, with most of the mass at these ids, the first of them best.
    pub fn mass_at(&mut self, ids: impl IntoIterator<Item = usize>) -> Vec<f32> {
        let mut row = self.normal(0.0, 1.0);
        let top = libm::logf(self.vocab as f32) + 3.0;
        for (rank, id) in ids.into_iter().take(24).enumerate().filter(|(_, id)| *id < self.vocab) {
            row[id] = top - 0.17 * rank as f32;
        }
        row
    }

    /// A few whole numbers, so that every cut falls among equals.
    pub fn levels(&mut self) -> Vec<f32> {
        map(self.normal(0.0, 1.5), f32::round)
    }
}

pub fn map(row: Vec<f32>, change: impl FnMut(f32) -> f32) -> Vec<f32> {
    row.into_iter().map(change).collect()
}

/// `value` where `hidden(id)`.
pub fn hide(mut row: Vec<f32>, value: f32, hidden: impl Fn(usize) -> bool) -> Vec<f32> {
    row.iter_mut().enumerate().filter(|(id, _)| hidden(*id)).for_each(|(_, logit)| *logit = value);
    row
}
