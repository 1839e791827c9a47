//! The rows that independence is tested on.

use samplegate_reference::Params;

use super::Test;
use super::battery::Battery;
use super::independence::{LAGS, RELATED_SEEDS};
use crate::cases::aim::at_rank;
use crate::cases::crossed::Filters;
use crate::cases::rows::Dice;
use crate::suite::{Pace, Suite};

/// Sixteen tokens that are nearly equally likely.
fn even(dice: &mut Dice) -> (Vec<f32>, Params) {
    (dice.by_rank(|_, rank| 0.02 * rank as f32), Params::OFF)
}

pub(super) fn add(battery: &mut Battery, level: Suite, pace: Pace) {
    let most_draws = battery.most_draws;
    let streams = battery.add(
        "streams",
        "Streams that repeat, or that follow one another across rows and related seeds.",
        (16, 1),
        even,
    );
    // Odd, so that s + 1 and s ^ 1 are different seeds.
    let first = streams.calls[0][0] | 1;
    streams.calls = vec![
        std::iter::once(first).chain(RELATED_SEEDS.iter().map(|(_, relative)| relative(first))).collect(),
    ];
    streams.draws_per_row = if pace == Pace::Interpreted {
        2048
    } else {
        level.pick(1 << 13, 1 << 16, 1 << 18).min(most_draws.max(2048))
    };
    streams.tests.extend(
        (0..RELATED_SEEDS.len())
            .map(Test::Seeds)
            .chain(LAGS.map(Test::Lag))
            .chain([Test::Overlap, Test::TooEven]),
    );

    // One draw a row may take a route of its own, which must filter too.
    let filtered = |dice: &mut Dice| {
        let row = dice.row(|_, id| if id < 16 { 0.02 * (id * 7 % 16) as f32 } else { -0.02 * id as f32 });
        let params = at_rank(&row, Params::OFF.with_top_k(20), dice.semantics, 15);
        (row, params)
    };
    let purpose = "A server draws once from each seed; small, close seeds give alike draws.";
    let firsts = battery.add("first-draws", purpose, (24, 1), filtered);
    let (start, calls) = (
        firsts.calls[0][0] % (1 << 20),
        if pace == Pace::Interpreted { 4 } else { level.pick(8, 64, 256).min(most_draws as u64 / 128) },
    );
    firsts.singly((calls, 128), |index| 1 + start + index).tests.push(Test::Neighbours);
    (firsts.calls[0][0], firsts.calls[1][0]) = (0, u64::MAX);

    if pace != Pace::Interpreted {
        long(battery, level);
    }
}

fn long(battery: &mut Battery, level: Suite) {
    // The longest lag is 4,096.
    let most_draws = battery.most_draws.max(1 << 13);
    let mut single =
        |name: &str, purpose, vocab, draws: usize, make: &dyn Fn(&mut Dice) -> _, tests: &[Test]| {
            let stream = battery.add(name, purpose, (vocab, 1), make);
            stream.calls[0].truncate(1);
            stream.draws_per_row = draws.min(most_draws) + 999;
            stream.tests.extend(tests);
        };
    let purpose = "A route's stream starts again with each launch, or its draws echo or avoid each other.";
    for filters in Filters::all().take(level.pick(1, 4, 4)) {
        let row = |dice: &mut Dice| {
            let (row, _) = even(dice);
            let params = filters.aimed(&row, Params::OFF.with_top_k(15), dice.semantics, 13);
            (row, params)
        };
        let draws =
            if filters.top_k == filters.top_p { level.pick(1 << 16, 1 << 20, 1 << 21) } else { 1 << 18 };
        let name = format!("long-stream/{}", filters.name());
        single(&name, purpose, 16, draws, &row, &[Test::Overlap, Test::Repeats]);
    }
    // Ranks follow ids, so that the digits are the same whichever order a sampler sums in.
    let wide = |dice: &mut Dice| (dice.row(|_, id| -1e-5 * id as f32), Params::OFF);
    let (purpose, draws) = ("One draw's fine bits tell of the next.", level.pick(1 << 12, 1 << 16, 1 << 16));
    single("wide-stream", purpose, 1024, draws, &wide, &[Test::Digits(true), Test::Digits(false)]);
}
