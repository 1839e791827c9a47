//! Each set of filters, and each size of call, may have a draw of its own.

use samplegate_reference::Params;

use super::battery::Battery;
use super::{Partition, Test};
use crate::cases::crossed::Filters;
use crate::cases::rows::Dice;
use crate::suite::Suite;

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
