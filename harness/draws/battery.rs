//! The rows that draws are tested on, and how many draws each gets.

use evidence::Rules;
use samplegate_reference::{Distribution, Params};

use super::statistics::{draws_for, honest_bound};
use super::{Experiment, Settings, Test, long, routes, streams};
use crate::cases::aim::at_rank;
use crate::cases::rows::{Dice, MASKED, hide};
use crate::cases::specialised::shared_size;
use crate::checks::tolerance::EPSILON;
use crate::digest::seeded_rng;
use crate::suite::{Pace, Suite};

/// More than any battery has that could reject an honest sampler, so that α can be shared out before the battery is
/// sized by it.
const MOST_TESTS: usize = 220;
/// Of those, the tests on the user's own rows.
const MOST_OWN_ROWS: usize = 4;
/// A sampler that makes noise for each token of each draw holds this many numbers in a call.
const CALL_CELLS: usize = 1 << 24;

/// About how many experiments a small battery has, and so shares a budget among.
const EXPERIMENTS: usize = 32;
/// With fewer draws than this, an experiment shows too little to be worth its name.
const FEWEST_DRAWS: usize = 1024;
/// A draw on the executor costs about the same on any row up to this long.
const SHORT_ROW: usize = 8192;

/// What sizes a battery.
#[derive(Clone, Copy)]
pub struct Scope {
    pub suite: Suite,
    pub pace: Pace,
    pub settings: Settings,
    pub rules: Rules,
    pub seed: u64,
    /// How many batteries share α: one for each sampler and route.
    pub shares: usize,
    /// About how many draws the standard suite may make, where they are costly.
    pub budget: Option<usize>,
    /// There a draw costs little more on a long row than on a short one.
    pub is_on_card: bool,
}

impl Scope {
    /// One fast sampler under the default rules.
    pub fn new(suite: Suite, seed: u64) -> Self {
        Self {
            suite,
            pace: Pace::Fast,
            settings: Settings::default(),
            rules: Rules::default(),
            seed,
            shares: 1,
            budget: None,
            is_on_card: false,
        }
    }
}

pub(super) struct Battery {
    pub scope: Scope,
    /// The suite that sizes it, which is a smaller one where draws are costly.
    pub level: Suite,
    /// The margin, and the draws that it takes.
    usual: (f64, usize),
    /// The most draws that one experiment can afford.
    pub most_draws: usize,
    alpha: f64,
    pub experiments: Vec<Experiment>,
}

impl Battery {
    pub(super) fn new(scope @ Scope { suite, pace, settings, budget, .. }: Scope) -> Self {
        let is_cheap = pace == Pace::Fast && budget.is_none();
        let level = if is_cheap { suite } else { suite.pick(Suite::Quick, Suite::Quick, Suite::Standard) };
        let alpha = settings.alpha / (MOST_TESTS * scope.shares) as f64;
        let most_draws = budget
            .map_or(usize::MAX, |budget| (budget * suite.pick(1, 4, 16) / 4 / EXPERIMENTS).max(FEWEST_DRAWS));
        let usual = if pace == Pace::Interpreted { 0.1 } else { level.pick(0.03, 0.01, 0.005) };
        let margin =
            settings.margin.unwrap_or((honest_bound(alpha) / (most_draws as f64 - 1.0).sqrt()).max(usual));
        let draws = settings.count.unwrap_or(draws_for(margin, alpha));
        // What the gate file asks for is affordable.
        let most_draws = most_draws.max(draws);
        Self { scope, level, usual: (margin, draws), most_draws, alpha, experiments: Vec::new() }
    }

    fn affordable(&self, vocab: usize, draws: usize) -> usize {
        draws.min((self.most_draws / vocab.div_ceil(SHORT_ROW)).max(FEWEST_DRAWS / 4))
    }

    pub(super) fn add(
        &mut self,
        name: &str,
        purpose: &'static str,
        (vocab, draws): (usize, usize),
        make: impl Fn(&mut Dice) -> (Vec<f32>, Params),
    ) -> &mut Experiment {
        self.add_in_rows(name, purpose, (vocab, self.affordable(vocab, draws)), 4, make)
    }

    /// With one row to a call, since filtering a long row costs more than a call's draws from it.
    pub(super) fn add_long(
        &mut self,
        name: &str,
        purpose: &'static str,
        (vocab, draws): (usize, usize),
        make: impl Fn(&mut Dice) -> (Vec<f32>, Params),
    ) -> &mut Experiment {
        let draws = if self.scope.is_on_card { draws } else { self.affordable(vocab, draws) };
        self.add_in_rows(name, purpose, (vocab, draws), 1, make)
    }

    fn add_in_rows(
        &mut self,
        name: &str,
        purpose: &'static str,
        (vocab, draws): (usize, usize),
        rows: usize,
        make: impl Fn(&mut Dice) -> (Vec<f32>, Params),
    ) -> &mut Experiment {
        let name = format!("draws/{name}");
        let mut dice = Dice::new(seeded_rng(self.scope.seed, &name), vocab, self.scope.rules.semantics);
        let (mut row, params) = make(&mut dice);
        // Masked tokens change no probability, and make the row one of the lengths that the sampler is compiled for.
        if self.scope.pace == Pace::Specialised {
            row.resize(shared_size(vocab).max(vocab), MASKED);
        }
        let vocab = row.len();
        let exact = Distribution::new(&row, &params, &self.scope.rules.semantics)
            .expect("the battery's rows have answers");
        let calls = draws.div_ceil((CALL_CELLS / vocab).clamp(1, 1 << 20));
        self.experiments.push_mut(Experiment {
            calls: (0..calls).map(|_| (0..rows).map(|_| dice.seed()).collect()).collect(),
            draws_per_row: draws.div_ceil(calls * rows),
            name,
            purpose,
            row,
            params,
            exact,
            route: None,
            padding: 0,
            multiprocessors: None,
            margin: None,
            alpha: self.alpha,
            tail: 0,
            far: None,
            cut_slack: 0.0,
            tests: vec![Test::Support],
        })
    }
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

/// For rows of the user's, each with its name and its parameters.
pub fn for_own_rows(scope: Scope, rows: &[(String, Vec<f32>, Params)]) -> Vec<Experiment> {
    let mut battery = Battery::new(scope);
    for (name, row, params) in rows.iter().take(MOST_OWN_ROWS).filter(|_| scope.pace != Pace::Interpreted) {
        long::add_own(&mut battery, name, row, *params);
    }
    battery.experiments
}

pub fn battery(scope @ Scope { pace, .. }: Scope) -> Vec<Experiment> {
    let mut battery = Battery::new(scope);
    let (level, (margin, draws)) = (battery.level, battery.usual);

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
        64,
        off.with_top_k(50),
        Some(35),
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

    streams::add(&mut battery, level, pace);
    if pace != Pace::Interpreted {
        routes::add(&mut battery, level);
        routes::add_every_k(&mut battery);
        costly(&mut battery, level, margin, draws);
        long::add(&mut battery);
    }
    battery.experiments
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
        ("wide-32771", 32_771, level.pick(1 << 26, 1 << 29, 1 << 32), |dice| {
            (dice.by_rank(|_, rank| -3e-3 * rank.min(9000) as f32), Params::OFF.with_top_k(1000))
        }),
        ("wide-131101", 131_101, level.pick(0, 1 << 27, 1 << 31), |dice| {
            (dice.by_rank(|_, rank| -1e-5 * rank as f32), Params::OFF.with_top_k(20_000))
        }),
    ];
    let purpose = "Draws from a capped number of tokens; ids or noise that only go wrong in a long row.";
    for (name, vocab, cells, make) in rows.into_iter().filter(|row| row.2 > 0) {
        let fewer = battery.affordable(vocab, draws.min(cells / vocab));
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
    if level == Suite::Full && battery.scope.rules.strict {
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
            let battery = battery(Scope {
                rules,
                shares: 2,
                budget: (seed % 4 == 3).then_some(90_000),
                ..Scope::new(suite, seed)
            });
            let tests = battery.iter().flat_map(|experiment| &experiment.tests);
            let by_chance = tests.filter(|test| test.is_by_chance()).count();
            // The search lives on what is left.
            assert!(by_chance + MOST_OWN_ROWS < MOST_TESTS, "{by_chance}");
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
