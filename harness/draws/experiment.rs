//! One row, the calls that draw from it, and the tests on those draws.

use samplegate_reference::{Distribution, Params};

use super::long::Far;
use super::{Partition, Test};
use crate::call::Batch;
use crate::checks::tolerance::EPSILON;
use crate::route::{Route, is_filtered};

pub struct Experiment {
    pub name: String,
    pub purpose: &'static str,
    /// None for a sampler's first or only route.
    pub route: Option<String>,
    pub padding: usize,
    /// As a case claims them.
    pub multiprocessors: Option<u32>,
    pub row: Vec<f32>,
    pub params: Params,
    pub exact: Distribution,
    /// The seed of each row of each call. Every row is a copy of `row`.
    pub calls: Vec<Vec<u64>>,
    pub draws_per_row: usize,
    pub margin: Option<f64>,
    /// The level of each test.
    pub alpha: f64,
    /// How many of the least likely tokens are pooled as the far tail.
    pub tail: usize,
    pub(super) far: Option<Far>,
    /// How far a legal distribution may lie from `exact`, in total variation.
    pub(super) cut_slack: f64,
    pub tests: Vec<Test>,
}

impl Experiment {
    pub fn draws(&self) -> usize {
        self.calls.iter().map(Vec::len).sum::<usize>() * self.draws_per_row
    }

    /// Whether this call is the second of a pair that must give the same ids.
    pub fn repeats_at(&self, call: usize) -> bool {
        call % 2 == 1 && self.tests.contains(&Test::Again)
    }

    /// Each kept token's id and probability, by id.
    pub fn tokens(&self) -> impl Iterator<Item = (usize, f64)> {
        self.exact.ids().iter().map(|&id| id as usize).zip(self.exact.probabilities().iter().copied())
    }

    pub fn batch(&self, seeds: &[u64]) -> Batch {
        let mut batch = Batch::new(self.row.len(), self.padding);
        seeds.iter().for_each(|&seed| batch.push(&self.row, self.params, seed));
        batch
    }

    /// The same distribution on this route. None if the route cannot draw from it.
    pub fn steered(mut self, route: &Route) -> Option<Self> {
        let vocab = self.row.len();
        self.params.top_k = self.params.top_k.min(vocab as u32);
        if route.restricted(self.params, vocab) != self.params {
            return None;
        }
        if route.needs_filter && !is_filtered(&self.params, vocab) {
            // A top-k that drops nothing but a masked token.
            self.row.extend((self.row[vocab - 1] != f32::NEG_INFINITY).then_some(f32::NEG_INFINITY));
            self.params.top_k = self.row.len() as u32 - 1;
        }
        Some(self)
    }

    pub(super) fn claim(&mut self, margin: f64) -> &mut Self {
        self.margin = Some(margin);
        self.tests.extend(Partition::ALL.map(Test::Equivalence));
        self.add_sharp_tests()
    }

    /// These can see the rounding of an honest float32 sum, so they only run where that is too small to see.
    pub(super) fn add_sharp_tests(&mut self) -> &mut Self {
        let (draws, shares) = (self.draws() as f64, self.exact.probabilities());
        if draws * EPSILON * EPSILON * shares.iter().map(|share| 1.0 / share).sum::<f64>() <= 0.25 {
            self.tests.extend(Partition::ALL.map(Test::G));
            self.tests.extend([Test::Grain, Test::EachToken].into_iter().filter(|_| shares.len() > 64));
            self.tests.extend(shares.iter().all(|share| draws * share >= 20.0).then_some(Test::LastToken));
            self.tests.extend((self.tail > 0).then_some(Test::FarTail));
        }
        self
    }

    /// One draw a row, as a server asks for, from `calls` batches of `rows` with these seeds.
    pub(super) fn singly(&mut self, (calls, rows): (u64, u64), seed: impl Fn(u64) -> u64) -> &mut Self {
        self.calls = (0..calls).map(|call| (0..rows).map(|row| seed(rows * call + row)).collect()).collect();
        self.draws_per_row = 1;
        self.tests.push(Test::G(Partition::Id));
        self
    }
}
