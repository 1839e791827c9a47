//! The batches that are timed.

use evidence::{Cache, Workload};
use samplegate_reference::Semantics;

use super::Setup;
use crate::call::Batch;
use crate::cases::aim::Filtering;
use crate::cases::real;
use crate::cases::rows::Dice;
use crate::digest::seeded_rng;

pub struct Shape {
    filtering: Filtering,
    is_real: bool,
    batch: usize,
    vocab: usize,
}

pub fn shapes(options: &Setup, on_gpu: bool) -> Vec<Shape> {
    let or = |given: &[usize], usual: &[usize]| if given.is_empty() { usual } else { given }.to_vec();
    // A CPU's time grows with the batch and no more, so large batches would only take long.
    let batches = match on_gpu {
        true => options.suite.pick(&[1, 64][..], &[1, 4, 16, 64, 256], &[1, 2, 4, 8, 16, 32, 64, 128, 256]),
        false => options.suite.pick(&[1][..], &[1, 4], &[1, 4, 16, 64]),
    };
    let vocabs =
        options.suite.pick(&[131_072][..], &[32_000, 131_072, 262_144], &[32_000, 131_072, 154_856, 262_144]);
    let mut shapes = Vec::new();
    for (filtering, is_real) in
        Filtering::ALL.into_iter().flat_map(|filtering| [(filtering, false), (filtering, true)])
    {
        for vocab in or(&options.vocabs, vocabs) {
            shapes.extend(or(&options.batches, batches).into_iter().map(|batch| Shape {
                filtering,
                is_real,
                batch,
                vocab,
            }));
        }
    }
    shapes
}

impl Shape {
    pub fn workload(&self, cache: Option<Cache>) -> Workload {
        Workload {
            filter: self.filtering.name().into(),
            rows: if self.is_real { "real" } else { "flat" }.into(),
            batch: self.batch,
            vocab: self.vocab,
            cache,
            throttled: 0,
            floor_microseconds: None,
            baseline: None,
            candidate: None,
            ratio: None,
        }
    }

    pub fn batch(&self, seed: u64) -> Batch {
        let real: Vec<_> = real::models().into_iter().flat_map(|(_, rows)| rows).collect();
        let mut dice =
            Dice::new(seeded_rng(seed, &self.workload(None).name()), self.vocab, Semantics::default());
        let mut batch = Batch::new(self.vocab, 0);
        for row in real.iter().cycle().take(self.batch) {
            let logits = if self.is_real { lengthened(&mut dice, row) } else { dice.normal(0.0, 1.0) };
            batch.push(&logits, self.filtering.usual(), dice.seed());
        }
        batch
    }
}

/// A real row is cut short, or lengthened with copies of its own unlikely half.
pub fn lengthened(dice: &mut Dice, row: &[f32]) -> Vec<f32> {
    let mut sorted = row.to_vec();
    let unlikely = sorted.select_nth_unstable_by(row.len() / 2, f32::total_cmp).0;
    dice.row(|dice, id| row.get(id).copied().unwrap_or_else(|| unlikely[dice.below(unlikely.len())]))
}
