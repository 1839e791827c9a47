//! The PTX executor, in the harness's terms.

pub mod cost;
pub mod findings;
mod serve;

use evidence::ThreadOrder;
use samplegate_ptx::Schedule;
use serde::Deserialize;
pub use serve::serve;

/// What a sampler was asked to do in one call.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Size {
    pub rows: u64,
    pub vocab: u64,
    pub draws: u64,
}

impl Size {
    /// The warp instructions that one block may run before it counts as hung: enough for one thread to search a whole
    /// batch many times, and to scan a row for each draw. Unlike a time limit, it is the same on every machine.
    pub fn budget(self) -> u64 {
        let for_each_row = 1024 * self.vocab + self.draws * (4096 + 32 * self.vocab);
        (1 << 25) + self.rows * for_each_row
    }
}

pub fn schedule(order: ThreadOrder) -> Schedule {
    match order {
        ThreadOrder::Forward => Schedule::Even,
        ThreadOrder::Reversed => Schedule::Reversed,
        ThreadOrder::Shuffled(seed) => Schedule::Seeded(seed.into()),
    }
}
