//! Tests of the draws behind a narrow guard.

use anyhow::Result;

use super::axis::Axis::*;
use super::input::Input;
use super::rows::FOR_DRAWS;
use super::stress::Focus;
use super::trials::Search;
use crate::draws::Experiment;

const EXPERIMENTS_OF_SHAPE: usize = 2;
/// What the search's share of α is divided by, for each sampler.
pub const MOST_TESTS: usize = FOR_DRAWS.len() * EXPERIMENTS_OF_SHAPE * Experiment::MOST_AIMED_TESTS;
const MOST_DRAWS: usize = 1 << 18;
const FEWEST_DRAWS: usize = 128;
/// A sampler that makes noise for each token of each draw holds this many numbers in a call.
const CALL_CELLS: usize = 1 << 24;

impl Search<'_> {
    pub(super) fn test_draws(&mut self, foci: &mut [Focus], alpha: f64) -> Result<()> {
        let mut tested: Vec<usize> = Vec::new();
        for shape in FOR_DRAWS {
            let round = tested.len();
            for focus in foci.iter_mut().filter(|focus| focus.is_narrow) {
                let is_covered = tested[round..]
                    .iter()
                    .any(|&trial| focus.ruler.measure(&self.trials[trial].readings).value == 0.0);
                if is_covered || tested.len() - round == EXPERIMENTS_OF_SHAPE || self.lab.is_decided() {
                    continue;
                }
                tested.extend(self.test_draws_of(focus, shape, alpha)?);
            }
        }
        Ok(())
    }

    /// Returns the trial whose row and layout the draws had.
    fn test_draws_of(&mut self, focus: &mut Focus, shape: usize, alpha: f64) -> Result<Option<usize>> {
        let witness = self.input(focus.witness).uniform();
        let way = &self.ways[witness.way];
        if !way.abilities.sample
            || [Seed, Slot, Undefined].iter().any(|axis| witness.values.contains_key(axis))
        {
            return Ok(None);
        }
        let work = self.budget.experiment.max(witness.cost(way));
        self.allow(work);
        // As many draws in a call as the guard allows. An engine makes many by adding rows to the batch.
        let mut layouts = vec![witness.clone()];
        if !witness.values.contains_key(&Draws)
            && (way.most_draws().is_none() || !witness.values.contains_key(&Rows))
        {
            let each = (witness.with(Draws, 2.0).cost(way) - witness.with(Draws, 1.0).cost(way)).max(1);
            let draws =
                (CALL_CELLS / witness.logits()).min((work / 8 / each) as usize).max(witness.draws(way));
            layouts.insert(0, witness.with(Draws, draws as f64));
        } else if !witness.values.contains_key(&Rows) {
            layouts.insert(0, witness.with(Rows, (CALL_CELLS / 64 / witness.vocab()).clamp(3, 64) as f64));
        }
        let shapes = [Some(shape), (shape == FOR_DRAWS[0]).then_some(witness.shape)];
        for input in shapes
            .into_iter()
            .flatten()
            .flat_map(|shape| layouts.iter().map(move |one| Input { shape, ..one.clone() }))
        {
            let Some(trial) = self.attempt(input.clone())? else { continue };
            let per_call = input.rows() * input.draws(way);
            let calls = (MOST_DRAWS.div_ceil(per_call)).min((work / input.cost(way)) as usize);
            if focus.ruler.measure(&self.trials[trial].readings).value > 0.0
                || calls * per_call < FEWEST_DRAWS
            {
                continue;
            }
            let seeds = (0..calls).map(|_| (0..input.rows()).map(|_| self.dice.seed()).collect()).collect();
            let recipe = input.case(String::new(), way).recipe;
            if let Some(mut experiment) =
                Experiment::aimed(&input.batch(way, self.seed), &recipe, seeds, way.rules, alpha)
            {
                self.spent += calls as u64 * input.cost(way);
                experiment.name = self.next_name(way, "draws-");
                self.lab.judge_draws(experiment, input.summary(way))?;
                return Ok(Some(trial));
            }
        }
        Ok(None)
    }
}
