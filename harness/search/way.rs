//! One route of a sampler, as far as the search must know it.

use evidence::{Abilities, Feature, Features, Rules, matches};

use super::axis::Axis;
use crate::functions;
use crate::route::{Route, Use};
use crate::suite::Pace;

#[derive(Clone)]
pub struct Way {
    /// None for the first or only route.
    pub name: Option<String>,
    /// The candidate's declaration and then the baseline's. Empty for a sampler with no routes.
    pub routes: Vec<Route>,
    pub rules: Rules,
    pub abilities: Abilities,
    pub pace: Pace,
    pub has_checkers: bool,
    pub has_receipts: bool,
    /// Of the device that judges, where the harness knows.
    pub multiprocessors: u32,
    /// A real card keeps its own count, whatever a case claims.
    pub claims_multiprocessors: bool,
}

impl Way {
    pub(super) fn takes(&self, axis: Axis) -> bool {
        let is_open = |filter: fn(&Route) -> Use| self.routes.iter().all(|route| filter(route) != Use::Never);
        let some = |takes: fn(Abilities, evidence::Function) -> bool| {
            functions::ALL
                .into_iter()
                .any(|function| self.abilities.has(function) && takes(self.abilities, function))
        };
        let declares = |feature| {
            let mut functions = functions::ALL.into_iter().filter(|&function| self.abilities.has(function));
            functions.any(|function| self.abilities.takes(function).has(feature))
        };
        match axis {
            Axis::Repetition => declares(Feature::Repetition),
            Axis::Frequency => declares(Feature::Frequency),
            Axis::Presence => declares(Feature::Presence),
            Axis::Prompt | Axis::Output => Vec::from(Features::EDITS).into_iter().any(declares),
            Axis::Biases => declares(Feature::Bias),
            Axis::Allowed => declares(Feature::Allowed),
            Axis::BadWords => declares(Feature::BadWords),
            Axis::MinTokens => declares(Feature::MinTokens),
            Axis::Position => declares(Feature::Positions),
            Axis::Half => declares(Feature::Bfloat16) || declares(Feature::Float16),
            Axis::Logprobs => self.abilities.logprobs,
            Axis::TopK => is_open(|route| route.top_k),
            Axis::TopP => is_open(|route| route.top_p),
            Axis::Temperature => some(Abilities::takes_temperature),
            Axis::MinP => some(Abilities::takes_min_p),
            Axis::Draws | Axis::Seed => self.abilities.sample,
            Axis::Multiprocessors => self.claims_multiprocessors,
            Axis::Undefined => self.takes_rows("undefined"),
            Axis::TiesAtTop | Axis::TiesAtK => self.takes_rows("ties"),
            _ => true,
        }
    }

    /// Whether the route takes this kind of row at all.
    pub(super) fn takes_rows(&self, kind: &str) -> bool {
        self.routes.iter().all(|route| !route.skip.iter().any(|pattern| matches(pattern, kind)))
    }

    /// Whether one call shows all that it keeps, and not only some draws.
    pub(super) fn is_exact(&self) -> bool {
        self.abilities.mask || self.abilities.probs
    }

    pub(super) fn compiles_each_size(&self) -> bool {
        self.pace == Pace::Specialised
    }

    /// Set where each draw takes a launch of its own.
    pub(super) fn most_draws(&self) -> Option<usize> {
        self.routes.first()?.draws_per_row
    }
}
