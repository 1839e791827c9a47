//! Each setting on rows of every sign. A tile that is padded with zeros, or a maximum that starts at zero, is only
//! wrong under the setting that takes that path, and only on a row that lies under it.

use samplegate_reference::Params;

use super::Catalogue;
use super::rows::{Dice, MASKED, hide, map};

/// The most telling first. In each, the best token is at a random id.
const SIGNS: [fn(&mut Dice) -> Vec<f32>; 8] = [
    |dice| below(dice, -1.0),
    |dice| hide(below(dice, -300.0), MASKED, |id| id % 3 == 0),
    // Log-probabilities, whose best is 0.
    |dice| below(dice, 0.0),
    |dice| below(dice, -2e5),
    |dice| map(below(dice, -1.0), |logit| 1e-3 * logit),
    |dice| below(dice, 0.5),
    |dice| below(dice, 60.0),
    |dice| below(dice, 2e5),
];

/// A power law under this best logit.
fn below(dice: &mut Dice, best: f32) -> Vec<f32> {
    dice.by_rank(|_, rank| best - 1.5 * libm::logf(rank as f32 + 1.0))
}

pub fn add(cases: &mut Catalogue) {
    let (off, greedy) = (Params::OFF, Params::OFF.with_temperature(0.0));
    let filters = off.with_top_k(5).with_top_p(0.8);
    // No size is a whole number of tiles. Each setting has the batch to itself, since a shortcut may need that.
    let settings = [
        ("greedy-long", 10_007, [greedy; 2]),
        ("greedy", 301, [greedy; 2]),
        ("greedy-beside-sampled", 301, [greedy, filters]),
        ("k1", 301, [off.with_top_k(1); 2]),
        ("min-p", 301, [off.with_min_p(0.1); 2]),
        ("cold", 301, [off.with_temperature(0.4); 2]),
        ("greedy-tiny", 7, [greedy; 2]),
        ("greedy-with-filters", 301, [filters.with_temperature(0.0); 2]),
        ("k1-long", 10_007, [off.with_top_k(1); 2]),
        ("tiny-p", 301, [off.with_top_p(1e-6); 2]),
        ("off", 301, [off; 2]),
        ("nearly-greedy", 301, [off.with_temperature(1e-3); 2]),
        ("hot", 301, [filters.with_temperature(1.7); 2]),
        ("every-filter", 301, [filters.with_temperature(0.6).with_min_p(0.05); 2]),
    ];
    let (count, signs) = cases.pick([(1, 2), (2, 3), (6, 4), (settings.len(), SIGNS.len())]);
    for (name, vocab, pair) in settings.into_iter().take(count) {
        let purpose =
            "One setting's path pads with zeros, starts its maximum at zero, or orders bits by sign.";
        let copies = if pair[0] == pair[1] { 1 } else { 2 };
        let make = move |dice: &mut Dice, row: usize| (SIGNS[row / copies](dice), pair[row % 2]);
        cases.add(format!("sign/{name}"), purpose, (signs * copies, vocab), make).needs_min_p =
            pair[0].min_p > 0.0;
    }
}
