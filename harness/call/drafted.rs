//! One call of a verifier of speculative drafts.

use evidence::Options;
use serde::{Deserialize, Serialize};

use super::{Batch, Output};

/// Stands for no draft, and for no token.
pub const PLACEHOLDER: i32 = -1;

#[derive(Clone, Copy)]
pub struct VerifyCall<'c> {
    /// One that the sampler's profile names.
    pub verifier: &'c str,
    /// For each request, its `steps + 1` rows of the target, and then its `steps` rows of the draft if the drafts are
    /// sampled. Each of them has the request's parameters and seed.
    pub logits: &'c Batch,
    pub drafts: &'c Drafts,
    pub options: &'c Options,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Drafts {
    pub steps: usize,
    pub is_sampled: bool,
    /// `steps` for each request. An engine that draws its own drafts replaces all but the placeholders.
    pub ids: Vec<i32>,
    /// For each request, how many tokens its earlier rounds gave.
    pub positions: Vec<u64>,
}

impl Drafts {
    pub fn requests(&self) -> usize {
        self.positions.len()
    }

    /// How many rows of logits each request has.
    pub fn rows(&self) -> usize {
        self.steps + 1 + if self.is_sampled { self.steps } else { 0 }
    }

    /// For each request, the answer has the `steps` drafts that were verified, and then the `steps + 1` of the outcome.
    pub fn answer_length(&self) -> usize {
        2 * self.steps + 1
    }

    pub fn blank(&self) -> Output {
        Output::Ids(vec![0; self.requests() * self.answer_length()])
    }
}
