//! The rows that draws are tested on, and how many draws each gets.

use samplegate_reference::{Distribution, Params};

use super::independence::{LAGS, RELATED_SEEDS};
use super::statistics::{draws_for, honest_bound};
use super::{Experiment, Partition, Settings, Test};
use crate::cases::aim::at_rank;
use crate::cases::crossed::Filters;
use crate::cases::rows::{Dice, MASKED, hide};
use crate::checks::Rules;
use crate::checks::tolerance::EPSILON;
use crate::digest::seeded_rng;
use crate::sampler::Pace;
use crate::suite::Suite;

/// More than any battery has, so that α can be shared out before the battery is sized by it.
const MOST_TESTS: usize = 200;
/// A sampler that makes noise for each token of each draw holds this many numbers in a call.
const CALL_CELLS: usize = 1 << 24;

struct Battery {
    seed: u64,
    rules: Rules,
    alpha: f64,
    experiments: Vec<Experiment>,
}

impl Battery {
    fn add(
        &mut self,
        name: &str,
        purpose: &'static str,
        (vocab, draws): (usize, usize),
        make: impl Fn(&mut Dice) -> (Vec<f32>, Params),
    ) -> &mut Experiment {
        const ROWS: usize = 4;
        let name = format!("draws/{name}");
        let mut dice = Dice::new(seeded_rng(self.seed, &name), vocab, self.rules.semantics);
        let (row, params) = make(&mut dice);
        let exact =
            Distribution::new(&row, &params, &self.rules.semantics).expect("the battery's rows have answers");
        let calls = draws.div_ceil((CALL_CELLS / vocab).min(1 << 20));
        self.experiments.push_mut(Experiment {
            calls: (0..calls).map(|_| (0..ROWS).map(|_| dice.seed()).collect()).collect(),
            draws_per_row: draws.div_ceil(calls * ROWS),
            name,
            purpose,
            row,
            params,
            exact,
            margin: None,
            alpha: self.alpha,
            tail: 0,
            tests: vec![Test::Support],
        })
    }
}

/// Sixteen tokens that are nearly equally likely.
fn even(dice: &mut Dice) -> (Vec<f32>, Params) {
    (dice.by_rank(|_, rank| 0.02 * rank as f32), Params::OFF)
}

/// `count` tokens of about this probability, and the rest of the mass on a few others.
fn with_tail(dice: &mut Dice, count: usize, probability: f64, spread: f32) -> (Vec<f32>, Params) {
    let heads = dice.vocab - count;
    let head_mass: f64 = (0..heads).map(|rank| libm::exp(-0.1 * rank as f64)).sum();
    let tail = libm::log(probability * head_mass / (1.0 - probability * count as f64)) as f32;
    let logit = |_: &mut Dice, rank: usize| {
        if rank < heads { -0.1 * rank as f32 } else { tail + spread * (rank - heads) as f32 / count as f32 }
    };
    (dice.by_rank(logit), Params::OFF)
}

/// `samplers` is how many are tested, since they share α.
pub fn battery(
    suite: Suite,
    pace: Pace,
    settings: Settings,
    rules: Rules,
    seed: u64,
    samplers: usize,
) -> Vec<Experiment> {
    let level =
        if pace == Pace::Fast { suite } else { suite.pick(Suite::Quick, Suite::Quick, Suite::Standard) };
    let alpha = settings.alpha / (MOST_TESTS * samplers) as f64;
    let margin = settings.margin.unwrap_or(if pace == Pace::Interpreted {
        0.1
    } else {
        level.pick(0.03, 0.01, 0.005)
    });
    let draws = settings.count.unwrap_or(draws_for(margin, alpha));
    let mut battery = Battery { seed, rules, alpha, experiments: Vec::new() };

    let mut filtered = |name, purpose, vocab, params: Params, aimed_rank: Option<usize>| {
        let make = |dice: &mut Dice| {
            let row = dice.zipf();
            let params = aimed_rank.map_or(params, |rank| at_rank(&row, params, dice.semantics, rank));
            (row, params)
        };
        battery.add(name, purpose, (vocab, draws), make).claim(margin);
    };
    let off = Params::OFF;
    filtered("three-tokens", "Draws stay in the support and ignore its weights.", 3, off, None);
    filtered("top-k", "The draw does not renormalise after top-k.", 100, off.with_top_k(50), None);
    filtered("top-p", "The token that crosses p gets only part of its mass.", 200, off, Some(70));
    filtered(
        "top-k-top-p",
        "The draw follows the two filters in another order than the mask.",
        40,
        off.with_top_k(20),
        Some(9),
    );
    filtered(
        "cold",
        "The temperature is off by a little, or applied twice.",
        40,
        off.with_temperature(0.7),
        Some(25),
    );
    filtered(
        "hot",
        "A temperature above 1 is clamped, or multiplied by.",
        40,
        off.with_temperature(1.6).with_top_k(30),
        None,
    );
    let masked = |dice: &mut Dice| {
        (hide(dice.by_rank(|_, rank| -200.0 - 0.05 * rank as f32), MASKED, |id| id % 4 != 1), off)
    };
    battery
        .add("masked", "Mass leaks to the neighbours of masked tokens.", (67, draws), masked)
        .claim(margin);
    let min_p = |dice: &mut Dice| (dice.by_rank(|_, rank| -0.2 * rank as f32), off.with_min_p(0.05));
    battery.add("min-p", "The draw does not renormalise after min-p.", (40, draws), min_p).claim(margin);

    // As deep a tail as an honest float32 sum leaves alone, with 25 hits due.
    let count = ((2.4 / (draws as f64 * EPSILON)) as usize).clamp(1, 64);
    let tail = |dice: &mut Dice| with_tail(dice, count, 25.0 / (draws * count) as f64, 0.01);
    let experiment =
        battery.add("far-tail", "Noise too coarse to reach unlikely tokens.", (count + 4, draws), tail);
    experiment.tail = count;
    experiment.claim(margin);

    let count = ((1.3 / (draws as f64 * EPSILON).powi(2)) as usize).clamp(65, 900).min(draws / 20);
    let rare = (6.0 / draws as f64).max(4.2 * (count * draws) as f64 * EPSILON * EPSILON);
    let grain = |dice: &mut Dice| with_tail(dice, count, rare, 0.2);
    let experiment = battery.add(
        "grain",
        "Uniforms of 16 bits, which starve some small tokens and feed others.",
        (count + 16, draws),
        grain,
    );
    experiment.tail = count;
    experiment.claim(margin);

    independence(&mut battery, level, pace);
    if pace != Pace::Interpreted {
        routes(&mut battery, level);
        costly(&mut battery, level, margin, draws);
    }
    battery.experiments
}

fn independence(battery: &mut Battery, level: Suite, pace: Pace) {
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
    streams.draws_per_row =
        if pace == Pace::Interpreted { 2048 } else { level.pick(1 << 13, 1 << 16, 1 << 18) };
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
    let (start, calls) =
        (firsts.calls[0][0] % (1 << 20), if pace == Pace::Interpreted { 4 } else { level.pick(8, 64, 256) });
    firsts.singly((calls, 128), |index| 1 + start + index).tests.push(Test::Neighbours);
    (firsts.calls[0][0], firsts.calls[1][0]) = (0, u64::MAX);

    if pace != Pace::Interpreted {
        let long = battery.add("long-stream", "A stream that starts again with each launch.", (16, 1), even);
        long.calls[0].truncate(1);
        long.draws_per_row = level.pick(1 << 16, 1 << 20, 1 << 21) + 999;
        long.tests.push(Test::Overlap);
    }
}

/// Each set of filters, and each size of call, may have a draw of its own.
fn routes(battery: &mut Battery, level: Suite) {
    let skewed = |filters: Filters| {
        move |dice: &mut Dice| {
            let row = dice.by_rank(|_, rank| -0.7 * libm::logf(rank as f32 + 1.0) - 0.2 * rank as f32);
            let params = filters.of(Params { top_k: 9, top_p: 1.0, temperature: 0.7, min_p: 0.02 });
            let params = if filters.top_p { at_rank(&row, params, dice.semantics, 4) } else { params };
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

/// Rows whose cost is their tokens times their draws, which is what a sampler with noise for each token pays.
fn costly(battery: &mut Battery, level: Suite, margin: f64, draws: usize) {
    type Make = fn(&mut Dice) -> (Vec<f32>, Params);
    let rows: [(&str, usize, usize, Make); 3] = [
        ("deep-nucleus", 1600, level.pick(1 << 24, 1 << 26, 1 << 30), |dice| {
            let row = dice.by_rank(|_, rank| -1e-4 * rank as f32);
            let params = at_rank(&row, Params::OFF, dice.semantics, 1500);
            (row, params)
        }),
        ("wide-32003", 32_003, level.pick(1 << 26, 1 << 29, 1 << 32), |dice| {
            (dice.by_rank(|_, rank| -3e-3 * rank.min(9000) as f32), Params::OFF.with_top_k(1000))
        }),
        ("wide-131101", 131_101, level.pick(0, 1 << 27, 1 << 31), |dice| {
            (dice.by_rank(|_, rank| -1e-5 * rank as f32), Params::OFF.with_top_k(20_000))
        }),
    ];
    let purpose = "Draws from a capped number of tokens; ids or noise that only go wrong in a long row.";
    for (name, vocab, cells, make) in rows.into_iter().filter(|row| row.2 > 0) {
        let fewer = draws.min(cells / vocab);
        let needed = honest_bound(battery.alpha) / (fewer as f64).sqrt();
        battery.add(name, purpose, (vocab, fewer), make).claim(if fewer < draws {
            margin.max(needed)
        } else {
            margin
        });
    }

    let flat = |dice: &mut Dice| (dice.by_rank(|_, rank| -1e-4 * rank as f32), Params::OFF);
    let purpose = "One token among many, at the end of a tile or a table, gets too much or too little.";
    battery
        .add("flat", purpose, (level.pick(300, 1100, 4200), level.pick(1 << 15, 1 << 18, 1 << 20)), flat)
        .add_sharp_tests();

    let purpose =
        "A uniform of exactly 0 or 1 picks a masked token, or none; a rare draw outside the support.";
    let ends = |dice: &mut Dice| {
        let row = vec![MASKED, 0.3, -0.4, 0.1, -1.0, -3.0];
        let params = at_rank(&row, Params::OFF.with_top_k(4), dice.semantics, 2);
        (row, params)
    };
    battery.add("endpoints", purpose, (6, level.pick(1 << 20, 1 << 26, 1 << 28)), ends);

    // A serial float32 sum loses this tail, so only the strict band rules that out.
    if level == Suite::Full && battery.rules.strict {
        let (count, probability) = (32_768, libm::exp(-18.5));
        let deep = |dice: &mut Dice| with_tail(dice, count, probability, 0.01);
        let shape = (count + 1, (30.0 / (probability * count as f64)) as usize);
        let experiment = battery.add(
            "deep-tail",
            "Float32 Gumbel noise, which cannot lift a token by more than 17.",
            shape,
            deep,
        );
        experiment.tail = count;
        experiment.tests.push(Test::FarTail);
    }
}

#[cfg(test)]
mod tests {
    use samplegate_reference::{Semantics, TopPMass};

    use super::*;
    use crate::checks::Truth;

    #[test]
    fn every_row_is_sharp_and_every_test_is_paid_for() {
        for (seed, suite) in (0..12).zip([Suite::Quick, Suite::Standard, Suite::Full].into_iter().cycle()) {
            let top_p_mass = if seed % 2 == 0 { TopPMass::Joint } else { TopPMass::Renormalised };
            let rules =
                Rules { semantics: Semantics { top_p_mass, ..Semantics::default() }, strict: seed > 5 };
            let battery = battery(suite, Pace::Fast, Settings::default(), rules, seed, 2);
            assert!(battery.iter().map(|experiment| experiment.tests.len()).sum::<usize>() <= MOST_TESTS);
            for experiment in battery {
                assert!(
                    Truth::new(&experiment.row, experiment.params, true, rules).unwrap().is_sharp(),
                    "{}",
                    experiment.name
                );
                assert_eq!(
                    experiment.tail > 0,
                    experiment.tests.contains(&Test::FarTail),
                    "{} in {suite:?}",
                    experiment.name
                );
            }
        }
    }
}
