//! The moves that follow no operand: the optional stages, the patch's constants and random mutations.

use anyhow::Result;

use super::axis::Axis::{self, *};
use super::budget::CHEAP;
use super::climb::Climb;
use super::constants::is_telling;
use super::input::{Input, Variety};
use super::ordinary::EXTENDED;
use super::rows;
use super::trials::Search;

/// A random change that comes closer by less than this only clutters the input.
const CHANCE_GAIN: f64 = 0.01;
/// How many constants are tried in turn, and the most work that such an input may cost.
const GUESSED_CONSTANTS: usize = 3;
const DEAREST_GUESS: u64 = 1 << 24;

impl Search<'_> {
    pub(super) fn try_unguided(&mut self, climb: &mut Climb, has_operands: bool) -> Result<()> {
        self.extend(climb)?;
        self.guess(climb)?;
        // With no operands to steer by, many tries would seldom help. A refused or repeated input counts as one.
        for _ in 0..if has_operands { 4 * self.budget.patience } else { self.budget.patience / 4 } {
            if !climb.has_gained && !self.is_spent() {
                let input = self.mutated(climb);
                self.step(climb, input, CHANCE_GAIN)?;
            }
        }
        Ok(())
    }

    /// Adds each optional stage, for a guard on one that lies behind a guard which ordinary calls miss.
    fn extend(&mut self, climb: &mut Climb) -> Result<()> {
        let base = self.input(climb.trial).clone();
        for values in EXTENDED {
            let way = &self.ways[base.way];
            let added = values.iter().filter(|(axis, _)| Axis::OPTIONAL.contains(axis) && way.takes(*axis));
            let input = added.fold(base.clone(), |input, &(axis, value)| input.with(axis, value));
            if !climb.has_gained && input != base && input.cost(way) <= DEAREST_GUESS {
                self.step(climb, input, CHANCE_GAIN)?;
            }
        }
        Ok(())
    }

    /// Past each constant, for a guard whose operands do not show the way there.
    fn guess(&mut self, climb: &mut Climb) -> Result<()> {
        for constant in
            climb.constants.clone().into_iter().filter(|&value| is_telling(value)).take(GUESSED_CONSTANTS)
        {
            for input in self.around(constant, self.input(climb.trial).clone()) {
                let way = &self.ways[input.way];
                if !climb.has_gained
                    && input.cost(way) <= DEAREST_GUESS
                    && (constant > 1000.0 || !self.compiles_for(way, input.vocab()))
                {
                    self.step(climb, input, CHANCE_GAIN)?;
                }
            }
        }
        Ok(())
    }

    /// A few random changes at once.
    fn mutated(&mut self, climb: &Climb) -> Input {
        let mut input = self.input(climb.trial).clone();
        for _ in 0..1 + self.dice.below(3) {
            let dice = &mut self.dice;
            let axes = input.axes();
            let axis = Some(axes[dice.below(axes.len())]).filter(|&axis| axis != Undefined).unwrap_or(Scale);
            let filter = Axis::FILTERS[dice.below(Axis::FILTERS.len())];
            let mut is_directed = false;
            let changed = match dice.below(12) {
                0 => Input { way: self.useful_ways[dice.below(self.useful_ways.len())], ..input.clone() },
                1 | 2 => Input {
                    shape: dice.below(rows::count()),
                    stream: dice.seed(),
                    variety: Variety::OneShape,
                    ..input.clone()
                },
                3 => input.without(filter),
                4 => input.with(filter, filter.within(filter.usual(input.vocab()), dice)),
                5 => {
                    let mut spread = Input {
                        variety: Variety::EveryShape,
                        stream: dice.seed(),
                        ..input.with(Rows, input.rows().max(16) as f64)
                    };
                    spread.values.remove(&filter);
                    spread.ranges.insert(filter, filter.usual(input.vocab()));
                    spread
                }
                6 => {
                    // One value of an earlier input, which may have met another part of the guard.
                    let earlier = self.trials[dice.below(self.trials.len())].input.as_ref();
                    let values: Vec<_> = earlier.iter().flat_map(|earlier| &earlier.values).collect();
                    values
                        .get(dice.below(values.len().max(1)))
                        .map_or(input.clone(), |&(&axis, &value)| input.with(axis, value))
                }
                7..=9 if !climb.constants.is_empty() => {
                    let constant = climb.constants
                        [dice.below(climb.constants.len()).min(dice.below(climb.constants.len()))];
                    let fits = |axis: &Axis| {
                        *axis != Undefined
                            && (axis.limits().0..=axis.limits().1).contains(&constant)
                            && (!axis.is_whole() || constant.fract() == 0.0)
                    };
                    let axes: Vec<_> =
                        axes.into_iter().chain([TopK, TopP, Rows, Vocab]).filter(fits).collect();
                    let axis = axes.get(dice.below(axes.len().max(1))).copied().unwrap_or(Best);
                    is_directed = axis == Vocab && constant > 100.0;
                    input.with(
                        axis,
                        [constant, constant, axis.beyond(constant, true), axis.beyond(constant, false)]
                            [dice.below(4)],
                    )
                }
                _ => input.with(axis, axis.within(axis.usual(input.vocab()), dice)),
            };
            let way = &self.ways[changed.way];
            let is_cheap = changed.cost(way) <= CHEAP.max(2 * self.trials[climb.trial].cost);
            if is_cheap && (is_directed || !self.compiles_for(way, changed.vocab())) {
                input = changed;
            }
        }
        input
    }
}
