//! An experiment on a row that the search found.

use evidence::{Recipe, Rules};
use samplegate_reference::Distribution;

use super::fit::NUCLEUS_END;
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
    /// A row with several legal cuts gets only the test that allows for them, and None if they lie far apart.
    pub fn aimed(
        batch: &Batch,
        recipe: &Recipe,
        calls: Vec<Vec<u64>>,
        rules: Rules,
        alpha: f64,
    ) -> Option<Self> {
        let (row, params) = (batch.row(0), batch.params[0]);
        let truth = Truth::new(row, params, true, rules)?;
        let is_sharp = truth.is_sharp();
        let cut_slack =
            if is_sharp { 0.0 } else { truth.top_p_slack().filter(|&slack| slack < NUCLEUS_END / 2.0)? };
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
            cut_slack,
            tests: vec![Test::Support],
        };
        if !is_sharp {
            return Some(Self { tests: vec![Test::NucleusEnd], ..experiment });
        }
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

#[cfg(test)]
mod tests {
    use evidence::{Options, Status};
    use rand::Rng;
    use samplegate_reference::Params;

    use super::*;
    use crate::digest::seeded_rng;
    use crate::draws::{Tally, evaluate};

    /// Calls of `rows` copies of the row, with one draw each.
    fn experiment(row: &[f32], params: Params, (calls, rows): (usize, usize)) -> Experiment {
        let mut batch = Batch::new(row.len(), 0);
        batch.push(row, params, 0);
        let recipe = Recipe { options: Options::default(), variations: Vec::new(), draws: 1, logprobs: None };
        Experiment::aimed(&batch, &recipe, vec![vec![0; rows]; calls], Rules::default(), 1e-5).unwrap()
    }

    fn draws(experiment: &Experiment, params: Params, seed: u64) -> Vec<i64> {
        let law = Distribution::new(&experiment.row, &params, &Default::default()).unwrap();
        let mut total = 0.0;
        let sums = Vec::from_iter(law.probabilities().iter().map(|share| {
            total += share;
            total
        }));
        let mut rng = seeded_rng(seed, "aimed");
        let draw = |_| {
            let point = f64::from(rng.next_u32()) / 2_f64.powi(32) * total;
            i64::from(law.ids()[sums.partition_point(|&sum| sum <= point)])
        };
        (0..experiment.draws()).map(draw).collect()
    }

    fn rejects(experiment: &Experiment, test: Test, ids: &[i64]) -> bool {
        let mut tally = Tally::new(experiment);
        tally.add(ids);
        let at = experiment.tests.iter().position(|&one| one == test).unwrap();
        evaluate(experiment, &tally, experiment.alpha)[at].status == Status::Reject
    }

    #[test]
    fn a_short_or_long_nucleus_shows_where_no_single_cut_is_right() {
        let row = Vec::from_iter((0..50_000).map(|id| -1.1 * (id as f32 + 1.0).ln()));
        let params = |p: f64| Params { top_p: p as f32, ..Params::OFF };
        let band = Truth::new(&row, params(0.9), true, Rules::default()).unwrap().band;
        let experiment = experiment(&row, params(0.9), (100, 20));
        for seed in 0..20 {
            for (p, is_wrong) in [(0.9 - band, false), (0.9 + band, false), (0.86, true), (0.96, true)] {
                let ids = draws(&experiment, params(p), seed);
                assert_eq!(rejects(&experiment, Test::NucleusEnd, &ids), is_wrong, "{p}");
            }
        }
    }

    #[test]
    fn one_slot_that_follows_another_shows_in_ten_calls() {
        let row = Vec::from_iter((0..16).map(|id| -0.02 * id as f32));
        let experiment = experiment(&row, Params::OFF, (10, 200));
        for seed in 0..100 {
            let mut ids = draws(&experiment, Params::OFF, seed);
            assert!(!rejects(&experiment, Test::Slots, &ids));
            ids.chunks_mut(200).for_each(|call| call[188] = call[0]);
            assert!(rejects(&experiment, Test::Slots, &ids));
        }
    }
}
