//! Both methods of verification against the rule, by summing over every draft and outcome.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::SeedableRng;
use samplegate_reference::{Distribution, Method, Params, Semantics, Speculation};

const VOCAB: u32 = 3;
const METHODS: [Method; 2] = [Method::TokenByToken, Method::Block];

fn row(logits: &[f32]) -> Distribution {
    Distribution::new(logits, &Params::OFF, &Semantics::default()).unwrap()
}

/// With masked tokens, and with few values, so that a draft's row often equals its target's.
fn rows(count: usize) -> impl Strategy<Value = Vec<Distribution>> {
    let logit = prop_oneof![Just(f32::NEG_INFINITY), Just(0.0), -3.0_f32..3.0];
    let logits = prop::collection::vec(logit, VOCAB as usize)
        .prop_filter("some logit is finite", |logits| logits.iter().any(|logit| logit.is_finite()));
    prop::collection::vec(logits.prop_map(|logits| row(&logits)), count)
}

fn sequences(length: usize) -> impl Iterator<Item = Vec<u32>> {
    (0..VOCAB.pow(length as u32))
        .map(move |number| (0..length).map(|place| number / VOCAB.pow(place as u32) % VOCAB).collect())
}

fn product(rows: &[Distribution], ids: &[u32]) -> f64 {
    rows.iter().zip(ids).map(|(row, &id)| row.probability(id)).product()
}

/// The probability that the round's outcome, completed from the target, is `tokens`.
fn completed(
    round: &Speculation,
    method: Method,
    target: &[Distribution],
    ids: &[u32],
    tokens: &[u32],
) -> f64 {
    let lengths = round.accepted(method).into_iter().enumerate();
    let each = lengths.filter(|&(length, _)| ids[..length] == tokens[..length]).map(|(length, chance)| {
        let next = round.next_token(method, length).into_iter().find(|token| token.0 == tokens[length]);
        chance * next.map_or(0.0, |token| token.1) * product(&target[length + 1..], &tokens[length + 1..])
    });
    each.sum()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn sampled_drafts_give_the_targets_product(target in rows(4), draft in rows(3), drafts in 0..=3_usize) {
        let possible: Vec<_> = sequences(drafts).filter(|ids| product(&draft, ids) > 0.0).collect();
        let mean = |of: &dyn Fn(&Speculation, &[u32]) -> f64| -> f64 {
            let round = |ids| Speculation::new(&target, Some(&draft), ids).unwrap();
            possible.iter().map(|ids| product(&draft, ids) * of(&round(ids), ids)).sum()
        };
        for method in METHODS {
            for tokens in sequences(4) {
                let found = mean(&|round, ids| completed(round, method, &target, ids, &tokens));
                prop_assert!((found - product(&target, &tokens)).abs() < 1e-12);
            }
            let first = mean(&|round, _| 1.0 - round.accepted(method)[0]);
            prop_assert!(drafts == 0 || (first - target[0].overlap(&draft[0])).abs() < 1e-12);
        }
        let [by_token, by_block] = METHODS.map(|method| {
            mean(&|round, _| round.accepted(method).iter().zip(0..).map(|(chance, n)| chance * f64::from(n)).sum())
        });
        prop_assert!(by_block > by_token - 1e-12);
    }

    #[test]
    fn fixed_drafts_give_the_targets_product(target in rows(4), ids in prop::collection::vec(0..VOCAB, 0..=3)) {
        let round = Speculation::new(&target, None, &ids).unwrap();
        for (method, tokens) in METHODS.into_iter().flat_map(|method| sequences(4).map(move |one| (method, one))) {
            let found = completed(&round, method, &target, &ids, &tokens);
            prop_assert!((found - product(&target, &tokens)).abs() < 1e-12);
        }
    }
}

#[test]
fn a_greedy_target_has_one_outcome() {
    let greedy = |logits: [f32; 3]| {
        Distribution::new(&logits, &Params::OFF.with_temperature(0.0), &Semantics::default()).unwrap()
    };
    let target = [[0.0, 1.0, 0.5], [2.0, 1.0, 0.5], [0.0, 1.0, 1.5]].map(greedy);
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(0);
    for (ids, outcome) in [(&[1, 0][..], &[1, 0, 2][..]), (&[1, 2], &[1, 0]), (&[0, 0], &[1]), (&[], &[1])] {
        for method in METHODS {
            assert_eq!(Speculation::new(&target, None, ids).unwrap().verify(method, &mut rng), outcome);
        }
    }
}

#[test]
fn a_missing_row_and_an_impossible_draft_are_refused() {
    let rows = [row(&[0.0, f32::NEG_INFINITY]), row(&[0.0, 0.0])];
    assert!(Speculation::new(&rows, None, &[0, 0]).is_none());
    assert!(Speculation::new(&rows, Some(&[]), &[0]).is_none());
    assert!(Speculation::new(&rows, Some(&rows), &[1]).is_none());
    assert!(Speculation::new(&rows, Some(&rows), &[0]).is_some());
}
