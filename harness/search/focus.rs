//! The reached goals that are worth stressing, and what their guards demand of an input.

use std::collections::BTreeMap;

use anyhow::Result;

use super::axis::Axis;
use super::budget::CHEAP;
use super::distance::Ruler;
use super::guided::{is_same, nearest_with};
use super::input::{Input, Variety};
use super::trials::{Search, Trial};
use super::vary::Latitude;
use crate::lines::{Goal, Guard, Id, Operator, Purpose, Shape};

/// The budget's visits are divided by these for a goal that ordinary calls often reach, and for an edge.
const ORDINARY_SHARE: usize = 6;
const EDGE_SHARE: usize = 10;

pub(super) struct Focus<'f> {
    pub ruler: Ruler<'f>,
    /// The plainest trial that reached it.
    pub witness: usize,
    /// Few ordinary calls reached it, or none.
    pub is_narrow: bool,
    pub is_edge: bool,
    /// The range that its guards allow on each axis that they compare.
    pub bounds: BTreeMap<Axis, (f64, f64)>,
    /// How many judged cases it should get, and how many it has had.
    pub due: usize,
    pub visits: usize,
    pub latitude: Latitude,
}

impl Focus<'_> {
    pub fn is_reached_by(&mut self, trial: &Trial) -> bool {
        self.ruler.measure(&trial.readings).value == 0.0
    }
}

impl<'s> Search<'s> {
    /// Those with the most visits due come first.
    pub(super) fn foci(&mut self) -> Result<Vec<Focus<'s>>> {
        let (survey, mut foci) = (self.survey, Vec::new());
        for goal in self.reached(survey.goals.keys()) {
            let mut ruler = Ruler::new(survey, goal);
            let Some((witness, _)) = self.closest(&mut ruler).filter(|&(_, distance)| distance == 0.0) else {
                continue;
            };
            // What runs once, on import, shows in the first call alone.
            let is_called = survey.outline.statements[survey.statement_of(goal)].function.is_some();
            if !is_called && !matches!(goal, Goal::Outcome(..)) {
                continue;
            }
            let is_edge = matches!(goal, Goal::Edge(..));
            let hits = self.trials[..self.ordinary]
                .iter()
                .filter(|trial| ruler.measure(&trial.readings).value == 0.0)
                .count();
            let due = match goal {
                _ if hits > 0 && survey.purpose == Purpose::Audit => continue,
                _ if is_edge => self.budget.visits / EDGE_SHARE,
                _ if hits == 0 || is_called && self.needs_copies(witness, &mut ruler)? => self.budget.visits,
                Goal::Outcome(..) if 4 * hits <= self.ordinary => self.budget.visits / 2,
                _ => self.budget.visits / ORDINARY_SHARE,
            };
            let (is_narrow, bounds) = (due >= self.budget.visits / 2, self.bounds(goal, witness));
            let latitude = Latitude::default();
            foci.push(Focus { ruler, witness, is_narrow, is_edge, bounds, due, visits: 0, latitude });
        }
        foci.sort_by_key(|focus| std::cmp::Reverse(focus.due));
        Ok(foci)
    }

    /// An ordinary call holds copies of one row. A goal that is lost once they differ is narrow all the same.
    fn needs_copies(&mut self, witness: usize, ruler: &mut Ruler) -> Result<bool> {
        if witness >= self.ordinary {
            return Ok(false);
        }
        let unlike = self.attempt(Input { variety: Variety::OneShape, ..self.input(witness).clone() })?;
        Ok(unlike.is_some_and(|trial| ruler.measure(&self.trials[trial].readings).value > 0.0))
    }

    /// The conditions on the way to a statement, its callers' and those that their terms are made of.
    fn conditions_before(&self, statement: Id, depth: usize, found: &mut Vec<Id>) {
        for guard in &self.survey.outline.statements[statement].guards {
            match *guard {
                Guard::Outcome(id, _) => found.push(id),
                Guard::Entered(function) if depth > 0 => self
                    .survey
                    .callers(function)
                    .into_iter()
                    .for_each(|caller| self.conditions_before(caller, depth - 1, found)),
                _ => {}
            }
        }
    }

    fn bounds(&self, goal: Goal, witness: usize) -> BTreeMap<Axis, (f64, f64)> {
        let (survey, trial, input) = (self.survey, &self.trials[witness], self.input(witness));
        let mut conditions = Vec::from_iter(if let Goal::Outcome(id, _) | Goal::Edge(id, ..) = goal {
            Some(id)
        } else {
            None
        });
        self.conditions_before(survey.statement_of(goal), 1, &mut conditions);
        let leaves = |id: Id| survey.outline.conditions[id].root.leaves();
        let hints: Vec<_> = conditions
            .iter()
            .flat_map(|&id| leaves(id).into_iter().flat_map(move |leaf| survey.hints(id, leaf)))
            .collect();
        let mut bounds = BTreeMap::new();
        for leaf in conditions.into_iter().chain(hints).flat_map(leaves) {
            let outcomes = [true, false]
                .map(|outcome| trial.readings.of(leaf.probe, outcome).map(|operands| (outcome, operands)));
            let (
                Shape::Comparison(operator),
                [Some((outcome, [left, right])), None] | [None, Some((outcome, [left, right]))],
            ) = (&leaf.shape, outcomes)
            else {
                continue;
            };
            let is_edge = matches!(goal, Goal::Edge(_, probe, _) if probe == leaf.probe);
            let relation = operator.given(outcome);
            for (own, other, relation) in [(left, right, relation), (right, left, relation.mirrored())] {
                for (&axis, &value) in input.values.iter().filter(|&(_, &value)| is_same(own, value)) {
                    let (low, high): &mut (f64, f64) = bounds.entry(axis).or_insert(axis.limits());
                    let limit = if is_edge { value } else { nearest_with(axis, relation, other) };
                    if is_edge || matches!(relation, Operator::AtLeast | Operator::Greater | Operator::Equal)
                    {
                        *low = low.max(limit.min(value));
                    }
                    if is_edge || matches!(relation, Operator::AtMost | Operator::Less | Operator::Equal) {
                        *high = high.min(limit.max(value));
                    }
                }
            }
        }
        bounds
    }

    /// Moves a focus to a route that shows all that it keeps, if one reaches it, and judges that input as it is.
    pub(super) fn judge_exactly(&mut self, focus: &mut Focus) -> Result<()> {
        let (ways, witness) = (self.ways, self.input(focus.witness).clone());
        let others = self
            .useful_ways
            .iter()
            .copied()
            .filter(|&way| ways[way].is_exact() && !ways[witness.way].is_exact());
        for way in
            others.filter(|&way| witness.values.keys().all(|&axis| ways[way].takes(axis))).collect::<Vec<_>>()
        {
            if let Some(trial) = self.attempt(Input { way, ..witness.clone() })?
                && focus.is_reached_by(&self.trials[trial])
            {
                focus.witness = trial;
                break;
            }
        }
        let Trial { case, cost, .. } = &self.trials[focus.witness];
        if case.is_none() && *cost <= CHEAP && !self.is_spent() && !self.lab.is_decided() {
            self.spent += cost;
            self.judge(focus.witness)?;
        }
        Ok(())
    }
}
