//! The ordinary calls that start a search, and show which ways lead to the changed code.

use anyhow::Result;

use super::axis::Axis::{self, *};
use super::input::Input;
use super::trials::Search;
use crate::cases::specialised::SHARED_SIZES;
use crate::lines::{Goal, Standing, Standings};

/// Values that few constants share, since operands are matched to them.
const K: (Axis, f64) = (TopK, 23.0);
const P: (Axis, f64) = (TopP, 0.87);
const T: (Axis, f64) = (Temperature, 0.83);
const MIN_P: (Axis, f64) = (MinP, 0.037);
/// Every way gets the first five, and a way on which they fire a probe gets the rest.
const ON_EVERY_WAY: usize = 5;
const ORDINARY: [&[(Axis, f64)]; 11] = [
    &[K, P],
    &[P],
    &[K],
    &[],
    &[K, P, T, MIN_P],
    &[T],
    &[(Temperature, 0.0)],
    &[K, P, (Rows, 1.0)],
    &[P, (Rows, 67.0)],
    &[K, P, (Vocab, SHARED_SIZES[2] as f64)],
    &[P, (Vocab, SHARED_SIZES[2] as f64)],
];
/// These come next, while a goal is open, on the ways that take them.
pub(super) const EXTENDED: [&[(Axis, f64)]; 7] = [
    &[(Repetition, 1.17), (Frequency, 0.29), (Presence, 0.41)],
    &[(Biases, 11.0), (Allowed, 77.0), (BadWords, 6.0), (MinTokens, 27.0)],
    &[(Logprobs, 7.0)],
    &[(Position, 29.0)],
    &[K, P, (Half, 1.0)],
    &[T, (Half, 1.0)],
    &[K, P, (Half, 2.0)],
];

impl Search<'_> {
    pub(super) fn call_ordinarily(&mut self) -> Result<()> {
        for (index, values) in ORDINARY.into_iter().enumerate() {
            if index == ON_EVERY_WAY {
                // The first call also has all that ran on import.
                let fires = |way: usize| {
                    let mut later = self.trials.iter().skip(1).filter(|trial| !trial.readings.0.is_empty());
                    later.any(|trial| trial.input.as_ref().is_some_and(|input| input.way == way))
                };
                let useful: Vec<_> = (0..self.ways.len()).filter(|&way| fires(way)).collect();
                self.useful_ways = if useful.is_empty() { vec![0] } else { useful };
            }
            for way in self.useful_ways.clone() {
                self.attempt(Input::on(way, values))?;
            }
        }
        for values in EXTENDED {
            for way in self.useful_ways.clone() {
                let input = Input::on(way, values).fitted(&self.ways[way]);
                if input.is_extended() && self.has_open_goal() {
                    self.attempt(input)?;
                }
            }
        }
        self.ordinary = self.trials.len();
        Ok(())
    }

    fn has_open_goal(&self) -> bool {
        let standings = Standings::new(self.survey, &self.seen);
        let mut goals = self.survey.goals.keys().filter(|goal| !matches!(goal, Goal::Edge(..)));
        goals.any(|&goal| matches!(standings.of(goal), Standing::Unreached(_)))
    }
}
