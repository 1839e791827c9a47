use evidence::{Abilities, Rules};
use proptest::prelude::*;

use super::axis::Axis::{self, *};
use super::input::{Input, Variety};
use super::{Way, rows};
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

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: proptest::test_runner::RngSeed::Fixed(13), ..Default::default() })]

    /// The search goes wherever operands lead it, and must never make a call that the contract forbids.
    #[test]
    fn any_input_is_a_valid_call(
        shape in 0..200_usize,
        vocab in 1..40_u32,
        values in prop::collection::vec((0..Axis::ALL.len(), prop_oneof![0.0..1.0_f64, -3.0..60.0_f64]), 0..6),
    ) {
        let start = Input { shape, variety: Variety::EveryShape, ..Input::default() }.with(Vocab, vocab.into());
        let input = values.into_iter().fold(start, |input, (axis, value)| input.with(Axis::ALL[axis], value));
        let batch = input.batch(&way(), 0);
        prop_assert_eq!((batch.rows(), batch.vocab), (input.rows(), input.vocab()));
        prop_assert_eq!(batch.sha256(), input.batch(&way(), 0).sha256());
        for params in &batch.params {
            prop_assert!(samplegate_reference::cut(&vec![0.0; batch.vocab], params, &Default::default()).is_ok(), "{params:?}");
        }
    }
}
