use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rand::SeedableRng;
use samplegate_reference::{
    Distribution, Error, Params, Semantics, StageOrder, Ties, TopPMass, cut, cut_by_sorting, cut_rows,
};

const OFF: Params = Params::OFF;

fn kept(logits: &[f32], params: Params, semantics: Semantics) -> Vec<u32> {
    let fast = cut(logits, &params, &semantics).unwrap();
    assert_eq!(fast, cut_by_sorting(logits, &params, &semantics).unwrap());
    assert_eq!(fast.kept(), fast.kept_ids(logits).len());
    fast.kept_ids(logits)
}

fn plain(logits: &[f32], params: Params) -> Vec<u32> {
    kept(logits, params, Semantics::default())
}

fn rows() -> impl Strategy<Value = Vec<f32>> {
    let row = |logit: BoxedStrategy<f32>| {
        let length = prop_oneof![1_usize..40, 500_usize..3000];
        length.prop_flat_map(move |length| prop::collection::vec(logit.clone(), length))
    };
    let odd = prop::sample::select(vec![f32::NEG_INFINITY, -1e9, f32::MIN, 0.0, -0.0, 1e-45]);
    prop_oneof![
        row((-8.0_f32..8.0).boxed()),
        row((-3_i8..3).prop_map(f32::from).boxed()),
        row((0_u32..4).prop_map(|ulps| f32::from_bits(0x4100_0000 + ulps)).boxed()),
        row((-300.0_f32..0.0).boxed()),
        row(prop_oneof![odd, -2.0_f32..2.0].boxed()),
    ]
}

fn params() -> impl Strategy<Value = Params> {
    (
        prop::sample::select(vec![1.0_f32, 1.0, 0.0, 0.6, 1e-4, 30.0]),
        prop_oneof![Just(u32::MAX), 1_u32..8, 1_u32..3000],
        prop_oneof![prop::sample::select(vec![1.0_f32, 0.5, 0.25, 1e-30, 0.999_999_94]), 0.001_f32..1.0],
        prop_oneof![Just(0.0_f32), Just(0.0), Just(1.0), 0.0_f32..0.5],
    )
        .prop_map(|(temperature, top_k, top_p, min_p)| Params { temperature, top_k, top_p, min_p })
}

fn semantics() -> impl Strategy<Value = Semantics> {
    any::<[bool; 5]>().prop_map(|[all_k, all_p, joint, temperature_last, min_p_first]| Semantics {
        ties_k: if all_k { Ties::All } else { Ties::LowestId },
        ties_p: if all_p { Ties::All } else { Ties::Any },
        top_p_mass: if joint { TopPMass::Joint } else { TopPMass::Renormalised },
        order: StageOrder { temperature_last, min_p_first },
        ..Semantics::default()
    })
}

proptest! {
    #![proptest_config(Config { cases: 4000, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_fast_cut_is_the_definition(row in rows(), params in params(), semantics in semantics()) {
        let fast = cut(&row, &params, &semantics);
        prop_assert_eq!(fast, cut_by_sorting(&row, &params, &semantics));
        if let Ok(fast) = fast {
            prop_assert_eq!(fast.kept(), fast.kept_ids(&row).len());
        }
    }
}

/// Rows long enough for the sampled estimate: smooth, tied, peaked and masked, or built to mislead the sample.
fn long_rows() -> impl Strategy<Value = Vec<f32>> {
    let step = prop::sample::select(vec![0.0_f32, 0.004, 0.1, 0.5, 1.0, 8.0]);
    let offset = prop::sample::select(vec![0.0_f32, 20.0, -100.0, 255.0, -3000.0]);
    (any::<u64>(), 1025_usize..30_000, 0.1_f32..12.0, step, offset, 0_u8..6).prop_map(
        |(seed, length, spread, step, offset, shape)| {
            let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(seed);
            let mut uniform = || rng.next_u32() as f32 / u32::MAX as f32;
            let logit = |id: usize| {
                let (smooth, chance) = (spread * (uniform() + uniform() + uniform() - 1.5), uniform());
                let logit = match shape {
                    0 if chance < 0.001 => smooth + 12.0,
                    1 if chance < 0.97 => f32::NEG_INFINITY,
                    2 if id % 151 == 75 => -smooth.abs() - 9.0,
                    3 if id % 151 == 75 => 3.0 * spread,
                    _ => smooth,
                };
                offset + if step > 0.0 { (logit / step).round() * step } else { logit }
            };
            (0..length).map(logit).collect()
        },
    )
}

proptest! {
    #![proptest_config(Config { cases: 1200, max_shrink_iters: 50, rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..Config::default() })]

    #[test]
    fn so_it_is_on_long_rows(row in long_rows(), params in params(), semantics in semantics(), has_k: bool) {
        let params = if has_k { params } else { Params { top_k: u32::MAX, min_p: 0.0, ..params } };
        prop_assert_eq!(cut(&row, &params, &semantics), cut_by_sorting(&row, &params, &semantics));
    }

    /// A p that float32 sums cannot tell from the mass of a prefix.
    #[test]
    fn so_it_is_with_p_at_a_boundary(row in long_rows(), place in 0.0_f64..1.0, ulps in -2_i32..3) {
        let mut ranked: Vec<_> = row.iter().copied().filter(|logit| logit.is_finite()).map(f64::from).collect();
        ranked.sort_by(|a, b| b.total_cmp(a));
        let mass = |logits: &[f64]| logits.iter().map(|logit| (logit - ranked[0]).exp()).sum::<f64>();
        let p = (mass(&ranked[..=(place.powi(3) * ranked.len() as f64) as usize]) / mass(&ranked)) as f32;
        let params = OFF.with_top_p(f32::from_bits(p.to_bits().wrapping_add_signed(ulps)).min(1.0));
        let semantics = Semantics::default();
        prop_assert_eq!(cut(&row, &params, &semantics), cut_by_sorting(&row, &params, &semantics));
    }
}

#[test]
fn each_setting_changes_the_answer_as_documented() {
    let row = [0.35_f32, 0.25, 0.2, 0.05, 0.04, 0.04, 0.04, 0.03].map(f32::ln);
    let default = Semantics::default();
    let both = OFF.with_top_k(4).with_top_p(0.82);
    assert_eq!(plain(&row, both), [0, 1, 2]);
    assert_eq!(kept(&row, both, Semantics { top_p_mass: TopPMass::Joint, ..default }), [0, 1, 2, 3]);

    assert_eq!(plain(&row, OFF.with_top_k(5)).len(), 5);
    assert_eq!(kept(&row, OFF.with_top_k(5), Semantics { ties_k: Ties::All, ..default }).len(), 7);
    assert_eq!(plain(&row, OFF.with_top_p(0.87)).len(), 5);
    assert_eq!(kept(&row, OFF.with_top_p(0.87), Semantics { ties_p: Ties::All, ..default }).len(), 7);

    let ordered = |temperature_last, min_p_first| Semantics {
        order: StageOrder { temperature_last, min_p_first },
        ..default
    };
    let cold = OFF.with_temperature(0.1).with_top_p(0.7);
    assert_eq!((plain(&row, cold).len(), kept(&row, cold, ordered(true, false)).len()), (1, 3));
    let floor = OFF.with_min_p(0.5).with_top_p(0.7);
    assert_eq!((plain(&row, floor).len(), kept(&row, floor, ordered(false, true)).len()), (3, 2));
    assert_eq!(plain(&[1.0, 3.0, 3.0], OFF.with_temperature(0.0)), [1]);
}

#[test]
fn cuts_that_f64_cannot_see_are_settled() {
    let half = OFF.with_top_p(0.5);
    assert_eq!(plain(&[2.0; 4], half), [0, 1]);
    // A tail that underflows still tips the balance.
    assert_eq!(plain(&[2.0, 2.0, -1e9], half), [0, 1]);
    // These differ from an exact tie by one part in 1e45.
    assert_eq!(plain(&[0.0, -1e-45], half), [0]);
    assert_eq!(plain(&[1e-45, 0.0, 0.0, -1e-45], OFF.with_top_p(0.25)), [0]);
    assert_eq!(plain(&[0.0, 0.0, 0.0, -1e-45], OFF.with_top_p(0.75)), [0, 1, 2]);
    assert_eq!(plain(&[0.0, -1e-45], OFF.with_min_p(1.0)), [0]);
}

#[test]
fn p_of_one_keeps_every_finite_token_and_a_forced_token_stands_alone() {
    let row = [1e9, 0.0, f32::NEG_INFINITY, f32::MIN];
    assert_eq!(plain(&row, OFF), [0, 1, 3]);
    assert_eq!(plain(&row, OFF.with_top_p(0.999_999_94)), [0]);
}

#[test]
fn rows_with_no_answer_say_why() {
    let logits = [0.0, -f32::NAN, f32::INFINITY, 0.0, f32::NEG_INFINITY, f32::NEG_INFINITY];
    let errors = [Error::NotANumber { id: 1 }, Error::Infinite { id: 0 }, Error::NoFiniteLogit];
    assert_eq!(cut_rows(&logits, 2, &[OFF; 3], &Semantics::default()), errors.map(Err));
    assert_eq!(cut(&[], &OFF, &Semantics::default()), Err(Error::NoFiniteLogit));
}

#[test]
fn draws_follow_the_distribution_and_repeat_under_a_seed() {
    let row = [0.5_f32, 0.1, 0.3, 0.1].map(f32::ln);
    let distribution = Distribution::new(&row, &OFF.with_top_k(2), &Semantics::default()).unwrap();
    let draws: Vec<u32> = distribution.draws(1).take(80_000).collect();
    assert!(draws.iter().filter(|&&id| id == 0).count().abs_diff(50_000) < 600);
    assert!(draws.iter().all(|&id| id == 0 || id == 2));
    assert!(distribution.draws(1).take(80_000).eq(draws));
}
