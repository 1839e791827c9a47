//! Variations of the input that reached a goal: other settings and rows, as freely as its guard allows.

use super::axis::Axis::{self, *};
use super::budget::SMALL;
use super::extras::{Extra, Extras};
use super::focus::Focus;
use super::input::{Input, Variety};
use super::rows;
use super::trials::Search;

/// How much of the witness a variation keeps.
#[derive(Clone, Copy)]
pub(super) struct Keep {
    pub filters: Filters,
    pub rows: Shapes,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Filters {
    Free,
    /// The same ones are on, with other values.
    SameSet,
    Same,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shapes {
    Any,
    /// The witness's shape, with twists.
    Twisted,
    Same,
    /// Copies of one row, for a guard that compares the rows of a batch.
    Copies,
}

/// Each rung is tried when the one before lost the guard.
pub(super) const LADDER: [Keep; 10] = [
    Keep { filters: Filters::Free, rows: Shapes::Any },
    Keep { filters: Filters::SameSet, rows: Shapes::Any },
    Keep { filters: Filters::Same, rows: Shapes::Any },
    Keep { filters: Filters::Free, rows: Shapes::Twisted },
    Keep { filters: Filters::SameSet, rows: Shapes::Twisted },
    Keep { filters: Filters::Same, rows: Shapes::Twisted },
    Keep { filters: Filters::SameSet, rows: Shapes::Same },
    Keep { filters: Filters::Same, rows: Shapes::Same },
    Keep { filters: Filters::Free, rows: Shapes::Copies },
    Keep { filters: Filters::Same, rows: Shapes::Copies },
];
const FIRST_OF_OWN_SHAPE: usize = 3;

/// The first variations of the stages, so that none is left to chance. Bans come apart, as they can hide a penalty.
const FIRST_STAGES: [&[Axis]; 2] =
    [&[Repetition, Frequency, Presence, Biases, Position], &[Allowed, BadWords, MinTokens, Half, Logprobs]];
/// One turn in this many varies the stages.
const STAGE_PERIOD: usize = 4;

/// What the visits so far have shown a guard to allow.
#[derive(Default)]
pub(super) struct Latitude {
    pub turn: usize,
    /// The rung that last kept the guard true.
    pub rung: usize,
    pub extras: Extras,
}

impl Latitude {
    /// Returns the rung to start from. A miss may have been chance, so now and then it starts over.
    pub fn begin_turn(&mut self, witness: &Input) -> usize {
        self.turn += 1;
        let needs_its_rows =
            witness.shape != 0 || witness.values.keys().any(|axis| Axis::OF_ROW.contains(axis));
        match self.turn % if witness.logits() > SMALL { 10 } else { 5 } {
            0 => 0,
            // Of rows of many shapes, few meet a guard on the row's values.
            3 if needs_its_rows && self.rung < FIRST_OF_OWN_SHAPE => FIRST_OF_OWN_SHAPE,
            _ => self.rung,
        }
    }

    pub fn settle(&mut self, extra: Extra, kept_guard: bool) {
        self.extras.settle(extra, kept_guard);
    }

    pub fn forget_sizes(&mut self) {
        self.extras.forget();
    }
}

impl Search<'_> {
    /// With the changes of size that are known to keep the guard true.
    pub(super) fn varied(&mut self, focus: &Focus, keep: Keep) -> Input {
        let resized = self.with_proven_sizes(focus);
        self.with_other_rows(resized, focus, keep)
    }

    /// With some penalties, constraints and outputs that the guard does not need, and on which its code may yet act.
    /// None on a turn that varies something else.
    pub(super) fn with_other_stages(&mut self, focus: &Focus, keep: Keep) -> Option<Input> {
        let (witness, turn) = (self.input(focus.witness), focus.latitude.turn);
        let is_unused =
            |&axis: &Axis| self.ways[witness.way].takes(axis) && !witness.values.contains_key(&axis);
        let unused: Vec<_> = Axis::OPTIONAL.into_iter().filter(is_unused).collect();
        if unused.is_empty() || turn % STAGE_PERIOD != 2 {
            return None;
        }
        let mut input = self.varied(focus, keep);
        for axis in unused {
            let planned = FIRST_STAGES.get(turn / STAGE_PERIOD);
            if planned.map_or_else(|| self.dice.below(3) == 0, |stages| stages.contains(&axis)) {
                input = input.with(axis, axis.within(axis.usual(input.vocab()), &mut self.dice));
            }
        }
        Some(input)
    }

    /// `sized` is the witness, perhaps with other sizes.
    pub(super) fn with_other_rows(&mut self, sized: Input, focus: &Focus, keep: Keep) -> Input {
        let (witness, turn) = (self.input(focus.witness).clone(), focus.latitude.turn);
        let dice = &mut self.dice;
        let mut input = Input { stream: dice.seed(), is_twisted: turn > 1, ..sized };
        match keep.rows {
            // Some batches have one shape, as a fault that needs every row to be alike does.
            Shapes::Any if turn.is_multiple_of(8) => input.variety = Variety::OneShape,
            Shapes::Any => input.variety = Variety::EveryShape,
            Shapes::Twisted => (input.variety, input.is_twisted) = (Variety::OneShape, true),
            Shapes::Same => (input.variety, input.is_twisted) = (Variety::OneShape, false),
            Shapes::Copies => input.variety = Variety::Copies,
        }
        if keep.rows == Shapes::Any && turn > 1 || keep.rows == Shapes::Copies && witness.shape == 0 {
            input.shape = dice.below(rows::count());
        }
        // In turn: each row has its own filters; all have the same ones on; all have the same values too.
        let (is_per_row, is_uniform) = (turn % 2 == 1, turn % 4 == 2);
        for axis in witness.axes().into_iter().filter(|axis| !Axis::SIZES.contains(axis)) {
            let is_filter = Axis::FILTERS.contains(&axis);
            let (usual, own) = (axis.usual(input.vocab()), witness.values.get(&axis).copied());
            let is_kept = match is_filter {
                true => keep.filters == Filters::Same,
                false => matches!(keep.rows, Shapes::Same | Shapes::Copies),
            };
            let is_on = own.is_some() || witness.ranges.contains_key(&axis);
            let range = match (focus.bounds.get(&axis), own) {
                _ if is_kept => continue,
                (Some(&bounds), Some(own)) => narrowed(bounds, usual, own),
                (_, Some(own)) if is_filter || axis.is_per_row() => narrowed(axis.limits(), usual, own),
                _ if matches!(axis, Prompt | Output) && witness.has_requests() => usual,
                _ if !is_filter || !is_on && keep.filters == Filters::SameSet => continue,
                _ => usual,
            };
            let is_free = is_filter && keep.filters == Filters::Free && !focus.bounds.contains_key(&axis);
            let tenths_on = if is_on || matches!(axis, TopK | TopP) { 7 } else { 3 };
            if is_free && !is_per_row && dice.below(10) >= tenths_on {
                input = input.without(axis);
            } else if is_filter && is_uniform || !is_filter && !axis.is_per_row() {
                let value = axis.around(own, range, dice);
                input = input.with(axis, value);
            } else {
                input.ranges.insert(axis, range);
                input.optional.extend((is_free && is_per_row).then_some(axis));
            }
        }
        input
    }
}

/// What the guard allows, but not far beyond what is usual or what reached it.
pub(super) fn narrowed((low, high): (f64, f64), usual: (f64, f64), reached: f64) -> (f64, f64) {
    let reach = reached.abs() + if usual.1 > 2.0 { 3.0 } else { 0.0 };
    (low.max(usual.0.min(reached - 0.9 * reach)), high.min(usual.1.max(reached + reach)))
}
