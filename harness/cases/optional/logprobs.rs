//! Logprobs as outputs.

use evidence::Variation;
use samplegate_reference::Params;

use super::constraints::constrained;
use super::{HALVES, LONG, Optional, Row, SHORT};
use crate::cases::aim::Filtering;
use crate::cases::rows::{Dice, MASKED};

/// Each filter in turn, with and without a temperature.
fn params(index: usize) -> Params {
    let settings = [
        Params::OFF,
        Filtering::Both.usual().with_temperature(0.6),
        Params::OFF.with_top_k(3),
        Params::OFF.with_temperature(1.5),
        Params::OFF.with_top_p(0.7),
        Params::OFF.with_min_p(0.2).with_temperature(0.8),
    ];
    settings[index % settings.len()]
}

fn usual(dice: &mut Dice, index: usize) -> Row {
    Row::new(dice.zipf(), params(index))
}

pub fn add(cases: &mut Optional) {
    let first = cases.cases.len();
    let purpose = "Logprobs are taken before or after another stage than is declared.";
    let case = cases.add("logprobs/filters", purpose, (6, SHORT), &[], usual);
    case.recipe.variations =
        vec![Variation::Again, Variation::RowsReversed, Variation::InSlots, Variation::PaddingRows];

    let purpose = "A greedy row skips the softmax, or divides by its temperature of 0.";
    cases.add("logprobs/greedy", purpose, (3, SHORT), &[], |dice, index| {
        let logits = if index == 1 { dice.normal(-9.0, 2.0) } else { dice.zipf() };
        Row::new(logits, Params::OFF.with_temperature(0.0))
    });
    let purpose = "The drawn token is far down the row, and no others are asked for.";
    let flat = |dice: &mut Dice, _| Row::new(dice.normal(0.0, 0.5), Params::OFF);
    cases.add("logprobs/drawn-alone", purpose, (4, LONG), &[], flat).recipe.logprobs = Some(0);
    let purpose = "Equal tokens come twice among the likeliest, or get a rank outside their run.";
    cases.add("logprobs/ties", purpose, (4, SHORT), &[], |dice, index| {
        Row::new(dice.levels(), params(3 * index))
    });
    let purpose = "Fewer tokens are left than are asked for.";
    cases.add("logprobs/masked", purpose, (2, SHORT), &[], |dice, index| {
        Row::new(dice.head(&[1.0, -0.5, 0.25][..1 + 2 * index], MASKED), Params::OFF)
    });
    let purpose = "The sum overflows or underflows, or an epsilon is added before the logarithm.";
    cases.add("logprobs/scale", purpose, (4, SHORT), &[], |dice, index| {
        let logits = match index {
            0 => dice.normal(120.0, 2.0),
            1 => dice.normal(-300.0, 2.0),
            2 => dice.by_rank(|_, rank| -14.0 * rank as f32),
            _ => dice.by_rank(|dice, rank| if rank == 0 { 0.0 } else { -40.0 - dice.uniform() }),
        };
        Row::new(logits, Params::OFF)
    });
    let purpose = "The sum misses the ragged end of the row, or takes in its padding.";
    let case = cases.add("logprobs/long", purpose, (3, LONG), &[], |dice, index| {
        let logits = if index == 0 { dice.mass_at((0..dice.vocab).rev()) } else { dice.normal(-6.0, 1.0) };
        Row::new(logits, params(3 * index))
    });
    case.padded(9).recipe.logprobs = Some(20);
    let purpose = "Every token's logprob is asked for, which takes more than one tile.";
    cases.add("logprobs/all", purpose, (2, SHORT), &[], usual).recipe.logprobs = Some(SHORT);

    let purpose =
        "Raw logprobs are taken from logits that a penalty has changed in place, or processed ones are not.";
    let any = cases.any_edit();
    let penalised = |dice: &mut Dice, index: usize| constrained(dice, 2 * index + 1);
    cases.add("logprobs/penalised", purpose, (3, SHORT), &[any], penalised);
    for (dtype, name) in HALVES {
        let purpose = "The log-softmax is made, or returned, in the input's type.";
        let make = |dice: &mut Dice, index: usize| usual(dice, 3 * index);
        cases.add_typed(format!("logprobs/{name}"), purpose, (2, SHORT), dtype, make);
    }
    cases.cases[first..].iter_mut().for_each(|case| _ = case.recipe.logprobs.get_or_insert(5));
}
