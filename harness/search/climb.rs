//! One round of moves towards a goal, from the closest trial so far.

use anyhow::Result;

use super::distance::Ruler;
use super::input::Input;
use super::trials::Search;
use crate::lines::{Goal, Guard};

pub(super) struct Climb<'c, 'r> {
    pub ruler: &'c mut Ruler<'r>,
    pub trial: usize,
    pub distance: f64,
    pub constants: Vec<f64>,
    pub has_gained: bool,
}

impl Search<'_> {
    /// Those of the goal's statement, of its guards, and of the patch.
    pub(super) fn constants_near(&self, goal: Goal) -> Vec<f64> {
        let outline = &self.survey.outline;
        let statement = &outline.statements[self.survey.statement_of(goal)];
        let guards = statement.guards.iter().rev().filter_map(|guard| match guard {
            Guard::Outcome(id, _) => Some(&outline.statements[outline.conditions[*id].statement]),
            _ => None,
        });
        let own = [statement].into_iter().chain(guards).flat_map(|one| one.constants.iter().copied());
        let mut constants = Vec::new();
        for value in own.chain(self.survey.constants.iter().map(|&(value, _)| value)) {
            constants.extend((value != 0.0 && !constants.contains(&value)).then_some(value));
        }
        constants
    }

    /// Tries an input. It is a gain if it is closer by more than `margin`.
    pub(super) fn step(&mut self, climb: &mut Climb, input: Input, margin: f64) -> Result<Option<usize>> {
        let tried = self.attempt(input)?;
        let distance =
            tried.map_or(f64::INFINITY, |trial| climb.ruler.measure(&self.trials[trial].readings).value);
        climb.has_gained |= distance == 0.0 || distance < climb.distance - margin;
        Ok(tried)
    }
}
