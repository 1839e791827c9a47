//! How much the search may do. A unit of work is about what one logit costs a call.

use super::way::Way;
use crate::suite::{Pace, Suite};

/// A batch of 256 rows of the largest vocabulary in use.
pub const MOST_LOGITS: usize = 256 * 262_400;
/// An input may grow to this many logits where its guard does not care.
pub const SMALL: usize = 1 << 17;
/// After its first visits, only a case of up to this many logits is also called in other ways.
pub const TINY: usize = 1 << 15;
/// Inputs up to this much work count as alike in cost. A random change may raise one to it, or else double it.
pub const CHEAP: u64 = 1 << 20;
/// What a sampler that compiles for each vocabulary size pays for a new one.
pub const NEW_SIZE: u64 = 1 << 24;

#[derive(Clone, Copy)]
pub struct Budget {
    /// For reaching the goals that block.
    pub due: u64,
    /// For the other goals.
    pub wished: u64,
    /// For tracing the catalogue, where inputs of the search's own have left a goal open.
    pub catalogue: u64,
    /// For the judged cases that try to break what was reached.
    pub stress: u64,
    /// For the judged cases around the patch's constants.
    pub constants: u64,
    /// For each test of draws.
    pub experiment: u64,
    /// The trials for one goal that blocks.
    pub patience: usize,
    /// The judged cases for one goal that took a search to reach.
    pub visits: usize,
}

impl Budget {
    pub fn of(suite: Suite) -> Self {
        let scaled = |standard: u64| suite.pick(standard / 3, standard, standard * 4);
        Self {
            due: suite.pick(1 << 28, 3 << 27, 1 << 31),
            wished: scaled(1 << 26),
            catalogue: scaled(1 << 26),
            stress: scaled(1 << 27),
            constants: scaled(1 << 25),
            experiment: scaled(1 << 25),
            patience: suite.pick(200, 300, 1200),
            visits: suite.pick(64, 160, 640),
        }
    }

    /// For a second search, after one that took `work`. The two share the budget, but the second keeps a quarter.
    pub fn after(self, work: u64) -> Self {
        let left = |part: u64| part.saturating_sub(work * part / (self.wished + self.stress)).max(part / 4);
        Self { wished: left(self.wished), stress: left(self.stress), ..self }
    }
}

impl Way {
    /// The work of one case. An engine's call also pays for its Python, and a row for a block of threads.
    pub(super) fn cost(&self, rows: usize, vocab: usize, draws: usize) -> u64 {
        let is_engine = !self.routes.is_empty() || self.pace == Pace::Specialised;
        let (call, row) = if is_engine { (1 << 17, 8192) } else { (1 << 15, 1024) };
        let draw = match self.pace {
            _ if !self.abilities.sample => 0,
            Pace::Fast if self.most_draws().is_none() => 16 + vocab / 16,
            _ => row / 4 + vocab,
        };
        let slowness = if self.pace == Pace::Interpreted { 64 } else { 1 };
        (call + slowness * rows * (row + vocab + draws * draw)) as u64
    }
}
