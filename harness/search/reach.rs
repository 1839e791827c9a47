//! Reaches goals: by ordinary calls, then by a search for each that is left, and last by the catalogue.

use std::collections::BTreeSet;

use anyhow::Result;

use super::axis::Axis::Rows;
use super::budget::CHEAP;
use super::distance::{Ruler, UNCALLED};
use super::input::{Input, Variety};
use super::trials::Search;
use crate::cases::Case;
use crate::lines::{Goal, Purpose, Standing, Standings};

/// The trials for a goal that does not block, and for an edge, as parts of the patience for one that does.
const WISH_SHARE: usize = 4;
const EDGE_SHARE: usize = 16;
/// How many routes are tried one by one, for a goal that blocks.
const RIVAL_WAYS: usize = 3;

impl Search<'_> {
    fn goals(&self, are_due: bool) -> Vec<Goal> {
        self.survey.goals.iter().filter(|(_, due)| **due == are_due).map(|(&goal, _)| goal).collect()
    }

    /// Measuring a goal against every trial is slow, and most goals of a whole release are switched off.
    pub(super) fn reached<'g>(&self, goals: impl Iterator<Item = &'g Goal>) -> Vec<Goal> {
        let standings = Standings::new(self.survey, &self.seen);
        let has_run = |&goal: &Goal| match goal {
            Goal::Outcome(id, _) | Goal::Edge(id, ..) => {
                self.seen.fired(self.survey.outline.conditions[id].root.probe).is_some()
            }
            Goal::Statement(_) => matches!(standings.of(goal), Standing::Ran(_)),
        };
        goals.copied().filter(has_run).collect()
    }

    /// Adds no case of its own where those of the catalogue reach all that is due.
    pub(super) fn reach_what_is_due(&mut self, catalogue: &[&Case]) -> Result<()> {
        let due = self.goals(true);
        self.allow(self.budget.catalogue);
        self.trace_catalogue(catalogue, &due)?;
        if self.trials.is_empty() || due.iter().any(|&goal| self.obstacle(goal).is_some()) {
            self.pursue_due()?;
        }
        Ok(())
    }

    fn pursue_due(&mut self) -> Result<()> {
        self.allow(self.budget.due);
        self.call_ordinarily()?;
        self.trace_verifications()?;
        let survey = self.survey;
        let is_own = |goal: &Goal| {
            let file = survey.outline.statements[survey.statement_of(*goal)].file;
            survey.scope.is_sampling_code(&survey.outline.files[file].path)
        };
        let (own, shared): (Vec<_>, Vec<_>) = self.goals(true).into_iter().partition(is_own);
        // A goal that is out of reach must not take the budget from the easy ones behind it.
        let (patience, work) = (self.budget.patience, self.budget.due);
        self.pursue_all(&own, patience / WISH_SHARE, work / EDGE_SHARE as u64)?;
        self.pursue_all(&shared, patience / WISH_SHARE, work / EDGE_SHARE as u64)?;
        self.pursue_all(&[own, shared].concat(), patience, work)
    }

    pub(super) fn reach_all(&mut self, catalogue: &[&Case]) -> Result<()> {
        self.pursue_due()?;
        let (due, patience) = (self.goals(true), self.budget.patience);
        let (edges, wished): (Vec<_>, Vec<_>) =
            self.goals(false).into_iter().partition(|goal| matches!(goal, Goal::Edge(..)));
        self.allow(self.budget.wished);
        self.pursue_all(&wished, patience / WISH_SHARE, self.budget.wished)?;
        // The edges of a guard that took a large input are as dear.
        self.allow(
            self.budget.wished / 2 + 4 * self.trials.iter().map(|trial| trial.cost).max().unwrap_or(0),
        );
        for patience in [patience / EDGE_SHARE, patience / WISH_SHARE] {
            self.pursue_all(&edges, patience, self.budget.due)?;
        }
        // Some goals were reached in passing, by an input that was made for another.
        self.allow(self.budget.wished / 2);
        for goal in self.reached(due.iter().chain(&wished)) {
            let mut ruler = Ruler::new(self.survey, goal);
            if let Some((trial, _)) = self.closest(&mut ruler).filter(|&(_, distance)| distance == 0.0) {
                self.shrink(trial, &mut ruler)?;
            }
        }
        self.allow(self.budget.catalogue);
        self.trace_catalogue(catalogue, if self.survey.purpose == Purpose::Audit { &wished } else { &due })
    }

    /// What keeps a goal from being reached. None if it has been, or if no input could help.
    fn obstacle(&self, goal: Goal) -> Option<String> {
        match (Standings::new(self.survey, &self.seen).of(goal), goal) {
            (Standing::Ran(_), Goal::Edge(_, probe, outcome)) => {
                // No axis moves a comparison that only a verifier makes.
                let is_made =
                    self.trials.iter().any(|trial| trial.input.is_some() && trial.readings.has(probe));
                self.seen.first(probe, outcome).filter(|_| is_made).map(|_| format!("{goal:?}"))
            }
            (Standing::Unreached(cause), Goal::Statement(_) | Goal::Outcome(..)) => Some(cause),
            _ => None,
        }
    }

    /// Each goal gets at most `patience` trials and `work`, out of what is allowed for all.
    fn pursue_all(&mut self, goals: &[Goal], patience: usize, work: u64) -> Result<()> {
        let (mut given_up, allowed) = (BTreeSet::new(), self.allowed);
        for &goal in goals {
            let function = self.survey.outline.statements[self.survey.statement_of(goal)].function;
            let obstacle = |search: &Self| search.obstacle(goal).map(|cause| (function, cause));
            self.allowed = (allowed.0.min(self.spent + work), self.trials.len() + patience);
            if self.is_spent() || self.lab.is_decided() && !self.survey.goals[&goal] {
                break;
            }
            if obstacle(self).is_some_and(|obstacle| !given_up.contains(&obstacle)) {
                self.pursue(goal)?;
                given_up.extend(obstacle(self));
            }
        }
        self.allowed = allowed;
        Ok(())
    }

    /// The trial of the search's own that came closest, of those that `counts` takes or that reached the goal.
    pub(super) fn closest_of(
        &self,
        ruler: &mut Ruler,
        counts: impl Fn(&Input) -> bool,
    ) -> Option<(usize, f64)> {
        let measured = self.trials.iter().enumerate().filter_map(|(at, trial)| {
            let (input, distance) = (trial.input.as_ref()?, ruler.measure(&trial.readings).value);
            (distance == 0.0 || counts(input)).then_some((at, distance))
        });
        measured.min_by(|(a, near), (b, far)| {
            near.total_cmp(far).then_with(|| self.plainness(*a).cmp(&self.plainness(*b)))
        })
    }

    pub(super) fn closest(&self, ruler: &mut Ruler) -> Option<(usize, f64)> {
        self.closest_of(ruler, |_| true)
    }

    /// Each route, and how close it has come.
    fn standing_of_ways(&self, ruler: &mut Ruler) -> Vec<(usize, f64)> {
        let own = |&way: &usize| Some((way, self.closest_of(ruler, |input| input.way == way)?.1));
        self.useful_ways.iter().filter_map(own).collect()
    }

    /// The first exact route that has passed as many guards as any. A later one may add rows that no axis steers.
    fn plainest_way(&self, ruler: &mut Ruler) -> Option<usize> {
        let (_, least) = self.closest(ruler)?;
        let mut ways = self.standing_of_ways(ruler).into_iter();
        ways.find(|&(way, own)| self.ways[way].is_exact() && own < least + 0.9).map(|(way, _)| way)
    }

    fn pursue(&mut self, goal: Goal) -> Result<()> {
        let (ruler, ways) = (&mut Ruler::new(self.survey, goal), self.ways);
        // The routes that show most go first: an engine's draws also change the size of its batches. Next is the
        // first that calls the goal's function, as later ones reshape the batch.
        let plainest = self.plainest_way(ruler);
        let first = self.standing_of_ways(ruler).into_iter().find(|&(_, distance)| distance < UNCALLED);
        let first = first.filter(|_| self.survey.goals[&goal]).map(|(way, _)| way);
        if self.descend(ruler, true, |way| Some(way) == plainest)?
            || self.descend(ruler, true, |way| ways[way].is_exact())?
            || self.descend(ruler, true, |way| Some(way) == first)?
            || self.descend(ruler, true, |_| true)?
            || matches!(goal, Goal::Edge(..))
        {
            return Ok(());
        }
        // A route that pads its rows may be the closest, and yet unable to come closer.
        let mut rivals = self.standing_of_ways(ruler);
        rivals.retain(|&(_, distance)| distance < UNCALLED);
        rivals.sort_by(|a, b| a.1.total_cmp(&b.1));
        for (own, _) in rivals.into_iter().take(RIVAL_WAYS) {
            if self.survey.goals[&goal] && self.descend(ruler, true, |way| way == own)? {
                return Ok(());
            }
        }
        self.descend(ruler, false, |_| true).map(drop)
    }

    /// Improves the closest trial on these routes while it gains. Returns whether the goal is reached.
    fn descend(
        &mut self,
        ruler: &mut Ruler,
        is_steered: bool,
        takes: impl Fn(usize) -> bool,
    ) -> Result<bool> {
        // Among rows of many shapes, the closest hides what an axis does to the others.
        let counts =
            |input: &Input| (!is_steered || input.variety != Variety::EveryShape) && takes(input.way);
        let mut last = None;
        while let Some((trial, distance)) = self.closest_of(ruler, counts) {
            if distance == 0.0 {
                return self.shrink(trial, ruler).map(|()| true);
            }
            if last.replace(trial) == Some(trial)
                || self.is_spent()
                || !self.improve(ruler.goal(), trial, ruler, is_steered)?
            {
                break;
            }
        }
        Ok(false)
    }

    /// Drops what the goal does not need, so that the input is small and leaves much to vary.
    fn shrink(&mut self, mut trial: usize, ruler: &mut Ruler) -> Result<()> {
        if trial < self.ordinary {
            return Ok(());
        }
        self.allowed.1 = usize::MAX;
        let plain_rows = |input: &Input| Input { shape: 0, ..input.uniform() };
        self.allowed.0 += if self.trials[trial].cost > CHEAP { 2 * self.trials[trial].cost } else { 0 };
        trial = self.halved(trial, ruler)?;
        let set = self.input(trial).clone();
        let axes = set
            .values
            .keys()
            .chain(set.ranges.keys())
            .rev()
            .copied()
            .map(Some)
            .chain([None])
            .collect::<Vec<_>>();
        for axis in axes {
            let (input, cost) = (self.input(trial), self.trials[trial].cost);
            let plainer = axis.map_or_else(|| plain_rows(input), |axis| input.without(axis));
            let is_worth_it =
                cost < self.budget.constants / 8 || plainer.cost(&self.ways[plainer.way]) < cost / 2;
            if is_worth_it
                && let Some(tried) = self.attempt(plainer)?
                && ruler.measure(&self.trials[tried].readings).value == 0.0
            {
                trial = tried;
            }
        }
        Ok(())
    }

    /// Of rows of many shapes, keeps the half that reaches the goal, down to one shape.
    fn halved(&mut self, mut trial: usize, ruler: &mut Ruler) -> Result<usize> {
        'halving: while self.input(trial).variety == Variety::EveryShape && self.input(trial).rows() > 1 {
            let (input, half) = (self.input(trial).clone(), self.input(trial).rows().div_ceil(2));
            for shape in [input.shape, input.shape + input.rows() - half] {
                let variety = if half == 1 { Variety::Copies } else { Variety::EveryShape };
                if let Some(tried) =
                    self.attempt(Input { shape, variety, ..input.with(Rows, half as f64) })?
                    && ruler.measure(&self.trials[tried].readings).value == 0.0
                {
                    trial = tried;
                    continue 'halving;
                }
            }
            break;
        }
        Ok(trial)
    }

    /// Some of its rows are of kinds that the search does not make. The small cases go first.
    fn trace_catalogue(&mut self, catalogue: &[&Case], goals: &[Goal]) -> Result<()> {
        let ways = self.ways;
        let way_of = |case: &Case| {
            let way = ways.iter().position(|way| way.name == case.recipe.options.route)?;
            // An optional case may reach a line on a route where the search's own inputs reach none.
            (self.useful_ways.contains(&way) || case.is_optional()).then_some(&ways[way])
        };
        let mut cases: Vec<_> = catalogue.iter().filter_map(|&case| Some((case, way_of(case)?))).collect();
        cases.sort_by_key(|(case, way)| {
            (way.cost(case.rows, case.vocab, 0).ilog2(), crate::digest::sha256(&case.name))
        });
        let mut open = self.left_open(goals);
        for (case, way) in cases {
            let (is_unreached, is_unrun) = open;
            // Until some call has had an optional input, the lines that take it may seem to be switched off.
            let is_wanted = is_unreached || is_unrun && case.is_optional() || self.trials.is_empty();
            let cost = way.cost(case.rows, case.vocab, case.recipe.draws);
            if is_wanted && self.affords(way, case.vocab, cost) {
                self.trace(case, None, Default::default(), cost)?;
                open = self.left_open(goals);
            }
        }
        Ok(())
    }

    /// Whether any of these goals is unreached, and whether any has not run for whatever reason.
    fn left_open(&self, goals: &[Goal]) -> (bool, bool) {
        let standings = Standings::new(self.survey, &self.seen);
        let any = |test: fn(Standing) -> bool| goals.iter().any(|&goal| test(standings.of(goal)));
        (any(|one| matches!(one, Standing::Unreached(_))), any(|one| !matches!(one, Standing::Ran(_))))
    }
}
