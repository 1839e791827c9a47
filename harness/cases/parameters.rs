//! The whole range of k, p, the temperature and min-p. A batch shares one value, since dispatchers look at the
//! largest; `mixed` cases give each row its own.

use samplegate_reference::Params;

use super::Catalogue;
use super::aim::{Filtering, at_rank, mixed};
use super::rows::{Dice, MASKED, hide, map};

pub fn add(cases: &mut Catalogue) {
    top_k(cases);
    top_p(cases);
    temperature(cases);
    min_p(cases);
    let purpose = "One row's filters leak into another's.";
    cases.add("mixed/filters", purpose, (cases.pick([4, 8, 24, 24]), 1500), |dice, row| {
        let logits = dice.zipf();
        let params = mixed(dice, &logits, row);
        (logits, params)
    });
    let purpose = "The mask or the draw takes no more than some fixed number of tokens.";
    let shape = cases.pick([(1, 1024), (1, 9001), (1, 20_011), (2, 50_021)]);
    let flat = |dice: &mut Dice, _| (dice.normal(0.0, 0.5), Filtering::TopP.usual());
    cases.add("top-p/long-nucleus", purpose, shape, flat).recipe.draws = 128;
    let purpose = "A row with a filter switched off is filtered, or the first row's settings decide for all.";
    for filtering in Filtering::ALL {
        cases.add(
            format!("mixed/off-beside-{}", filtering.name()),
            purpose,
            (cases.pick([2, 3, 3, 5]), 700),
            move |dice, row| {
                (dice.normal(0.0, 9.0), if row % 2 == 0 { Params::OFF } else { filtering.usual() })
            },
        );
    }
    cases.add("mixed/all-off", "A call with no filter changes something.", (2, 700), |dice, _| {
        (dice.normal(0.0, 9.0), Params::OFF)
    });
}

/// Rows of three tempers, in turn.
fn tempered(dice: &mut Dice, row: usize) -> Vec<f32> {
    match row % 3 {
        0 => dice.zipf(),
        1 => dice.normal(0.0, 1.0),
        _ => dice.normal(-3.0, 5.0),
    }
}

fn top_k(cases: &mut Catalogue) {
    const VOCAB: u32 = 10_007;
    let all = [
        1,
        2,
        3,
        8,
        31,
        32,
        33,
        63,
        64,
        65,
        100,
        127,
        128,
        129,
        255,
        256,
        257,
        512,
        1023,
        1024,
        1025,
        2049,
        4097,
        8193,
        VOCAB - 1,
    ];
    let rows = cases.pick([1, 1, 2, 3]);
    for &k in
        cases.pick([&[1, 1025][..], &[1, 2, 33, 257, 1025, VOCAB - 1], &[1, 33, 257, 1025, VOCAB - 1], &all])
    {
        let purpose = "k is off by one, or capped at the size of a warp, a block or a buffer.";
        let filter = Params::OFF.with_top_k(k);
        cases.add(format!("top-k/{k}"), purpose, (rows, VOCAB as usize), move |dice, row| {
            (tempered(dice, row), filter)
        });
        cases.add(format!("top-k/{k}-with-p"), purpose, (rows, VOCAB as usize), move |dice, row| {
            (tempered(dice, row + 1), filter.with_top_p(0.9))
        });
    }
}

fn top_p(cases: &mut Catalogue) {
    let all =
        [1e-30, 1e-8, 1e-3, 0.05, 0.3, 0.5, 0.8, 0.9, 0.99, 0.999, 0.9999, 0.999_999, 1.0_f32.next_down()];
    let few = [1e-8, 0.5, 0.9999, 1.0_f32.next_down()];
    let rows = cases.pick([1, 3, 3, 3]);
    for &p in cases.pick([&[1e-8, 1.0_f32.next_down()][..], &few, &few, &all]) {
        let purpose = "A tiny p keeps nothing; a p near 1 is taken for off, or is never reached.";
        let filter = Params::OFF.with_top_p(p);
        let vocab = cases.pick([1024, 3001, 3001, 3001]);
        cases.add(format!("top-p/{p:?}"), purpose, (rows, vocab), move |dice, row| {
            (tempered(dice, row), filter)
        });
        cases.add(format!("top-p/{p:?}-with-k"), purpose, (rows.max(2), vocab), move |dice, row| {
            (
                if row == 0 { dice.head(&[3.0, 2.5, 1.0], -4.0) } else { tempered(dice, row) },
                filter.with_top_k([2, 40, 700][row]),
            )
        });
    }
}

fn temperature(cases: &mut Catalogue) {
    let all = [0.0, 1e-4, 0.01, 0.3, 0.6, 0.9, 0.99, 1.1, 1.5, 2.0, 100.0];
    let purpose =
        "The kept set ignores the temperature; a small one overflows, is clamped, or is taken for greedy.";
    for &temperature in cases.pick([&[0.6][..], &[0.0, 1e-4, 0.6, 2.0], &[0.0, 1e-4, 0.6, 2.0], &all]) {
        cases.add(
            format!("temperature/{temperature:?}"),
            purpose,
            (cases.pick([1, 3, 4, 6]), 600),
            move |dice, row| {
                // Odd rows are as close together as the temperature is small, so that it leaves more than one token.
                let scale = if row % 2 == 1 && temperature > 0.0 { temperature } else { 1.0 };
                let logits = map(dice.zipf(), |logit| logit * scale);
                let params =
                    Params::OFF.with_temperature(temperature).with_top_k([u32::MAX, u32::MAX, 12][row % 3]);
                let params = if row == 5 { params } else { at_rank(&logits, params, dice.semantics, 5) };
                (logits, params)
            },
        );
    }
    let purpose =
        "Greedy rows that hold -inf, beside sampled ones, turn into NaN; one temperature serves all rows.";
    cases.add("temperature/mixed", purpose, (cases.pick([2, 4, 6, 12]), 600), |dice, row| {
        let logits = hide(dice.zipf(), MASKED, |id| id % 3 == 0);
        let params = Params::OFF.with_temperature([0.0, 0.7, 1.0, 1.8][row % 4]);
        let params = if row % 3 == 0 { params } else { at_rank(&logits, params, dice.semantics, 4) };
        (logits, params)
    });
}

fn min_p(cases: &mut Catalogue) {
    let all = [1e-6, 0.001, 0.02, 0.1, 0.5, 0.99, 1.0];
    let purpose =
        "Min-p is absolute and not relative, comes at the wrong stage, or drops the best token's equals.";
    for &min_p in cases.pick([&[0.1][..], &[0.02, 1.0], &[0.02, 1.0], &all]) {
        let make = move |dice: &mut Dice, row: usize| {
            let logits = if row % 6 == 5 { dice.levels() } else { tempered(dice, row / 2) };
            let params = Params::OFF.with_min_p(min_p);
            let params =
                [params, params.with_top_p(0.6), params.with_temperature(0.6), params.with_top_k(9)][row % 4];
            (logits, params)
        };
        cases.add(format!("min-p/{min_p:?}"), purpose, (cases.pick([2, 4, 6, 12]), 800), make).with_min_p();
    }
    let make = |dice: &mut Dice, row: usize| {
        let logits = dice.zipf();
        let params =
            at_rank(&logits, Params::OFF.with_top_k([u32::MAX, 30][row / 3 % 2]), dice.semantics, 20);
        (logits, params.with_min_p([0.0, 0.2, 0.0][row % 3]))
    };
    cases
        .add(
            "min-p/mixed",
            "One batchmate's min-p changes another row.",
            (cases.pick([2, 3, 6, 6]), 800),
            make,
        )
        .with_min_p();
}
