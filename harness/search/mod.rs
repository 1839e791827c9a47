//! Looks for inputs that reach a survey's goals, and then for ones that break the code there. docs/lines.md has the method.
//!
//! It is seeded, and its budgets are counted in work, so a run repeats on any machine.

mod axis;
mod budget;
mod climb;
mod constants;
mod distance;
mod draws;
mod extras;
mod focus;
mod guided;
mod input;
mod ordinary;
mod reach;
mod requests;
mod rows;
mod stress;
mod summary;
mod suspects;
#[cfg(test)]
mod tests;
mod trials;
mod twists;
mod unguided;
mod vary;
mod verifications;
mod way;

use anyhow::Result;
pub use budget::Budget;
pub use draws::MOST_TESTS;
pub use trials::{Found, Search};
pub use way::Way;

use crate::call::Trace;
use crate::cases::Case;
use crate::draws::Experiment;
use crate::pair::Pair;

/// The family of the cases that the search adds.
pub const FAMILY: &str = "search";

/// The draws of a judged case.
pub struct Drawn {
    /// The same number for each row, row after row.
    pub ids: Pair<Vec<i64>>,
    /// The rows on which either sampler failed a check.
    pub failed: Vec<usize>,
}

/// Where the search's inputs run.
pub trait Lab {
    /// On the instrumented build, where nothing is judged. Also says whether a call gave no output.
    fn trace(&mut self, case: &Case) -> Result<(Trace, bool)>;

    /// The same for the first call of a case of speculative verification, which has been judged. Also gives the case's
    /// name. None past the last of them.
    fn trace_verification(&mut self, _index: usize) -> Result<Option<(String, Trace)>> {
        Ok(None)
    }

    /// On both samplers, as any case is. `summary` describes the input.
    fn judge(&mut self, case: Case, summary: String) -> Result<Option<Drawn>>;

    fn judge_draws(&mut self, experiment: Experiment, summary: String) -> Result<()>;

    /// Whether a gate has failed, so that no further finding could change its verdict.
    fn is_decided(&self) -> bool;
}
