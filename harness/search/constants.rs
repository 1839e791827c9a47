//! A cap or a clamp is a guard with no branch, so inputs go just past each constant of the patch.

use anyhow::Result;

use super::axis::Axis::{self, *};
use super::budget::{MOST_LOGITS, SMALL, TINY};
use super::distance::Ruler;
use super::input::{Input, Variety};
use super::trials::Search;
use crate::lines::Goal;

pub fn is_telling(constant: f64) -> bool {
    ![0.0, 1.0, 2.0].contains(&constant) && constant.is_finite()
}

impl Search<'_> {
    pub(super) fn try_constants(&mut self) -> Result<()> {
        let mut queues = Vec::new();
        for &(constant, statement) in self.survey.constants.iter().filter(|(value, _)| is_telling(*value)) {
            let user = self.survey.users(statement).first().copied().unwrap_or(statement);
            let Some((witness, _)) = self.closest(&mut Ruler::new(self.survey, Goal::Statement(user))) else {
                continue;
            };
            queues.push(self.around(constant, self.input(witness).clone()));
        }
        for turn in 0..queues.iter().map(Vec::len).max().unwrap_or(0) {
            for input in queues.iter().filter_map(|queue| queue.get(turn)) {
                let way = &self.ways[input.way];
                if !self.lab.is_decided()
                    && input.logits() <= MOST_LOGITS
                    && self.affords(way, input.vocab(), input.cost(way))
                {
                    self.judge_input(&input.clone().fitted(way), |recipe| {
                        recipe.options.checkers &= input.logits() <= 8 * SMALL
                    })?;
                }
            }
        }
        Ok(())
    }

    /// Inputs on which each axis that the constant could bound is past it. The likeliest to matter come first.
    pub(super) fn around(&mut self, constant: f64, witness: Input) -> Vec<Input> {
        let rows =
            if witness.values.contains_key(&Rows) || witness.logits() > TINY { witness.rows() } else { 12 };
        let mut base = Input { variety: Variety::EveryShape, shape: 0, ..witness.with(Rows, rows as f64) };
        if !base.values.contains_key(&TopK) && !base.values.contains_key(&TopP) {
            base.ranges.extend([TopK, TopP].map(|axis| (axis, axis.usual(base.vocab()))));
        }
        let (above, far) = (constant + 1.0, 2.0 * constant + 3.0);
        let mut moves = match constant {
            ..1.0 => vec![
                (TopP, constant / 2.0),
                (TopP, (1.0 + constant) / 2.0),
                (MinP, constant / 2.0),
                (MinP, (1.0 + constant) / 2.0),
                (Temperature, constant / 2.0),
                (Scale, constant / 2.0),
            ],
            _ if constant.fract() == 0.0 => {
                vec![
                    (TopK, above),
                    (Vocab, far),
                    (Rows, above),
                    (Head, far),
                    (TopK, far),
                    (Vocab, constant),
                    (TopK, constant),
                    (Rows, constant),
                ]
            }
            _ => Vec::new(),
        };
        if constant > 1.0 {
            moves.extend([
                (Best, far),
                (Best, -far),
                (Lead, above),
                (Temperature, 1.5 * constant),
                (TiesAtK, far),
                (Draws, far),
            ]);
            moves.extend([(Finite, above), (Multiprocessors, far)]);
        }
        let is_own = |axis: &Axis| {
            witness.values.contains_key(axis) || matches!(axis, Prompt | Output) && witness.has_requests()
        };
        for axis in Axis::OPTIONAL.into_iter().filter(is_own).filter(|&axis| axis != Half) {
            let values = if axis.is_whole() { [above, far] } else { [0.9 * constant, 1.1 * constant] };
            if !axis.is_whole() || constant.fract() == 0.0 {
                moves.splice(0..0, values.map(|value| (axis, value)));
            }
        }
        let way = &self.ways[witness.way];
        let fits = |&(axis, value): &(Axis, f64)| {
            way.takes(axis)
                && (axis.limits().0..=axis.limits().1).contains(&value)
                && (axis != Vocab || value > 64.0)
        };
        let mut inputs = Vec::new();
        for (axis, value) in moves.into_iter().filter(fits) {
            let mut input = Input { stream: self.dice.seed(), ..base.with(axis, value) };
            if input.logits() > 8 * SMALL && axis != Rows {
                input = input.with(Rows, witness.rows().max(4) as f64);
            }
            // Another filter could hide the one that is tried, so each also gets the row to itself.
            let bare = [TopK, TopP]
                .into_iter()
                .filter(|&other| other != axis)
                .fold(input.clone(), |one, other| one.without(other));
            match axis {
                TopK | TopP | MinP => inputs.push(bare),
                Head | Vocab if value > constant => {
                    let alone =
                        [(TopP, 0.9), (MinP, 0.01)].into_iter().filter(|&(filter, _)| way.takes(filter));
                    inputs.extend(alone.map(|(filter, setting)| bare.with(filter, setting)));
                    inputs.push(bare);
                }
                _ => {}
            }
            inputs.extend((!inputs.contains(&input)).then_some(input));
        }
        inputs
    }
}
