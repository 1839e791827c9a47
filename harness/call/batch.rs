use std::collections::BTreeMap;

use evidence::{Conventions, Dtype};
use samplegate_reference::{Params, Semantics};

use super::RowState;
use crate::digest::Hasher;

/// Fills the space between rows. It is large and finite, so a sampler that reads it gives itself away.
pub const PADDING: f32 = 3.0e30;

/// The inputs of one call.
#[derive(Clone, Debug, PartialEq)]
pub struct Batch {
    pub vocab: usize,
    /// Elements of [`PADDING`] after each row of `logits`.
    pub padding: usize,
    /// Elements from one row to the next in the sampler's memory: at least `vocab + padding`. What lies beyond
    /// the padding is never touched by the harness, so a huge stride needs address space and no memory.
    pub stride: usize,
    /// `rows × (vocab + padding)` elements.
    pub logits: Vec<f32>,
    /// One for each row, with `top_k` in `1..=vocab`.
    pub params: Vec<Params>,
    /// One for each row.
    pub seeds: Vec<u64>,
    /// Every logit is a value of this type: see [`Self::set_dtype`].
    pub dtype: Dtype,
    /// Of the rows that have any.
    pub states: BTreeMap<usize, RowState>,
}

impl Batch {
    pub fn new(vocab: usize, padding: usize) -> Self {
        Self {
            vocab,
            padding,
            stride: vocab + padding,
            logits: Vec::new(),
            params: Vec::new(),
            seeds: Vec::new(),
            dtype: Dtype::Float32,
            states: BTreeMap::new(),
        }
    }

    /// A batch of one row, with no padding.
    pub fn single(row: &[f32], params: Params, seed: u64) -> Self {
        let mut batch = Self::new(row.len(), 0);
        batch.push(row, params, seed);
        batch
    }

    pub fn push(&mut self, row: &[f32], params: Params, seed: u64) {
        assert_eq!(row.len(), self.vocab, "the rows of a batch have one length");
        self.logits.extend_from_slice(row);
        self.logits.resize(self.logits.len() + self.padding, PADDING);
        self.params.push(params.with_top_k(params.top_k.min(self.vocab as u32)));
        self.seeds.push(seed);
    }

    pub fn rows(&self) -> usize {
        self.params.len()
    }

    /// The length of a row of `logits`, padding included.
    pub fn width(&self) -> usize {
        self.vocab + self.padding
    }

    pub fn row(&self, row: usize) -> &[f32] {
        &self.logits[row * self.width()..][..self.vocab]
    }

    /// Whether the row has a right answer: no NaN, no +inf, and some finite logit.
    pub fn is_defined(&self, row: usize) -> bool {
        let (greedy, semantics) = (self.params[row].with_top_k(1).with_top_p(1.0), Semantics::default());
        samplegate_reference::cut(&self.edited_row(row, Conventions::default()), &greedy, &semantics).is_ok()
    }

    /// A batch of the same layout that holds these rows, in this order.
    pub fn select(&self, rows: impl IntoIterator<Item = usize>) -> Self {
        let mut batch =
            Self { stride: self.stride, dtype: self.dtype, ..Self::new(self.vocab, self.padding) };
        for row in rows {
            batch.states.extend(self.states.get(&row).map(|state| (batch.params.len(), state.clone())));
            batch.push(self.row(row), self.params[row], self.seeds[row]);
        }
        batch
    }

    /// Applies the temperature, for a sampler that does not take one.
    pub fn apply_temperature(&mut self) {
        let width = self.width();
        for (row, params) in self.logits.chunks_mut(width).zip(&mut self.params) {
            if params.temperature == 0.0 {
                params.top_k = 1;
            } else if params.temperature != 1.0 {
                row[..self.vocab].iter_mut().for_each(|logit| *logit /= params.temperature);
            }
            params.temperature = 1.0;
        }
    }

    pub fn sha256(&self) -> String {
        let mut hasher = Hasher::default();
        for size in [self.rows(), self.vocab, self.padding, self.stride] {
            hasher.update((size as u64).to_le_bytes());
        }
        for (params, seed) in self.params.iter().zip(&self.seeds) {
            let fields =
                [params.temperature.to_bits(), params.top_k, params.top_p.to_bits(), params.min_p.to_bits()];
            hasher.update(bytemuck::bytes_of(&fields)).update(seed.to_le_bytes());
        }
        if self.dtype != Dtype::Float32 || !self.states.is_empty() {
            hasher.update(serde_json::json!([self.dtype, self.states]).to_string());
        }
        hasher.update(bytemuck::cast_slice::<f32, u8>(&self.logits)).hex()
    }
}
