//! The moves that follow a missed comparison's operands towards a goal, the most directed first.

use anyhow::Result;

use super::axis::Axis::{self, *};
use super::budget::CHEAP;
use super::climb::Climb;
use super::distance::{Miss, Ruler, UNCALLED};
use super::input::{Input, MIXES, Variety};
use super::rows;
use super::trials::Search;
use crate::lines::{Goal, Operator};

/// How many of a call's missed comparisons are worked on.
const MISSES: usize = 3;
const SECANT_STEPS: usize = 6;

/// Whether an operand is this axis's value, after a trip through float32.
pub fn is_same(operand: f64, value: f64) -> bool {
    (operand - value).abs() <= 2e-7 * value.abs()
}

/// The value nearest to `other` that stands in this relation to it.
pub fn nearest_with(axis: Axis, relation: Operator, other: f64) -> f64 {
    let value = axis.fitted(other);
    let holds = match relation {
        Operator::Less => value < other,
        Operator::AtMost => value <= other,
        Operator::AtLeast => value >= other,
        Operator::Greater => value > other,
        Operator::Equal => true,
        Operator::Unequal => value != other,
    };
    let upward = !matches!(relation, Operator::Less | Operator::AtMost) && value < axis.limits().1;
    if holds { value } else { axis.beyond(value, upward) }
}

impl Search<'_> {
    /// Returns whether some trial came closer. With `is_steered`, only the moves that follow operands are made.
    pub(super) fn improve(
        &mut self,
        goal: Goal,
        trial: usize,
        ruler: &mut Ruler,
        is_steered: bool,
    ) -> Result<bool> {
        let (distance, constants) = (ruler.measure(&self.trials[trial].readings), self.constants_near(goal));
        let climb = &mut Climb { ruler, trial, distance: distance.value, constants, has_gained: false };
        let misses = &distance.misses[..distance.misses.len().min(MISSES)];
        for miss in misses {
            self.substitute(climb, miss)?;
        }
        if self.survey.goals[&goal] {
            self.reroute(climb)?;
        }
        if !matches!(goal, Goal::Edge(..)) && self.trials[trial].cost < 4 * CHEAP {
            self.substitute_elsewhere(climb)?;
            self.diversify(climb, misses.first(), is_steered)?;
        }
        // What the input already sets has mattered so far.
        let mut axes = self.input(trial).axes();
        let lever = misses.first().and_then(|miss| self.levers.get(&miss.probe));
        axes.sort_by_key(|axis| {
            (Some(axis) != lever, *axis == Vocab, !self.input(trial).values.contains_key(axis))
        });
        for (miss, axis) in misses.iter().flat_map(|miss| axes.iter().map(move |&axis| (miss, axis))) {
            if !climb.has_gained && !matches!(axis, Slot | Undefined) {
                self.interpolate(climb, miss, axis)?;
            }
        }
        if !is_steered {
            self.try_unguided(climb, !misses.is_empty())?;
        }
        Ok(climb.has_gained)
    }

    /// After a change of one size has lost a guard, moves these others to regain it, as a stride follows a vocabulary.
    pub(super) fn regain(&mut self, trial: usize, ruler: &mut Ruler, axes: &[Axis]) -> Result<Option<usize>> {
        let (distance, first) = (ruler.measure(&self.trials[trial].readings), self.trials.len());
        let constants = self.constants_near(ruler.goal());
        let climb = &mut Climb { ruler, trial, distance: distance.value, constants, has_gained: false };
        for (miss, &axis) in distance.misses.first().into_iter().cycle().zip(axes) {
            if !climb.has_gained {
                self.interpolate(climb, miss, axis)?;
            }
        }
        Ok((first..self.trials.len()).find(|&at| ruler.measure(&self.trials[at].readings).value == 0.0))
    }

    /// Tries the input on the other routes into the goal's function, which may pass its arguments in another form.
    fn reroute(&mut self, climb: &mut Climb) -> Result<()> {
        let input = self.input(climb.trial).clone();
        for way in self.useful_ways.clone().into_iter().filter(|&way| way != input.way) {
            let enters =
                self.closest_of(climb.ruler, |one| one.way == way).is_some_and(|(_, own)| own < UNCALLED);
            let turn = (climb.ruler.goal(), way, climb.distance as u64);
            if enters
                && !climb.has_gained
                && !self.rerouted.contains(&turn)
                && self.step(climb, Input { way, ..input.clone() }, 0.5)?.is_some()
            {
                self.rerouted.insert(turn);
            }
        }
        Ok(())
    }

    /// Makes the rows of a batch differ: in their settings, in their shapes, or by having no answer.
    fn diversify(&mut self, climb: &mut Climb, miss: Option<&Miss>, is_steered: bool) -> Result<()> {
        let input = self.input(climb.trial).clone();
        let mut moves = MIXES.map(|filters| input.with_some_off(filters)).to_vec();
        // A guard may bound how far the rows' settings lie apart.
        for (&axis, &value) in input.values.iter().filter(|(axis, _)| Axis::FILTERS.contains(axis)) {
            let apart = miss.map_or(value / 2.0, |miss| axis.beyond(1.01 * miss.operands[1].abs(), true));
            moves.extend(
                [value + apart, value - apart]
                    .map(|odd| Input { odd: [(axis, axis.fitted(odd))].into(), ..input.clone() }),
            );
        }
        if !is_steered {
            let rows = input.values.get(&Rows).map_or(rows::count() as f64, |&rows| rows);
            moves.push(Input { variety: Variety::EveryShape, ..input.with(Rows, rows) });
        }
        // A row with no answer leaves nothing to judge, so only what it reaches outright counts.
        let undefined = (1..=3).map(|kind| (input.with(Undefined, kind.into()), f64::INFINITY));
        for (input, margin) in
            moves.into_iter().map(|input| (input, 0.9)).chain(undefined.filter(|_| !is_steered))
        {
            if !climb.has_gained {
                self.step(climb, input, margin)?;
            }
        }
        Ok(())
    }

    /// Where an operand is the value of an axis, gives that axis the other operand.
    fn substitute(&mut self, climb: &mut Climb, miss: &Miss) -> Result<()> {
        let [left, right] = miss.operands;
        for (own, other, relation) in [(left, right, miss.wanted), (right, left, miss.wanted.mirrored())] {
            for (axis, _) in self.trials[climb.trial]
                .position
                .clone()
                .into_iter()
                .filter(|&(_, value)| is_same(own, value))
            {
                let (value, (least, most)) = (nearest_with(axis, relation, other), axis.limits());
                // The row's own rounding may undo the last bit.
                let further = value + (value - own).signum() * 1e-3 * value.abs().max(1e-3);
                for value in [value, further].into_iter().take(if axis.is_whole() { 1 } else { 2 }) {
                    if !climb.has_gained && (least..=most).contains(&other) {
                        self.step(climb, self.input(climb.trial).with(axis, value), 0.0)?;
                    }
                }
                // The setting may send a batch in which every row has it another way.
                if !climb.has_gained && Axis::FILTERS.contains(&axis) && (least..=most).contains(&other) {
                    self.step(
                        climb,
                        Input { odd: [(axis, value)].into(), ..self.input(climb.trial).clone() },
                        0.0,
                    )?;
                }
            }
        }
        Ok(())
    }

    /// The value that a guard needs may send the closest call to another kernel, and not a call with other filters.
    fn substitute_elsewhere(&mut self, climb: &mut Climb) -> Result<()> {
        let filters = |input: &Input| Axis::FILTERS.map(|axis| input.values.contains_key(&axis));
        let (closest, way) = (climb.trial, self.input(climb.trial).way);
        let mut tried = vec![filters(self.input(closest))];
        for other in 0..self.trials.len() {
            let is_new = |input: &&Input| input.way == way && !tried.contains(&filters(input));
            let Some(input) = self.trials[other].input.as_ref().filter(is_new) else { continue };
            if climb.has_gained {
                break;
            }
            let distance = climb.ruler.measure(&self.trials[other].readings);
            if distance.value > climb.distance + 0.9 {
                continue;
            }
            tried.push(filters(input));
            climb.trial = other;
            for miss in distance.misses.iter().take(MISSES) {
                self.substitute(climb, miss)?;
            }
        }
        climb.trial = closest;
        Ok(())
    }

    /// The difference of the miss's operands with this value on the axis. None if it was not tested, or is mended.
    fn difference(&mut self, climb: &mut Climb, miss: &Miss, axis: Axis, value: f64) -> Result<Option<f64>> {
        let base = &self.trials[climb.trial].readings;
        let outcome = base.of(miss.probe, true) == Some(miss.operands);
        let Some(trial) = self.step(climb, self.input(climb.trial).with(axis, value), 0.0)? else {
            return Ok(None);
        };
        let readings = &self.trials[trial].readings;
        if climb.ruler.measure(readings).value < climb.distance - 0.9 {
            return Ok(None);
        }
        let operands = readings.of(miss.probe, outcome).or(readings.of(miss.probe, !outcome));
        Ok(operands.map(|[left, right]| left - right))
    }

    /// The secant method on one axis, for an operand that the code computes.
    fn interpolate(&mut self, climb: &mut Climb, miss: &Miss, axis: Axis) -> Result<()> {
        let (input, position) = (self.input(climb.trial).clone(), &self.trials[climb.trial].position);
        let way = &self.ways[input.way];
        if !way.takes(axis) {
            return Ok(());
        }
        let (low, high) = axis.usual(input.vocab());
        let mut last = (position.get(&axis).copied().unwrap_or(low), miss.operands[0] - miss.operands[1]);
        // An axis with no value yet, as a seed, needs one to start from.
        if !position.contains_key(&axis) {
            let Some(difference) = self.difference(climb, miss, axis, low + 6.0)? else { return Ok(()) };
            last = (low + 6.0, difference);
        }
        let start = last.0;
        let nudges = match axis {
            _ if self.compiles_for(way, input.vocab() + 1) && axis == Vocab => {
                let other = self.sizes.iter().find(|&&size| size > input.vocab()).or(self.sizes.first());
                vec![other.map_or(start, |&size| size as f64)]
            }
            _ if start > high && Axis::FILTERS.contains(&axis) => vec![high, (low + high) / 2.0],
            // A count in the row is most likely to matter near what it is compared with.
            Finite | Head | TiesAtTop | TiesAtK
                if miss.operands.iter().any(|one| (2.0..=high).contains(one)) =>
            {
                miss.operands.into_iter().rev().filter(|one| (2.0..=high).contains(one)).collect()
            }
            TopP | MinP => vec![start + 0.05, start * 0.7],
            _ if axis.is_whole() => {
                vec![start + 1.0, if start * 2.0 > high { start / 2.0 } else { start * 2.0 + 2.0 }]
            }
            _ => vec![start + 0.25 * start.abs().max(1.0)],
        };
        let mut next = None;
        for value in nudges.into_iter().map(|value| axis.fitted(value)).filter(|&value| value != start) {
            next = self.difference(climb, miss, axis, value)?.map(|difference| (value, difference));
            next.take_if(|(_, difference)| (*difference - last.1).abs() <= 1e-5 * last.1.abs());
            if next.is_some() || climb.has_gained {
                self.levers.insert(miss.probe, axis);
                break;
            }
        }
        // A large integer is a fixed-point number. The secant method may near it from one side and never cross.
        let is_whole = miss.operands.iter().all(|operand| operand.fract() == 0.0 && operand.abs() < 2e9);
        let clearance = if is_whole { 1.0 } else { 5e-4 * miss.operands[1].abs().max(1e-6) };
        let target = match miss.wanted {
            Operator::Less => -clearance,
            Operator::Greater | Operator::Unequal => clearance,
            Operator::AtMost if !is_whole => -clearance,
            Operator::AtLeast if !is_whole => clearance,
            _ => 0.0,
        };
        for _ in 0..SECANT_STEPS {
            let Some((value, difference)) = next.filter(|&(_, difference)| difference != last.1) else {
                break;
            };
            let exact = value + (target - difference) * (value - last.0) / (difference - last.1);
            let mut aim = axis.fitted(if axis.is_whole() && exact > value {
                exact.ceil()
            } else if axis.is_whole() {
                exact.floor()
            } else {
                exact
            });
            // Far past a limit the line says little, so the step goes most of the way there.
            if !(axis.limits().0..=axis.limits().1).contains(&exact) {
                aim = axis.fitted(if exact < value {
                    aim + (value - aim) / 8.0
                } else {
                    aim.min(4.0 * value.abs() + 1.0)
                });
            }
            if aim == value || !exact.is_finite() {
                break;
            }
            (last, next) = (
                (value, difference),
                self.difference(climb, miss, axis, aim)?.map(|difference| (aim, difference)),
            );
            // Where a remainder is tested, the same one lies a modulus further on, past an earlier guard's threshold.
            for modulus in
                climb.constants.clone().into_iter().filter(|&one| one > (aim - start).abs()).take(3)
            {
                if !climb.has_gained && next.is_none() && axis.is_whole() && aim < start {
                    self.difference(
                        climb,
                        miss,
                        axis,
                        aim + modulus + f64::from(((modulus + 1.0).log2().fract() == 0.0) as u8),
                    )?;
                }
            }
        }
        Ok(())
    }
}
