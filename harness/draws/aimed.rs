//! An experiment on a row that the search found.

use evidence::{Recipe, Rules};
use samplegate_reference::Distribution;

use super::independence::STRETCH;
use super::{Experiment, Test};
use crate::call::Batch;
use crate::checks::Truth;

/// Of the test of repeats.
const LONGEST_LAG: usize = 4096;

impl Experiment {
    /// The support, all that `add_sharp_tests` may add to a row with no far tail, and three of independence.
    pub const MOST_AIMED_TESTS: usize = 10;

    /// Draws from the batch's first row, laid out as the batch is. It claims no margin, and so is never unsettled.
    /// None unless the row has exactly one legal cut.
    pub fn aimed(
        batch: &Batch,
        recipe: &Recipe,
        calls: Vec<Vec<u64>>,
        rules: Rules,
        alpha: f64,
    ) -> Option<Self> {
        let (row, params) = (batch.row(0), batch.params[0]);
        Truth::new(row, params, true, rules).filter(Truth::is_sharp)?;
        let mut experiment = Self {
            name: String::new(),
            purpose: "The draw behind a narrow guard has other weights.",
            route: recipe.options.route.clone(),
            padding: batch.padding,
            multiprocessors: recipe.options.multiprocessors,
            row: row.to_vec(),
            params,
            exact: Distribution::new(row, &params, &rules.semantics).ok()?,
            calls,
            draws_per_row: recipe.draws,
            margin: None,
            alpha,
            tail: 0,
            far: None,
            tests: vec![Test::Support],
        };
        experiment.add_sharp_tests();
        // These tell tokens apart by the low bits of their ids.
        if experiment.exact.ids().len() > 1 && experiment.exact.ids().iter().all(|&id| id < 16) {
            experiment.tests.push(Test::Neighbours);
            experiment.tests.push(if recipe.draws > STRETCH { Test::Overlap } else { Test::Slots });
            experiment.tests.extend((experiment.draws() > 2 * LONGEST_LAG).then_some(Test::Repeats));
        }
        Some(experiment)
    }
}
