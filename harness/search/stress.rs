//! One visit proves little. This keeps a guard true, varies the rest, and has each such input judged.

use std::collections::BTreeMap;

use anyhow::Result;
use evidence::{ThreadOrder, Variation};

use super::axis::Axis::{self, *};
use super::budget::{CHEAP, MOST_LOGITS, SMALL, TINY};
use super::distance::Ruler;
use super::input::{Input, MIXES, Variety};
use super::mutate::{is_same, nearest_with};
use super::rows;
use super::trials::{Search, Trial};
use crate::cases::specialised::SHARED_SIZES;
use crate::lines::{Goal, Guard, Id, Operator, Purpose, Shape};

/// The visits for a goal that an ordinary call reaches now and then, and for an edge, as parts of the budget's.
const ORDINARY_SHARE: usize = 6;
const EDGE_SHARE: usize = 10;
/// However large its input, the goal that took a search gets this many calls, traced or judged.
const FEWEST_TRIALS: u64 = 8;
/// What a variation keeps of the input that reached the goal. Each is tried when the one before lost the guard.
#[derive(Clone, Copy)]
struct Keep {
    sizes: bool,
    filters: Filters,
    shape: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Filters {
    Free,
    /// The same ones are on, with other values.
    SameSet,
    Same,
}

const LADDER: [Keep; 7] = [
    Keep { sizes: false, filters: Filters::Free, shape: false },
    Keep { sizes: true, filters: Filters::Free, shape: false },
    Keep { sizes: true, filters: Filters::SameSet, shape: false },
    Keep { sizes: true, filters: Filters::Same, shape: false },
    Keep { sizes: true, filters: Filters::Free, shape: true },
    Keep { sizes: true, filters: Filters::SameSet, shape: true },
    Keep { sizes: true, filters: Filters::Same, shape: true },
];

pub(super) struct Focus<'f> {
    pub ruler: Ruler<'f>,
    pub witness: usize,
    /// Few ordinary calls reached it, or none.
    pub is_narrow: bool,
    /// The range that its guards allow on each axis that they compare.
    bounds: BTreeMap<Axis, (f64, f64)>,
    due: usize,
    visits: usize,
    turns: usize,
    rung: usize,
}

impl<'s> Search<'s> {
    pub(super) fn stress(&mut self, alpha: f64) -> Result<()> {
        let mut foci = self.foci();
        let dearest =
            foci.iter().filter(|focus| focus.is_narrow).map(|focus| self.trials[focus.witness].cost).max();
        let least = dearest.filter(|_| self.survey.purpose != Purpose::Audit).map_or(0, |cost| {
            (cost * FEWEST_TRIALS).max((3 * cost * FEWEST_TRIALS).min(self.budget.due / 2))
        });
        self.allow(self.budget.stress.max(least));
        for focus in &mut foci {
            self.judge_exactly(focus)?;
        }
        while !self.is_spent() && !self.lab.is_decided() {
            let open = (0..foci.len()).filter(|&at| foci[at].visits < foci[at].due);
            // A goal with more visits due is further behind, and the first visits go to those.
            let behind = |&at: &usize| {
                (foci[at].visits * self.budget.visits / foci[at].due, usize::MAX - foci[at].due)
            };
            let Some(next) = open.min_by_key(behind) else { break };
            match self.visit(&mut foci[next])? {
                Some(trial) => foci.iter_mut().for_each(|focus| {
                    focus.visits +=
                        usize::from(focus.ruler.measure(&self.trials[trial].readings).value == 0.0)
                }),
                None => foci[next].visits += foci[next].due.div_ceil(8),
            }
        }
        self.allow(self.budget.constants);
        self.try_constants()?;
        self.test_draws(&mut foci, alpha)
    }

    fn foci(&self) -> Vec<Focus<'s>> {
        let mut foci = Vec::new();
        for &goal in self.survey.goals.keys() {
            let mut ruler = Ruler::new(self.survey, goal);
            let Some((witness, _)) = self.closest(&mut ruler).filter(|&(_, distance)| distance == 0.0) else {
                continue;
            };
            // What runs once, on import, shows in the first call alone.
            let is_called = self.survey.outline.statements[self.survey.statement_of(goal)].function.is_some();
            let hits = self.trials[..self.ordinary]
                .iter()
                .filter(|trial| ruler.measure(&trial.readings).value == 0.0)
                .count();
            let due = match goal {
                _ if !is_called && !matches!(goal, Goal::Outcome(..)) => continue,
                _ if hits > 0 && (self.survey.purpose == Purpose::Audit || 2 * hits > self.ordinary) => {
                    continue;
                }
                Goal::Edge(..) => self.budget.visits / EDGE_SHARE,
                Goal::Outcome(..) if hits > 0 && 4 * hits <= self.ordinary => self.budget.visits / 2,
                _ if hits > 0 => self.budget.visits / ORDINARY_SHARE,
                _ => self.budget.visits,
            };
            let is_narrow = due >= self.budget.visits / 2;
            let bounds = self.bounds(goal, witness);
            foci.push(Focus { ruler, witness, is_narrow, bounds, due, visits: 0, turns: 0, rung: 0 });
        }
        foci.sort_by_key(|focus| std::cmp::Reverse(focus.due));
        foci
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
    fn judge_exactly(&mut self, focus: &mut Focus) -> Result<()> {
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
                && focus.ruler.measure(&self.trials[trial].readings).value == 0.0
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

    /// Judges one variation that reaches the goal, and returns its trial.
    fn visit(&mut self, focus: &mut Focus) -> Result<Option<usize>> {
        focus.turns += 1;
        let is_dear = self.input(focus.witness).logits() > SMALL;
        let start = match focus.turns {
            1 if is_dear => 1,
            turn if turn % 3 == 0 && !is_dear => 0,
            _ => focus.rung,
        };
        for (rung, keep) in LADDER.into_iter().enumerate().skip(start) {
            let input = self.varied(focus, keep);
            let Some(trial) = self.attempt(input)? else { continue };
            if focus.ruler.measure(&self.trials[trial].readings).value > 0.0
                || self.trials[trial].case.is_some()
            {
                continue;
            }
            let (input, turn) = (self.input(trial).clone(), focus.turns);
            let has_threads = self.ways[input.way].has_checkers;
            let name = self.judge_input(&input, |recipe| {
                recipe.options.checkers &= turn == 1 || input.logits() <= 8 * SMALL;
                let variation = match turn % 6 {
                    1 if has_threads => Some(Variation::Threads(ThreadOrder::Reversed)),
                    2 | 5 => Some(Variation::RowsReversed),
                    3 if has_threads => Some(Variation::Threads(ThreadOrder::Shuffled(turn as u32))),
                    4 => Some(Variation::AfterAnotherCall),
                    _ => None,
                };
                recipe.variations.extend(
                    variation.filter(|_| input.logits() <= if turn <= 6 { 32 * SMALL } else { TINY }),
                );
            })?;
            self.spent += self.trials[trial].cost;
            (self.trials[trial].case, focus.rung) = (Some(name), rung);
            return Ok(Some(trial));
        }
        Ok(None)
    }

    fn varied(&mut self, focus: &Focus, keep: Keep) -> Input {
        let witness = self.input(focus.witness).clone();
        let mut input = Input { stream: self.dice.seed(), variety: Variety::OneShape, ..witness.clone() };
        if !keep.sizes {
            input = self.with_other_sizes(input, focus);
        } else if !witness.values.contains_key(&Rows) && witness.logits() < SMALL / 4 && focus.turns % 2 == 1
        {
            input = input.with(Rows, 12.0);
        }
        let dice = &mut self.dice;
        if !keep.shape {
            // The first visits have many shapes each. Later some have one, as a guard on the whole batch needs.
            input.variety =
                if focus.turns.is_multiple_of(4) { Variety::OneShape } else { Variety::EveryShape };
            input.shape = if focus.turns == 1 { 0 } else { dice.below(rows::count()) };
        }
        for axis in Axis::ALL.into_iter().filter(|axis| !Axis::SIZES.contains(axis)) {
            let (usual, is_filter) = (axis.usual(input.vocab()), Axis::FILTERS.contains(&axis));
            let is_kept = if is_filter { keep.filters == Filters::Same } else { keep.shape };
            let range = focus.bounds.get(&axis).map(|&bounds| narrowed(bounds, usual, witness.values[&axis]));
            let chance = match axis {
                _ if keep.filters == Filters::SameSet => {
                    10 * usize::from(witness.values.contains_key(&axis) || witness.ranges.contains_key(&axis))
                }
                TopK | TopP if focus.turns == 1 => 10,
                TopK | TopP => 7,
                _ if witness.values.contains_key(&axis) => 7,
                _ => 2 * usize::from(focus.turns > 1),
            };
            match range {
                _ if is_kept => {}
                Some(range) if is_filter && focus.turns % 4 != 2 => _ = input.ranges.insert(axis, range),
                Some(range) => input = input.with(axis, axis.within(range, dice)),
                None if !is_filter => {}
                None if dice.below(10) >= chance => input = input.without(axis),
                None if focus.turns % 4 == 2 => input = input.with(axis, axis.within(usual, dice)),
                None => _ = input.ranges.insert(axis, usual),
            }
        }
        for axis in input.ranges.keys() {
            input.values.remove(axis);
        }
        if focus.turns % 3 == 2 {
            input = input.with_some_off(MIXES[dice.below(MIXES.len())]);
            input.is_last_odd = dice.below(2) == 0;
        }
        if focus.turns.is_multiple_of(7) && keep.filters != Filters::Same {
            input.values.insert(Slot, dice.below(input.rows()) as f64);
        }
        input
    }

    fn with_other_sizes(&mut self, mut input: Input, focus: &Focus) -> Input {
        let (dice, witness) = (&mut self.dice, input.clone());
        if focus.turns > 1 && dice.below(3) == 0 {
            input.way = self.useful_ways[dice.below(self.useful_ways.len())];
        }
        let way = &self.ways[input.way];
        for axis in Axis::SIZES {
            let usual = axis.usual(input.vocab());
            let value =
                match (focus.bounds.get(&axis), axis) {
                    (Some(&bounds), _) => axis.within(narrowed(bounds, usual, witness.values[&axis]), dice),
                    (None, Rows) => [12.0, 12.0, 1.0, 2.0, 8.0, 33.0, 70.0]
                        [if focus.turns == 1 { 0 } else { dice.below(7) }],
                    _ if focus.turns == 1 || dice.below(4) > 0 => continue,
                    (None, Vocab) => [SHARED_SIZES[2], SHARED_SIZES[2], 33 + dice.below(3000), 40_003]
                        [dice.below(4)] as f64,
                    (None, Draws) => 1.0,
                    _ => axis.within(usual, dice),
                };
            let changed = input.with(axis, value);
            let fits =
                changed.logits() <= (SMALL.max(witness.logits() + witness.logits() / 2)).min(MOST_LOGITS);
            let keeps_counts = witness
                .values
                .iter()
                .all(|(&other, &count)| !other.counts_tokens() || (count as usize) < changed.vocab());
            if fits
                && keeps_counts
                && (way.pace != crate::suite::Pace::Specialised || self.sizes.contains(&changed.vocab()))
            {
                input = changed;
            }
        }
        input
    }
}

/// What the guard allows, but not far beyond what is usual or what reached it.
fn narrowed((low, high): (f64, f64), usual: (f64, f64), reached: f64) -> (f64, f64) {
    let reach = reached.abs() + if usual.1 > 2.0 { 3.0 } else { 0.0 };
    (low.max(usual.0.min(reached - 0.9 * reach)), high.min(usual.1.max(reached + reach)))
}
