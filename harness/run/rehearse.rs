//! An engine's worker takes seconds to start, and each route has calls that need a new one. So all of those are made
//! first, and the worker is then restarted once: their answers come from another process than any that they are
//! compared with.

use anyhow::Result;
use evidence::{Options, Variation};

use super::examine::due_functions;
use crate::call::{Call, NotRun};
use crate::cases::Case;
use crate::functions;
use crate::sampler::Sampler;
use crate::sampler::worker::Worker;

/// A call that goes wrong ends it. That one and the rest are made when their cases come, each after a restart.
pub fn calls_for_new_workers(worker: &mut Worker, cases: &[Case], seed: u64) -> Result<()> {
    let mut cases =
        cases.iter().filter(|case| case.recipe.variations.contains(&Variation::InNewWorker)).peekable();
    if worker.profile().routes.is_empty() || cases.peek().is_none() {
        return Ok(());
    }
    let rehearsed = cases.try_for_each(|case| rehearse(worker, case, seed));
    worker.restart();
    rehearsed.or_else(|error| error.downcast::<NotRun>().map(drop))
}

fn rehearse(worker: &mut Worker, case: &Case, seed: u64) -> Result<()> {
    let (batch, recipe) = (case.batch(seed)?, &case.recipe);
    let abilities = worker.profile().abilities_on(recipe.options.route.as_deref());
    let options = &Options { receipts: false, checkers: false, ..recipe.options.clone() };
    for function in due_functions(worker, recipe, &batch) {
        let draws = functions::of(function).count(recipe, batch.vocab);
        let batch = &batch.fitted(abilities, function);
        worker.rehearse(Call { function, batch, draws, options })?;
    }
    Ok(())
}
