//! The batches that are timed.

use evidence::{Cache, Dtype, ServingProfile, Workload};
use samplegate_reference::{Params, Semantics};

use super::Setup;
use crate::call::Batch;
use crate::cases::aim::Filtering;
use crate::cases::real::{self, lengthened};
use crate::cases::rows::Dice;
use crate::cases::serving::setting_name;
use crate::digest::seeded_rng;
use crate::limits;
use crate::suite::Suite;

pub struct Shape {
    filter: String,
    params: Params,
    dtype: Dtype,
    is_real: bool,
    batch: usize,
    vocab: usize,
}

/// A profile's batch sizes: a few up to its limit, and the limit, as far as one batch can be that large.
pub fn served_batches(profile: &ServingProfile, suite: Suite) -> Vec<usize> {
    let rows = profile.max_batch * (1 + profile.speculative_tokens);
    let limit = rows.min(limits::BENCH_ROWS).min(limits::BENCH_LOGITS / profile.vocab);
    let smaller = suite.pick(&[1][..], &[1, 8, 64], &[1, 2, 4, 8, 16, 32, 64, 128, 256]);
    smaller.iter().copied().filter(|&rows| rows < limit).chain([limit]).collect()
}

/// Each of a profile's settings by name. One that the samplers cannot take goes without its min-p.
pub fn served_settings(profile: &ServingProfile, takes_min_p: bool) -> Vec<(String, Params)> {
    let min_p = if takes_min_p { profile.min_p.clone() } else { vec![0.0] };
    let settings = ServingProfile { min_p, ..profile.clone() }.settings();
    settings.into_iter().map(|params| (setting_name(&params), params)).collect()
}

fn or(given: &[usize], usual: &[usize]) -> Vec<usize> {
    if given.is_empty() { usual } else { given }.to_vec()
}

pub fn shapes(options: &Setup, on_gpu: bool, takes_min_p: bool) -> Vec<Shape> {
    let mut shapes = if options.only_served().is_some() { Vec::new() } else { usual_shapes(options, on_gpu) };
    let Some(profile) = &options.serving else { return shapes };
    let (dtype, batches) = (profile.dtype.unwrap_or_default(), served_batches(profile, options.suite));
    for (filter, params) in served_settings(profile, takes_min_p) {
        for vocab in or(&options.vocabs, &[profile.vocab]) {
            let shape = |batch| Shape { filter: filter.clone(), params, dtype, is_real: true, batch, vocab };
            shapes.extend(or(&options.batches, &batches).into_iter().map(shape));
        }
    }
    shapes
}

fn usual_shapes(options: &Setup, on_gpu: bool) -> Vec<Shape> {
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
                filter: filtering.name().into(),
                params: filtering.usual(),
                dtype: Dtype::Float32,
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
            filter: self.filter.clone(),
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
            batch.push(&logits, self.params, dice.seed());
        }
        batch.set_dtype(self.dtype);
        batch
    }
}
