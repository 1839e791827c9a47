//! Tests of the draws behind a guard: on a few fixed shapes, and on the rows whose draws looked wrong.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;

use super::axis::Axis::{self, *};
use super::focus::Focus;
use super::input::{Input, Pinned};
use super::rows::FOR_DRAWS;
use super::suspects::{self, Suspect};
use super::trials::{Search, Trial};
use crate::draws::{Experiment, Test};

const EXPERIMENTS_OF_SHAPE: usize = 2;
/// How many suspects are followed up.
const MOST_SUSPECTS: usize = 4;
/// What the search's share of α is divided by, for each sampler.
pub const MOST_TESTS: usize =
    (FOR_DRAWS.len() * EXPERIMENTS_OF_SHAPE + MOST_SUSPECTS + 1) * Experiment::MOST_AIMED_TESTS;
const MOST_DRAWS: usize = 1 << 18;
const FEWEST_DRAWS: usize = 128;
/// How many edges get more draws, and how many for each row.
const MOST_EDGES: usize = 4;
const EDGE_DRAWS: usize = 64;
/// What the worst suspect should get: enough to show that a twentieth of the mass has moved.
const WORST_DRAWS: usize = 2048;
/// Among sixteen tokens, two slots of hundreds are very unlikely to make this many draws alike.
const FEWEST_OF_SLOT: usize = 10;

impl Search<'_> {
    pub(super) fn test_draws(&mut self, foci: &mut [Focus], alpha: f64) -> Result<()> {
        // Where no guard is narrow, the battery has tested the same code with more draws.
        if foci.iter().any(|focus| focus.is_narrow) {
            self.draw_at_edges(foci)?;
            for (rank, suspect) in
                suspects::ranked(&self.suspects).into_iter().take(MOST_SUSPECTS).enumerate()
            {
                let (input, way) = (&suspect.input, &self.ways[suspect.input.way]);
                // On a long row half of an experiment's work buys few draws, so the worst suspect may take more.
                let ample = input.with(Draws, WORST_DRAWS.div_ceil(input.rows()) as f64).cost(way);
                let more = if rank == 0 { ample.min(self.budget.due / 2) } else { 0 };
                let work = (self.budget.experiment / 2).max(input.cost(way)).max(more);
                if !self.lab.is_decided() {
                    self.follow_up(suspect, work, foci, alpha)?;
                }
            }
        }
        let mut tested: Vec<usize> = Vec::new();
        for shape in FOR_DRAWS {
            tested.clear();
            for focus in foci.iter_mut().filter(|focus| focus.is_narrow) {
                let is_covered = tested.iter().any(|&trial| focus.is_reached_by(&self.trials[trial]));
                if is_covered || tested.len() == EXPERIMENTS_OF_SHAPE || self.lab.is_decided() {
                    continue;
                }
                let witness = self.input(focus.witness).uniform();
                let work = self.budget.experiment.max(witness.cost(&self.ways[witness.way]));
                self.allow(work);
                let shapes = [Some(shape), (shape == FOR_DRAWS[0]).then_some(witness.shape)];
                for input in shapes.into_iter().flatten().map(|shape| Input { shape, ..witness.clone() }) {
                    if let Some(trial) =
                        self.test_copies(&input, work, alpha, |one| focus.is_reached_by(one))?
                    {
                        tested.push(trial);
                        break;
                    }
                }
            }
        }
        self.test_dearest(foci, &tested, alpha)
    }

    /// A shortcut is most wrong at the edge of a guard on the row's values. A route with no mask shows that only in its
    /// draws, so these rows get enough to become suspects.
    fn draw_at_edges(&mut self, foci: &[Focus]) -> Result<()> {
        let is_bent = |input: &Input| input.values.keys().any(|axis| Axis::OF_ROW.contains(axis));
        let witnesses = foci.iter().filter(|focus| focus.is_edge).map(|focus| focus.witness);
        let mut edges =
            Vec::from_iter(BTreeSet::from_iter(witnesses).into_iter().map(|at| self.input(at).clone()));
        edges.retain(|input| is_bent(input) && !self.ways[input.way].is_exact());
        for input in edges.into_iter().take(MOST_EDGES) {
            let way = &self.ways[input.way];
            let draws = input.draws_within(self.budget.experiment / 2, way).min(EDGE_DRAWS);
            if draws > 2 * input.draws(way) && !self.lab.is_decided() {
                let more = input.with(Draws, draws as f64);
                self.spent += more.cost(way);
                self.judge_input(&more, |recipe| recipe.options.checkers = false)?;
            }
        }
        Ok(())
    }

    /// An experiment's work may buy too few calls behind a guard on size. The dearest that is left gets the fewest
    /// that can show a shared stream, on the shape that tests independence.
    fn test_dearest(&mut self, foci: &mut [Focus], tested: &[usize], alpha: f64) -> Result<()> {
        let [.., shape] = FOR_DRAWS;
        let left = foci.iter_mut().filter(|focus| focus.is_narrow).filter_map(|focus| {
            let input = Input { shape, ..self.input(focus.witness).uniform() };
            let way = &self.ways[input.way];
            let calls = FEWEST_OF_SLOT.max(FEWEST_DRAWS.div_ceil(input.rows())).div_ceil(input.draws(way));
            let work = calls as u64 * input.cost(way);
            let is_tested = tested.iter().any(|&trial| focus.is_reached_by(&self.trials[trial]));
            let is_dear = (self.budget.experiment..self.budget.due / 4).contains(&work);
            (is_dear && !is_tested).then_some((focus, input, work))
        });
        if let Some((focus, input, work)) = left.max_by_key(|&(.., work)| work)
            && !self.lab.is_decided()
        {
            self.allow(work);
            self.test_copies(&input, work, alpha, |one| focus.is_reached_by(one))?;
        }
        Ok(())
    }

    /// Tests a batch of copies of the row. Where that cannot be done, its own batch is judged with more draws.
    fn follow_up(&mut self, suspect: Suspect, work: u64, foci: &mut [Focus], alpha: f64) -> Result<()> {
        let Suspect { input, case, row, .. } = suspect;
        let way = &self.ways[input.way];
        self.allow(work + 2 * input.cost(way));
        let batch = input.batch(way, self.seed);
        let pinned = Pinned { logits: batch.row(row).to_vec(), params: batch.params[row], case, row };
        let mut copies = Input { way: input.way, pinned: Some(Arc::new(pinned)), ..Input::default() };
        copies.values.extend(input.values.iter().filter(|(axis, _)| Axis::SIZES.contains(axis)));
        if let Some(trial) = self.attempt(copies.clone())? {
            let mut inside: Vec<_> = (foci.iter_mut().filter(|focus| focus.is_narrow && !focus.is_edge))
                .filter_map(|focus| focus.is_reached_by(&self.trials[trial]).then_some(focus))
                .collect();
            if inside.iter().all(|focus| !self.input(focus.witness).values.contains_key(&Draws)) {
                copies = copies.without(Draws);
            }
            if !inside.is_empty() {
                let keeps = |one: &Trial| inside.iter_mut().all(|focus| focus.is_reached_by(one));
                if self.test_copies(&copies, work, alpha, keeps)?.is_some() {
                    return Ok(());
                }
            }
        }
        let more = input.with(Draws, input.draws_within(work / 4, way) as f64);
        if more.draws(way) > 2 * input.draws(way) {
            self.spent += more.cost(way);
            self.judge_input(&more, |recipe| recipe.options.checkers = false)?;
        }
        Ok(())
    }

    /// Tests the draws from a batch of copies of one row. Returns the trial whose row and layout they had.
    fn test_copies(
        &mut self,
        copies: &Input,
        work: u64,
        alpha: f64,
        mut keeps_guard: impl FnMut(&Trial) -> bool,
    ) -> Result<Option<usize>> {
        let way = &self.ways[copies.way];
        let has = |axis| copies.values.contains_key(&axis);
        // An experiment has plain float32 rows.
        if !way.abilities.sample || copies.is_extended() || [Seed, Slot, Undefined].into_iter().any(has) {
            return Ok(None);
        }
        // As many draws in a call as the guard allows. An engine makes many by adding rows to the batch.
        let mut layouts = Vec::new();
        if !has(Draws) && (way.most_draws().is_none() || !has(Rows) || copies.pinned.is_some()) {
            layouts
                .push(copies.with(Draws, copies.draws_within(work / 8, way).max(copies.draws(way)) as f64));
        }
        if !has(Rows) || copies.pinned.is_some() {
            layouts
                .push(copies.with(Rows, ((1 << 18) / copies.vocab()).clamp(3, 64).max(copies.rows()) as f64));
        }
        for input in layouts.into_iter().chain([copies.clone()]) {
            let Some(trial) = self.attempt(input.clone())? else { continue };
            let per_call = input.rows() * input.draws(way);
            let calls = (MOST_DRAWS.div_ceil(per_call)).min((work / input.cost(way)) as usize);
            if !keeps_guard(&self.trials[trial]) || calls * per_call < FEWEST_DRAWS {
                continue;
            }
            let seeds = (0..calls).map(|_| (0..input.rows()).map(|_| self.dice.seed()).collect()).collect();
            let recipe = input.case(String::new(), way).recipe;
            let aimed = Experiment::aimed(&input.batch(way, self.seed), &recipe, seeds, way.rules, alpha);
            // With very small probabilities only the support is tested, which says nothing of a suspect's weights.
            if let Some(mut experiment) =
                aimed.filter(|one| input.pinned.is_none() || one.tests != [Test::Support])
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
