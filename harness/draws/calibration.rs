//! Measures the battery on samplers whose errors are known.

use evidence::{Status, TestResult};
use rand::Rng;
use rayon::prelude::*;

use super::{Experiment, Scope, Tally, Test, battery, evaluate};
use crate::digest::seeded_rng;
use crate::suite::Suite;

/// All but the case whose many draws only look for one outside the support.
fn experiments(suite: Suite, seed: u64) -> impl Iterator<Item = Experiment> {
    battery(Scope::new(suite, seed)).into_iter().filter(|one| one.tests != [Test::Support])
}

/// Draws as a plain float32 sampler does, with a serial sum and 24-bit uniforms, from shares that `skew` has changed.
fn results(experiment: &Experiment, skew: impl Fn(&mut [f64])) -> Vec<TestResult> {
    let (ids, mut shares) = (experiment.exact.ids(), experiment.exact.probabilities().to_vec());
    skew(&mut shares);
    let mut total = 0.0_f32;
    let cumulative: Vec<_> = shares
        .iter()
        .map(|&share| {
            total += share as f32;
            total
        })
        .collect();
    let mut tally = Tally::new(experiment);
    for &seed in experiment.calls.iter().flatten() {
        let mut rng = seeded_rng(seed, "calibration");
        let draw = |_| {
            let point = (rng.next_u32() >> 8) as f32 / (1 << 24) as f32 * total;
            i64::from(ids[cumulative.partition_point(|&sum| sum <= point).min(ids.len() - 1)])
        };
        tally.add(&(0..experiment.draws_per_row).map(draw).collect::<Vec<_>>());
    }
    evaluate(experiment, &tally, experiment.alpha)
}

fn passes(results: &[TestResult]) -> bool {
    results.iter().all(|result| result.status == Status::Pass)
}

fn honest_runs_pass(suite: Suite, seeds: u64, most_alarms: usize) {
    let run = |seed| {
        experiments(suite, seed).flat_map(|experiment| results(&experiment, |_| {})).collect::<Vec<_>>()
    };
    let runs: Vec<_> = (0..seeds).into_par_iter().map(run).collect();
    let alarms = runs.iter().filter(|run| !passes(run)).count();
    let p_values: Vec<_> = runs.iter().flatten().filter_map(|result| result.p_value).collect();
    let under = |level: f64| {
        p_values.iter().filter(|&&p_value| p_value < level).count() as f64 / p_values.len() as f64
    };
    println!(
        "{alarms} of {seeds} honest runs did not pass; of {} p-values, {:.5} are under 0.01 and {:.5} under 0.001",
        p_values.len(),
        under(0.01),
        under(0.001)
    );
    assert!(alarms <= most_alarms);
    // Neither too eager nor asleep. Tests on one row move together, so this is looser than a binomial's spread.
    assert!((0.005..0.015).contains(&under(0.01)));
}

/// The bound alone must refuse it, whatever the sharper tests say.
fn beyond_the_margin_never_passes(suite: Suite, seeds: u64) {
    let passed = |seed| {
        let experiment = experiments(suite, seed).nth(seed as usize % 6).unwrap();
        let shift = 1.001 * experiment.margin.unwrap();
        let results = results(&experiment, |shares| {
            let best = (0..shares.len()).max_by(|&a, &b| shares[a].total_cmp(&shares[b])).unwrap();
            let (own, scale) = (shares[best] + shift, 1.0 - shift / (1.0 - shares[best]));
            shares.iter_mut().for_each(|share| *share *= scale);
            shares[best] = own;
        });
        results.iter().filter_map(|result| result.bound).all(|bound| Some(bound) < experiment.margin)
    };
    let passed = (0..seeds).into_par_iter().filter(|&seed| passed(seed)).count();
    println!("{passed} of {seeds} runs at 1.001 times the margin passed");
    assert_eq!(passed, 0);
}

/// Of `seeds` runs.
fn temperature_errors_caught(suite: Suite, error: f64, seeds: u64) -> usize {
    let skew =
        |shares: &mut [f64]| shares.iter_mut().for_each(|share| *share = share.powf(1.0 / (1.0 + error)));
    let is_caught = |seed| {
        experiments(suite, seed)
            .any(|experiment| results(&experiment, skew).iter().any(|result| result.status == Status::Reject))
    };
    let caught = (0..seeds).into_par_iter().filter(|&seed| is_caught(seed)).count();
    println!("{suite:?}: a temperature error of {}% was caught in {caught} of {seeds} runs", 100.0 * error);
    caught
}

#[test]
fn the_quick_battery_is_calibrated() {
    honest_runs_pass(Suite::Quick, 100, 1);
    beyond_the_margin_never_passes(Suite::Quick, 60);
    assert_eq!(temperature_errors_caught(Suite::Quick, 0.03, 20), 20);
}

#[test]
#[ignore = "long: scripts/test-long runs it"]
fn the_standard_battery_is_calibrated() {
    // At α = 1e-3, more than 4 alarms in 1,000 runs has a chance of 0.4%.
    honest_runs_pass(Suite::Standard, 1000, 4);
    beyond_the_margin_never_passes(Suite::Standard, 1000);
    let caught =
        [0.002, 0.003, 0.005, 0.01].map(|error| temperature_errors_caught(Suite::Standard, error, 100));
    assert_eq!(caught[3], 100);
}
