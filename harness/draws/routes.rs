//! Each set of filters, and each size of call, may have a draw of its own.

use samplegate_reference::Params;

use super::battery::Battery;
use super::{Partition, Test};
use crate::cases::crossed::Filters;
use crate::cases::rows::Dice;
use crate::suite::Suite;

const EVERY_K: &[usize] =
    &[2, 4, 8, 16, 20, 32, 33, 64, 65, 100, 128, 129, 256, 257, 512, 513, 1024, 1025, 2048, 4096, 8193];
const EVERY_K_WITH_P: &[usize] = &[16, 32, 64, 128, 256, 512, 1024];

pub(super) fn add(battery: &mut Battery, level: Suite) {
    let skewed = |filters: Filters| {
        move |dice: &mut Dice| {
            let row = dice.by_rank(|_, rank| -0.7 * libm::logf(rank as f32 + 1.0) - 0.2 * rank as f32);
            let params = filters.aimed(
                &row,
                Params { top_k: 9, top_p: 1.0, temperature: 0.7, min_p: 0.02 },
                dice.semantics,
                4,
            );
            (row, params)
        }
    };
    for filters in Filters::all() {
        let (name, purpose) = (filters.name(), "The draw of one set of filters has other weights.");
        let shape = (12, level.pick(1 << 13, 1 << 17, 1 << 20));
        battery
            .add(&format!("filters/{name}"), purpose, shape, skewed(filters))
            .tests
            .push(Test::G(Partition::Id));

        if level > Suite::Quick && !filters.temperature && !filters.min_p {
            let peaked = |dice: &mut Dice| {
                let row = dice.by_rank(|_, rank| if rank == 0 { 0.0 } else { -6.5 - 0.1 * rank as f32 });
                let params = filters.aimed(&row, Params::OFF.with_top_k(8), dice.semantics, 5);
                (row, params)
            };
            let purpose = "One route's noise cannot reach unlikely tokens.";
            battery
                .add(&format!("peaked/{name}"), purpose, shape, peaked)
                .tests
                .push(Test::G(Partition::Rank));
        }

        let shape = match name.as_str() {
            "off" => (level.pick(4, 16, 128), 64),
            "t" => (level.pick(0, 512, 4096), 1),
            "k+t" => (level.pick(0, 8, 64), 128),
            "p+t" => (level.pick(0, 32, 256), 16),
            _ => continue,
        };
        if shape.0 > 0 {
            let purpose = "The shortcut for one draw a row has other weights.";
            let single = battery.add(&format!("single/{name}"), purpose, (12, 1), skewed(filters));
            let start = single.calls[0][0];
            single.singly(shape, |index| start.wrapping_add(index).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        }
    }
}

/// A kernel that fuses top-k with the draw has a path for each range of k, which mostly ends at a power of two.
pub(super) fn add_every_k(battery: &mut Battery) {
    /// The tokens times the draws of each row.
    const CELLS: usize = 1 << 25;
    let (alone, with_p, most_draws) = battery.level.pick(
        (&[2, 20, 100, 257, 1025][..], &[][..], 1 << 11),
        (EVERY_K, EVERY_K_WITH_P, 1 << 14),
        (EVERY_K, EVERY_K_WITH_P, 1 << 16),
    );
    let purpose = "The draw for one range of k takes fewer tokens, or more, or other weights.";
    let settings = alone.iter().map(|&k| (k, false)).chain(with_p.iter().map(|&k| (k, true)));
    for (k, top_p) in settings {
        let make = |dice: &mut Dice| {
            // Each token is a little less likely than the one before, so that one too many is often drawn.
            let row = dice.by_rank(|_, rank| -1.5 * rank as f32 / k as f32);
            let filters = Filters { top_k: true, top_p, temperature: false, min_p: false };
            let params = filters.aimed(&row, Params::OFF.with_top_k(k as u32), dice.semantics, k * 7 / 8);
            (row, params)
        };
        let (name, vocab) = (format!("k/{k}{}", if top_p { "-with-p" } else { "" }), k + k / 2 + 37);
        let experiment = battery.add(&name, purpose, (vocab, most_draws.min(CELLS / vocab)), make);
        let is_wanted =
            |test: &Test| matches!(test, Test::Support | Test::G(Partition::Rank) | Test::LastToken);
        experiment.add_sharp_tests().tests.retain(is_wanted);
    }
}
