//! Rows whose best tokens have probabilities one float apart, with the cut between them.

use samplegate_reference::Params;

use super::Catalogue;
use super::aim::at_rank;
use super::rows::Dice;

/// Near zero, logits can differ by as little as probabilities do. The rest's level sets the best one's last bits,
/// on which a search's rounding turns.
fn row(dice: &mut Dice, index: usize) -> Vec<f32> {
    let gap = f32::EPSILON / [2.0, 1.0][index / 2 % 2];
    let rest = 1.5 - libm::logf(dice.vocab as f32) - 2.0 * dice.uniform();
    dice.head(&[0.0, -gap], rest)
}

pub fn add(cases: &mut Catalogue) {
    let purpose = "A search for a pivot between two adjacent floats never ends.";
    for (size, shape) in [("", (cases.pick([2, 4, 24, 24]), 32)), ("-long", (cases.pick([1, 1, 4, 8]), 2200))]
    {
        cases.add(format!("adjacent/top-p{size}"), purpose, shape, |dice, index| {
            let logits = row(dice, index);
            let params = at_rank(&logits, Params::OFF, dice.semantics, index % 2);
            (logits, params)
        });
        cases.add(format!("adjacent/top-k{size}"), purpose, shape, |dice, index| {
            (row(dice, index), Params::OFF.with_top_k(1 + index as u32 % 2))
        });
    }
}
