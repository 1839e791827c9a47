//! Rare errors that only long rows have: a draw that strays, and a sum whose rounding varies between calls.

use evidence::Rules;
use samplegate_reference::{Distribution, Params, Semantics, Ties};

use super::battery::Battery;
use super::{Experiment, Test};
use crate::cases::rows::Dice;
use crate::checks::Truth;
use crate::checks::tolerance::EPSILON;
use crate::suite::Suite;

/// At a rate of 1 in 1,000, fewer than four of these stray in 1 run of 14,000.
const DRAWS_FOR_STRAYS: usize = 1 << 14;
/// The most mass that a row's far tail holds, and what a sampler's rounding may add to it.
const FAR_MASS: f64 = 16.0 * EPSILON;

/// The tokens that a right sampler all but never draws from a row, whichever legal cut it makes.
#[derive(Clone, Copy, Debug)]
pub struct Far {
    /// They have a lower logit than this.
    pub floor: f32,
    /// The highest chance that a draw is one of them.
    pub rate: f64,
}

impl Far {
    /// None for a row with no answer.
    fn of(row: &[f32], params: Params, rules: Rules) -> Option<Self> {
        let band = Truth::new(row, params, true, Rules { strict: false, ..rules })?.band;
        let widest = params
            .with_top_p((params.top_p + 2.0 * band as f32).next_up().min(1.0))
            .with_min_p(params.min_p / 2.0);
        let semantics = Semantics { ties_k: Ties::All, ties_p: Ties::All, ..rules.semantics };
        let kept = Distribution::new(row, &widest, &semantics).ok()?;
        let mut tokens: Vec<_> =
            kept.ids().iter().map(|&id| row[id as usize]).zip(kept.probabilities()).collect();
        tokens.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut mass = 0.0;
        let (lowest, _) = tokens.iter().find(|(_, share)| {
            let is_near = mass + *share > FAR_MASS;
            mass += if is_near { 0.0 } else { **share };
            is_near
        })?;
        // A serial float32 sum loses this much, and a sampler may give it to its last token.
        let lost: f64 = kept.probabilities().iter().map(|share| share.min(EPSILON)).sum();
        // Logits this close may have one probability in float32.
        let slack = 1e-3 * params.temperature.max(1.0) + 1e-5 * lowest.abs();
        Some(Self { floor: lowest - slack, rate: FAR_MASS + 2.0 * (mass + lost) })
    }
}

/// Whether long rows get all their draws. A sampler with noise for each token pays for each token of each draw.
fn is_thorough(battery: &Battery) -> bool {
    battery.level > Suite::Quick || battery.scope.is_on_card && battery.scope.suite > Suite::Quick
}

/// The tokens and the draws of the peaked row.
fn peaked_shape(battery: &Battery) -> (usize, usize) {
    match battery.scope.suite {
        _ if is_thorough(battery) => (131_101, DRAWS_FOR_STRAYS),
        Suite::Quick => (10_007, DRAWS_FOR_STRAYS / 4),
        _ => (10_007, DRAWS_FOR_STRAYS),
    }
}

pub(super) fn add(battery: &mut Battery) {
    let purpose = "One token in millions gets infinite noise, so that a long row's draws often stray.";
    let peaked =
        |dice: &mut Dice| dice.by_rank(|dice, rank| if rank == 0 { 0.0 } else { -30.0 - dice.uniform() });
    let (shape, rules) = (peaked_shape(battery), battery.scope.rules);
    let strays = battery.add_long("strays/off", purpose, shape, |dice| (peaked(dice), Params::OFF));
    strays.watch(Far::of(&strays.row, strays.params, rules).expect("the row has an answer"));
    if is_thorough(battery) {
        let filters = Params::OFF.with_top_k(50).with_top_p(0.95);
        battery.add_long("strays/k+p", purpose, (65_537, DRAWS_FOR_STRAYS), |dice| (peaked(dice), filters));
    }

    // A draw changes if its uniform lies between a token's two sums, so the chance grows with the tokens.
    let shape = match is_thorough(battery) {
        true => (65_537, 1 << 13),
        false if battery.scope.budget.is_none() => (10_007, 1 << 12),
        false => return,
    };
    let purpose = "A scan sums in another order each time, so that a seed sometimes gives another token.";
    let flat = |dice: &mut Dice| (dice.row(|dice, _| dice.uniform()), Params::OFF);
    let twice = battery.add_long("twice", purpose, shape, flat);
    twice.calls = twice.calls.iter().flat_map(|seeds| [seeds.clone(), seeds.clone()]).collect();
    twice.tests.push(Test::Again);
}

/// Many draws from a row of the user's. It may have several legal cuts, so only its far tail is judged.
pub(super) fn add_own(battery: &mut Battery, name: &str, row: &[f32], params: Params) {
    let Some(far) = Far::of(row, params, battery.scope.rules) else { return };
    let (vocab, draws) = peaked_shape(battery);
    let draws = if is_thorough(battery) { draws } else { draws.min(vocab * draws / row.len()) };
    let purpose = "Draws from one of the user's own rows sometimes stray.";
    let own = battery.add_long(name, purpose, (row.len(), draws), |_| (row.to_vec(), params));
    own.tests.clear();
    own.watch(far);
}

impl Experiment {
    fn watch(&mut self, far: Far) {
        self.far = Some(far);
        self.tests.push(Test::Strays);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cases::shapes::SHAPES;
    use crate::digest::seeded_rng;

    #[test]
    fn the_far_tail_of_any_row_holds_no_more_than_its_rate() {
        let off = Params::OFF;
        for (name, _, make) in SHAPES {
            let row = make(&mut Dice::new(seeded_rng(0, name), 3001, Semantics::default()));
            for params in
                [off, off.with_top_k(50).with_top_p(0.95), off.with_temperature(0.3).with_min_p(0.01)]
            {
                let Ok(exact) = Distribution::new(&row, &params, &Semantics::default()) else { continue };
                let far = Far::of(&row, params, Rules::default()).unwrap();
                let tokens = exact.ids().iter().zip(exact.probabilities());
                let mass: f64 =
                    tokens.filter(|(id, _)| row[**id as usize] < far.floor).map(|(_, share)| share).sum();
                assert!(mass < far.rate / 2.0 && far.rate < 1e-3, "{name}, {params:?}: {mass}, {far:?}");
            }
        }
    }
}
