use evidence::{Abilities, Rules};
use proptest::prelude::*;

use super::axis::Axis::{self, *};
use super::input::{Input, Variety};
use super::{Drawn, Way, rows, suspects};
use crate::pair::Pair;
use crate::suite::Pace;

fn way() -> Way {
    let abilities = Abilities {
        mask: true,
        mask_takes_temperature: true,
        mask_takes_min_p: true,
        sample: true,
        ..Abilities::default()
    };
    Way {
        name: None,
        routes: Vec::new(),
        rules: Rules::default(),
        abilities,
        pace: Pace::Fast,
        has_checkers: false,
        has_receipts: false,
        multiprocessors: 1,
        claims_multiprocessors: true,
    }
}

#[test]
fn the_shapes_take_in_all_of_the_catalogue() {
    let names: std::collections::BTreeSet<_> = (0..rows::count()).map(rows::name).collect();
    assert!(crate::cases::shapes::SHAPES.iter().all(|shape| names.contains(shape.0)));
}

#[test]
fn a_row_has_what_its_axes_ask_for() {
    let way = way();
    for (axis, value) in [
        (Best, 41.5),
        (Lead, 12.0),
        (Worst, -90.0),
        (Finite, 97.0),
        (TiesAtTop, 5.0),
        (TiesAtK, 7.0),
        (BestId, 5000.0),
    ] {
        let batch = Input::default().with(TopK, 20.0).with(axis, value).batch(&way, 0);
        let measured = rows::measured(batch.row(2), 20).into_iter().find(|(own, _)| *own == axis).unwrap().1;
        assert!((measured - value).abs() < 1e-5, "{axis:?}: {measured}");
    }
}

#[test]
fn rows_that_look_alike_differ_where_a_cheap_comparison_does_not_look() {
    let input = Input { variety: Variety::NearCopies, ..Input::default() }.with(Rows, 4.0);
    let batch = input.batch(&way(), 0);
    let best = |row| rows::ranked(batch.row(row))[0];
    assert_eq!(batch.row(0), batch.row(2));
    for row in [1, 3] {
        assert_ne!(batch.row(row), batch.row(0));
        assert_eq!((best(row), &batch.row(row)[..32]), (best(0), &batch.row(0)[..32]));
    }

    let odd = [(TopK, 7.0)].into();
    let batch = Input { variety: Variety::SameLogits, odd, ..input.with(TopK, 20.0) }.batch(&way(), 0);
    assert!((1..4).all(|row| batch.row(row) == batch.row(0)));
    assert_eq!(Vec::from_iter(batch.params.iter().map(|params| params.top_k)), [20, 7, 20, 7]);
}

#[test]
fn the_suspect_is_the_row_whose_draws_moved() {
    let sixteen_alike = Input { shape: rows::FOR_DRAWS[2], ..Input::default() };
    let batch = sixteen_alike.batch(&way(), 0);
    let even: Vec<i64> = (0..3 * 48).map(|draw| draw % 16).collect();
    let mut moved = even.clone();
    moved[48..96].iter_mut().for_each(|id| *id /= 2);
    let mut drawn = Drawn { ids: Pair { baseline: Some(even), candidate: moved }, failed: Vec::new() };
    let scores = suspects::scores(&batch, &drawn, &Default::default());
    assert!(matches!(scores[..], [(1, shift, misfit)] if shift > 0.1 && misfit > 5.0), "{scores:?}");
    // A row that has failed needs no further test.
    drawn.failed.push(1);
    assert!(suspects::scores(&batch, &drawn, &Default::default()).is_empty());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: proptest::test_runner::RngSeed::Fixed(13), ..Default::default() })]

    /// The search goes wherever operands lead it, and must never make a call that the contract forbids.
    #[test]
    fn any_input_is_a_valid_call(
        shape in 0..200_usize,
        vocab in 1..40_u32,
        values in prop::collection::vec((0..Axis::COMMON.len() + Axis::OPTIONAL.len(), prop_oneof![0.0..1.0_f64, -3.0..60.0_f64]), 0..6),
        variety in prop::sample::select(&[Variety::EveryShape, Variety::SameLogits, Variety::NearCopies]),
        is_twisted: bool,
        per_row in prop::sample::subsequence([&Axis::FILTERS[..], &Axis::OF_ROW].concat(), 0..5),
    ) {
        let start = Input { shape, variety, is_twisted, ..Input::default() }.with(Vocab, vocab.into());
        let mut input = values.into_iter().fold(start, |input, (axis, value)| input.with([&Axis::COMMON[..], &Axis::OPTIONAL].concat()[axis], value));
        input.ranges = per_row.iter().map(|&axis| (axis, axis.usual(input.vocab()))).collect();
        input.optional = per_row.into_iter().filter(|axis| Axis::FILTERS.contains(axis)).collect();
        let batch = input.batch(&way(), 0);
        prop_assert_eq!((batch.rows(), batch.vocab), (input.rows(), input.vocab()));
        prop_assert_eq!(batch.sha256(), input.batch(&way(), 0).sha256());
        for (&row, state) in &batch.states {
            prop_assert!(state.edits.validate(batch.vocab).is_ok(), "{state:?}");
            prop_assert!(batch.is_defined(row) || input.values.contains_key(&Undefined), "{state:?}");
        }
        for params in &batch.params {
            prop_assert!(samplegate_reference::cut(&vec![0.0; batch.vocab], params, &Default::default()).is_ok(), "{params:?}");
        }
    }
}
