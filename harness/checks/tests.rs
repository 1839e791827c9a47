use evidence::Check;
use proptest::prelude::*;
use samplegate_reference::{
    Distribution, Params, RanksBy, Semantics, StageOrder, Ties, TopPMass, cut_by_sorting,
};

use super::{Rules, Truth, drawn, mask};
use crate::cases::rows::{Dice, MASKED};
use crate::cases::shapes::SHAPES;
use crate::cases::{Size, catalogue};
use crate::digest::seeded_rng;

fn semantics() -> impl Strategy<Value = Semantics> {
    let ties = || prop::sample::select(&[Ties::Any, Ties::LowestId, Ties::All][..]);
    (ties(), ties(), any::<[bool; 4]>()).prop_map(
        |(ties_k, ties_p, [joint, logit, temperature_last, min_p_first])| Semantics {
            ties_k,
            ties_p,
            top_p_mass: if joint { TopPMass::Joint } else { TopPMass::Renormalised },
            ranks_by: if logit { RanksBy::Logit } else { RanksBy::Probability },
            order: StageOrder { temperature_last, min_p_first },
            batch_invariant: true,
        },
    )
}

fn params() -> impl Strategy<Value = Params> {
    let temperature = prop_oneof![3 => Just(1.0_f32), 1 => Just(0.0), 2 => 0.05_f32..3.0];
    let top_p = prop_oneof![Just(1.0_f32), 0.001_f32..1.0, 0.9_f32..1.0];
    let min_p = prop_oneof![4 => Just(0.0_f32), 1 => Just(1.0), 2 => 0.001_f32..1.0];
    (temperature, prop_oneof![Just(u32::MAX), 1_u32..40], top_p, min_p)
        .prop_map(|(temperature, top_k, top_p, min_p)| Params { temperature, top_k, top_p, min_p })
}

fn row() -> impl Strategy<Value = Vec<f32>> {
    (0..SHAPES.len(), 2_usize..200, any::<u64>()).prop_map(|(shape, vocab, seed)| {
        SHAPES[shape].2(&mut Dice::new(seeded_rng(seed, ""), vocab, Semantics::default()))
    })
}

fn exact(row: &[f32], params: &Params, semantics: &Semantics) -> Vec<f32> {
    let mut masked = row.to_vec();
    cut_by_sorting(row, params, semantics).unwrap().mask(&mut masked);
    masked
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 20_000, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_exact_answer_and_its_draws_pass_under_any_semantics(row in row(), params in params(), semantics in semantics()) {
        if let Some(truth) = Truth::new(&row, params, true, Rules { semantics, strict: true }) {
            let judged = mask::judge(&truth, &exact(&row, &params, &semantics));
            prop_assert_eq!(judged.failures, []);
            let ids: Vec<_> = Distribution::new(&row, &params, &semantics).unwrap().draws(1).take(300).map(i64::from).collect();
            prop_assert_eq!(drawn::judge(&truth, &ids), []);
        }
    }

    #[test]
    fn on_a_sharp_row_any_one_token_out_of_place_fails(row in row(), params in params(), semantics in semantics(), at: prop::sample::Index) {
        let semantics = Semantics { ranks_by: RanksBy::Logit, ..semantics };
        let (truth, id) = (Truth::new(&row, params, true, Rules { semantics, strict: true }), at.index(row.len()));
        if let Some(truth) = truth.filter(|truth| truth.is_sharp() && (row[id] / truth.divisor).is_finite() && truth.run_is_real(row[id] / truth.divisor)) {
            let mut output = exact(&row, &params, &semantics);
            output[id] = if output[id] == MASKED { row[id] } else { MASKED };
            prop_assert!(!mask::judge(&truth, &output).failures.is_empty());
        }
    }
}

/// The checks that keeping `kept` of `row` fails.
fn failed(row: &[f32], params: Params, semantics: Semantics, kept: &[usize]) -> Vec<Check> {
    let output: Vec<_> = (0..row.len()).map(|id| if kept.contains(&id) { row[id] } else { MASKED }).collect();
    let truth = Truth::new(row, params, false, Rules { semantics, strict: false }).unwrap();
    mask::judge(&truth, &output).failures.iter().map(|failure| failure.check).collect()
}

#[test]
fn on_the_edge_of_a_token_both_cuts_pass_and_no_other() {
    let (row, params) = ([0.4_f32, 0.3, 0.2, 0.1].map(f32::ln), Params::OFF.with_top_p(0.4));
    let outcomes = [&[][..], &[0], &[0, 1], &[0, 1, 2], &[1]]
        .map(|kept| failed(&row, params, Semantics::default(), kept));
    assert_eq!(outcomes, [vec![Check::Empty], vec![], vec![], vec![Check::Cut], vec![Check::Order]]);
}

#[test]
fn each_tie_rule_takes_its_own_answers_only() {
    let (row, params) = ([2.0, 1.0, 1.0, 1.0, 0.0], Params::OFF.with_top_k(2));
    let passes = |ties_k| {
        [&[0, 1][..], &[0, 3], &[0, 1, 2, 3]]
            .map(|kept| failed(&row, params, Semantics { ties_k, ..Semantics::default() }, kept).is_empty())
    };
    assert_eq!(
        [Ties::Any, Ties::LowestId, Ties::All].map(passes),
        [[true, true, false], [true, false, false], [false, false, true]]
    );
}

#[test]
fn only_a_sampler_that_ranks_by_probability_may_merge_or_lose_logits() {
    let by_logit = Semantics { ranks_by: RanksBy::Logit, ..Semantics::default() };
    for (row, k, kept) in [([0.0, 1e-8, -1.0], 1, &[0][..]), ([0.0, -200.0, -300.0], 2, &[0])] {
        assert_eq!(failed(&row, Params::OFF.with_top_k(k), Semantics::default(), kept), []);
        assert_ne!(failed(&row, Params::OFF.with_top_k(k), by_logit, kept), []);
    }
}

#[test]
fn the_bands_of_a_flat_full_size_row_are_those_of_the_documentation() {
    let row = Dice::new(seeded_rng(0, ""), 154_856, Semantics::default()).normal(0.0, 1.0);
    let truth = Truth::new(&row, Params::OFF.with_top_p(0.95), false, Rules::default()).unwrap();
    assert!((4.0e-6..4.5e-6).contains(&truth.strict_band) && (1.8e-2..1.9e-2).contains(&truth.band));
}

#[test]
fn the_catalogues_parameters_are_valid_and_sharp_cases_are_sharp() {
    for case in
        catalogue(Size::Standard, Semantics::default()).iter().filter(|case| case.rows * case.vocab < 1 << 20)
    {
        let batch = case.batch(3).unwrap();
        for (row, params) in batch.params.iter().enumerate() {
            params.validate().unwrap();
            let truth = Truth::new(batch.row(row), *params, false, Rules::default());
            assert!(truth.is_some() || case.name.starts_with("undefined/"), "{} row {row}", case.name);
            assert!(!case.name.starts_with("sharp/") || truth.unwrap().is_sharp(), "{} row {row}", case.name);
        }
    }
}
