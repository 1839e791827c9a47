use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use samplegate_reference::{
    Basis, Distribution, EditOrder, EditRules, Edits, Error, History, Logprobs, Params, Semantics,
};

const BANNED: f32 = f32::NEG_INFINITY;
const VOCAB: u32 = 12;

fn applied(edits: &Edits, logits: &[f32]) -> Vec<f32> {
    edits.apply(logits, &EditRules::default()).unwrap().logits
}

#[test]
fn repetition_applies_once_by_the_logits_sign_and_frequency_for_each_time() {
    let history = Edits { prompt: vec![0, 0], output: vec![1, 1, 1, 2], ..Edits::NONE };
    let logits = [4.0, -4.0, 0.0, 4.0];
    assert_eq!(applied(&Edits { repetition: 2.0, ..history.clone() }, &logits), [2.0, -8.0, 0.0, 4.0]);
    assert_eq!(applied(&Edits { frequency: 0.5, ..history.clone() }, &logits), [4.0, -5.5, -0.5, 4.0]);
    assert_eq!(applied(&Edits { presence: 0.5, ..history }, &logits), [4.0, -4.5, -0.5, 4.0]);
}

#[test]
fn the_order_decides_which_sign_the_repetition_penalty_sees() {
    let edits =
        Edits { output: vec![0], repetition: 2.0, presence: 2.0, bias: vec![(0, -3.0)], ..Edits::NONE };
    let under = |bias_last, frequency_first| {
        let rules = EditRules { order: EditOrder { bias_last, frequency_first }, ..EditRules::default() };
        edits.apply(&[1.0], &rules).unwrap().logits[0]
    };
    assert_eq!([under(false, false), under(true, false)], [-6.0, -4.5]);
    assert_eq!([under(false, true), under(true, true)], [-8.0, -5.0]);
}

#[test]
fn bans_follow_the_history_and_no_bias_lifts_them() {
    let words = vec![vec![0], vec![4, 1], vec![3, 4, 2], vec![4, 4, 3]];
    let edits =
        Edits { prompt: vec![3], output: vec![4], bad_words: words, bias: vec![(0, 1e30)], ..Edits::NONE };
    assert_eq!(applied(&edits, &[0.0; 5]), [BANNED, BANNED, 0.0, 0.0, 0.0]);
    let rules = EditRules { bad_words_over: History::PromptAndOutput, ..EditRules::default() };
    assert_eq!(edits.banned(&rules).collect::<Vec<_>>(), [0, 1, 2]);

    let short =
        Edits { prompt: vec![0; 9], output: vec![0], min_tokens: 2, stop_ids: vec![1], ..Edits::NONE };
    assert_eq!(applied(&short, &[1.0, 2.0]), [1.0, BANNED]);
    assert_eq!(applied(&Edits { min_tokens: 1, ..short }, &[1.0, 2.0]), [1.0, 2.0]);
    assert_eq!(applied(&Edits { allowed: Some(vec![1]), ..Edits::NONE }, &[1.0, 2.0]), [BANNED, 2.0]);
}

#[test]
fn settings_out_of_range_are_refused() {
    let error = |edits: Edits| edits.validate(4).unwrap_err();
    assert_eq!(error(Edits { stop_ids: vec![4], ..Edits::NONE }), Error::UnknownId { id: 4, vocab: 4 });
    assert_eq!(error(Edits { repetition: 0.0, ..Edits::NONE }), Error::Repetition(0.0));
    assert_eq!(error(Edits { presence: BANNED, ..Edits::NONE }), Error::Penalty(BANNED));
    assert_eq!(error(Edits { bias: vec![(1, 1.0); 2], ..Edits::NONE }), Error::BiasedTwice { id: 1 });
    assert_eq!(error(Edits { bad_words: vec![vec![]], ..Edits::NONE }), Error::EmptyBadWord);
}

proptest! {
    #![proptest_config(Config { cases: 256, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() })]

    #[test]
    fn float32_arithmetic_lies_within_eight_roundings_of_each_size(
        logits in prop::collection::vec(-30.0_f32..30.0, VOCAB as usize),
        prompt in prop::collection::vec(0..VOCAB, 0..6),
        output in prop::collection::vec(0..VOCAB, 0..40),
        (repetition, frequency, presence, bias) in (0.3_f32..3.0, -2.0_f32..2.0, -2.0_f32..2.0, -100.0_f32..100.0),
    ) {
        let edits = Edits { prompt, output, repetition, frequency, presence, bias: vec![(3, bias)], ..Edits::NONE };
        let edited = edits.apply(&logits, &EditRules::default()).unwrap();
        for (id, mut logit) in (0..VOCAB).zip(logits) {
            let count = edits.output.iter().filter(|&&token| token == id).count() as f32;
            logit += if id == 3 { bias } else { 0.0 };
            if count > 0.0 || edits.prompt.contains(&id) {
                logit *= if logit > 0.0 { 1.0 / repetition } else { repetition };
            }
            logit = logit - frequency * count - presence * count.min(1.0);
            let size = edited.sizes.iter().find(|(other, _)| *other == id).map_or(0.0, |(_, size)| *size);
            prop_assert!((logit - edited.logits[id as usize]).abs() <= 4.0 * f32::EPSILON * size);
        }
    }

    #[test]
    fn processed_logprobs_are_those_of_the_distribution_that_is_drawn_from(
        logits in prop::collection::vec((-6_i8..6).prop_map(f32::from), 1..30),
        (top_k, top_p, temperature) in (1_u32..30, 0.1_f32..1.0, 0.3_f32..2.0),
    ) {
        let (params, semantics) = (Params { top_k, top_p, temperature, min_p: 0.0 }, Semantics::default());
        let logprobs = Logprobs::new(&logits, &Basis::Processed.params(&params), &semantics).unwrap();
        let drawn = Distribution::new(&logits, &params, &semantics).unwrap();
        for (&id, share) in drawn.ids().iter().zip(drawn.probabilities()) {
            prop_assert!((logprobs.of(id as usize).exp() - share).abs() < 1e-9);
        }
        for (place, id) in logprobs.top(logits.len()).into_iter().enumerate() {
            prop_assert!(logprobs.ranks(id as usize).contains(&(place + 1)));
            prop_assert_eq!(logprobs.of(id as usize).is_finite(), place < drawn.ids().len());
        }
    }
}
