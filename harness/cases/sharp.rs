//! Rows on which exactly one cut is legal, so that one token too many or too few shows.

use samplegate_reference::Params;

use super::Catalogue;
use super::aim::{at_rank, shares};

pub fn add(cases: &mut Catalogue) {
    let rows = cases.pick([2, 4, 4, 8]);
    for (variant, k) in [("top-p", u32::MAX), ("top-k-top-p", 6)] {
        let filter = Params::OFF.with_top_k(k);
        let purpose =
            "The token that crosses p is dropped, or the next one is kept; p is a share of the wrong mass.";
        cases.add(format!("sharp/staircase/{variant}"), purpose, (rows, 8), move |dice, row| {
            let logits = dice.by_rank(|_, rank| libm::logf((8 - rank) as f32));
            let params = at_rank(&logits, filter, dice.semantics, (2 + 3 * row) % 8);
            (logits, params)
        });

        // Four tokens have a band of 4.4e-6, so p lies just outside it, on either side of a token's edge.
        let purpose = "p is nudged by an epsilon, or it or the sums are held in too few bits.";
        let shape = (cases.pick([2, 8, 12, 60]), if k == u32::MAX { 4 } else { 5 });
        cases.add(format!("sharp/near-edge/{variant}"), purpose, shape, move |dice, row| {
            let logits = dice.by_rank(|dice, rank| -0.3 * (rank as f32 + 0.5 * dice.uniform()));
            let filter = Params::OFF.with_top_k(4);
            let edge: f64 = shares(&logits, filter, dice.semantics)[..=row / 2 % 3].iter().sum();
            (logits, filter.with_top_p((edge + if row % 2 == 0 { 5e-6 } else { -5e-6 }) as f32))
        });
    }

    let purpose = "The temperature of the cut is off by a hundredth of a percent.";
    cases.add("sharp/near-edge/temperature", purpose, (cases.pick([2, 2, 4, 8]), 4), |dice, row| {
        let logits = dice.by_rank(|dice, rank| -0.6 * (rank as f32 + 0.5 * dice.uniform()));
        let filter = Params::OFF.with_temperature([0.7, 1.3][row / 2 % 2]);
        let edge = shares(&logits, filter, dice.semantics)[0];
        (logits, filter.with_top_p((edge + if row % 2 == 0 { 6e-6 } else { -6e-6 }) as f32))
    });

    cases.add("sharp/deep", "The cut is off by one token among hundreds.", (rows, 900), |dice, _| {
        let (logits, rank) = (dice.by_rank(|_, rank| -0.001 * rank as f32), 200 + dice.below(600));
        let params = at_rank(&logits, Params::OFF, dice.semantics, rank);
        (logits, params)
    });

    if cases.pick_sizes([false, true, true, true]) {
        let purpose = "The cut is off by one token in a row as long as a real one.";
        cases.add("sharp/full-size", purpose, (cases.pick([1, 1, 2, 4]), 154_856), |dice, row| {
            let logits =
                dice.by_rank(|dice, rank| if rank < 40 { 20.0 - 0.05 * rank as f32 } else { dice.uniform() });
            let params = at_rank(&logits, Params::OFF, dice.semantics, 3 + 9 * row);
            (logits, params)
        });
    }
}
