//! Measures the cases on verifiers whose errors are known.

use anyhow::Result;
use evidence::{Status, TestResult};
use rand::Rng;
use rayon::prelude::*;
use samplegate_reference::Method;

use super::{Driver, Halt, Scope, Verification, cases, evaluate, exact};
use crate::call::{Batch, Drafts};
use crate::suite::Suite;

/// What an audit of a file with `verify` alone gives these cases.
const ALPHA: f64 = 5e-4;

fn all(suite: Suite, seed: u64, has_long_rows: bool) -> Vec<Verification> {
    let mut cases = cases(&Scope::new(suite, seed, ALPHA), &[exact::declaration()]);
    cases.retain(|case| has_long_rows || case.vocab() <= 8);
    cases
}

fn results(case: &Verification, verify: impl Fn(&Batch, &Drafts) -> Result<Vec<i64>>) -> Vec<TestResult> {
    let driver = Driver::new(case, &exact::declaration().declared).unwrap();
    evaluate(
        &driver.run(usize::MAX, &mut |logits, drafts| verify(logits, drafts).map_err(Halt::Error)).unwrap(),
    )
}

fn passes(results: &[TestResult]) -> bool {
    results.iter().all(|result| result.status == Status::Pass)
}

/// The methods take turns. The cases with long rows cost many times the rest, so one seed in 25 has them.
fn honest_runs_pass(suite: Suite, seeds: u64, most_alarms: usize) {
    let run = |seed: u64| {
        let method = [Method::TokenByToken, Method::Block][seed as usize % 2];
        let cases = all(suite, seed, seed.is_multiple_of(25));
        let verify = |logits: &Batch, drafts: &Drafts| exact::verify(method, logits, drafts);
        cases.iter().flat_map(|case| results(case, verify)).collect::<Vec<_>>()
    };
    let runs: Vec<_> = (0..seeds).into_par_iter().map(run).collect();
    let alarms = runs.iter().filter(|run| !passes(run)).count();
    let p_values: Vec<_> = runs.iter().flatten().filter_map(|result| result.p_value).collect();
    let under = |level: f64| p_values.iter().filter(|&&p| p < level).count() as f64 / p_values.len() as f64;
    println!(
        "{alarms} of {seeds} honest runs did not pass; of {} p-values, {:.5} are under 0.01 and {:.5} under 0.001",
        p_values.len(),
        under(0.01),
        under(0.001)
    );
    assert!(alarms <= most_alarms);
    // Exact binomials with a Bonferroni correction are conservative, so fewer than 1% is right.
    assert!((0.001..0.015).contains(&under(0.01)));
}

/// Token by token, with each chance of acceptance multiplied by 1 + `error`.
fn lenient(error: f64, logits: &Batch, drafts: &Drafts) -> Result<Vec<i64>> {
    exact::each_round(logits, drafts, |round, ids, rng| {
        let mut uniform = || (rng.next_u64() >> 11) as f64 / (1_u64 << 53) as f64;
        let (chances, mut reached) = (round.accepted(Method::TokenByToken), 1.0);
        let passes = |stop: &&f64| {
            let before: f64 = reached;
            reached -= **stop;
            uniform() * before < (1.0 + error) * reached
        };
        let accepted = chances[..ids.len()].iter().take_while(passes).count();
        let (tokens, mut left) = (round.next_token(Method::TokenByToken, accepted), uniform());
        let passed = tokens.iter().take_while(|token| {
            left -= token.1;
            left >= 0.0
        });
        [&ids[..accepted], &[tokens[passed.count().min(tokens.len() - 1)].0]].concat()
    })
}

/// The target's logits are multiplied by 1 + `error`.
fn cold(error: f64, logits: &Batch, drafts: &Drafts) -> Result<Vec<i64>> {
    let (mut logits, vocab) = (logits.clone(), logits.vocab);
    for request in logits.logits.chunks_mut(drafts.rows() * vocab) {
        request[..(drafts.steps + 1) * vocab].iter_mut().for_each(|logit| *logit *= 1.0 + error as f32);
    }
    exact::verify(Method::TokenByToken, &logits, drafts)
}

type Faulty = (&'static str, fn(f64, &Batch, &Drafts) -> Result<Vec<i64>>);
const LENIENT: Faulty = ("leniency", lenient);
const COLD: Faulty = ("temperature error", cold);

/// Of `seeds` runs.
fn caught(suite: Suite, (name, verify): Faulty, error: f64, seeds: u64) -> u64 {
    let is_caught = |seed| {
        let fails = |case| !passes(&results(case, |logits, drafts| verify(error, logits, drafts)));
        all(suite, seed, false).iter().any(fails)
    };
    let caught = (0..seeds).into_par_iter().filter(|&seed| is_caught(seed)).count() as u64;
    println!("{suite:?}: a {name} of {}% was caught in {caught} of {seeds} runs", 100.0 * error);
    caught
}

#[test]
fn the_quick_cases_are_calibrated() {
    honest_runs_pass(Suite::Quick, 20, 0);
    assert_eq!([0.0, 0.05].map(|error| caught(Suite::Quick, LENIENT, error, 5)), [0, 5]);
    assert_eq!(caught(Suite::Quick, COLD, 0.15, 5), 5);
}

#[test]
#[ignore = "long: scripts/test-long runs it"]
fn the_standard_cases_are_calibrated() {
    // At α = 5e-4, more than 3 alarms in 1,000 runs has a chance of 0.2%.
    honest_runs_pass(Suite::Standard, 1000, 3);
    let lenient = [0.002, 0.003, 0.005].map(|error| caught(Suite::Standard, LENIENT, error, 40));
    let cold = [0.01, 0.02, 0.03].map(|error| caught(Suite::Standard, COLD, error, 40));
    assert_eq!((lenient[2], cold[2]), (40, 40));
}

#[test]
fn a_case_comes_back_from_its_file_and_a_damaged_file_is_refused() {
    for case in all(Suite::Quick, 0, false) {
        let bytes = case.to_bytes().unwrap();
        let again = Verification::from_bytes(&bytes).unwrap().unwrap();
        assert_eq!((&again.requests, again.to_bytes().unwrap()), (&case.requests, bytes));
        for damage in
            [|case: &mut Verification| case.steps += 1, |case: &mut Verification| case.calls.clear()]
        {
            let mut damaged = Verification::from_bytes(&case.to_bytes().unwrap()).unwrap().unwrap();
            damage(&mut damaged);
            assert!(Verification::from_bytes(&damaged.to_bytes().unwrap()).is_err());
        }
    }
    assert!(Verification::from_bytes(b"no tensors").unwrap().is_none());
}
