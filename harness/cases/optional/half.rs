//! Logits in bfloat16 and float16. The values are exact, and all arithmetic on them is held to float32.

use evidence::Dtype;
use samplegate_reference::Params;

use super::{HALVES, LONG, Optional, Row, SHORT, best_alone};
use crate::call::rounded;
use crate::cases::aim::{Filtering, mixed};
use crate::cases::real;
use crate::cases::rows::{Dice, MASKED, map};

pub fn add(cases: &mut Optional) {
    for (dtype, name) in HALVES {
        let name = |variant: &str| format!("half/{name}/{variant}");
        let narrow = move |row: Vec<f32>| map(row, |logit| rounded(logit, dtype));

        let purpose = "Half precision has few values, so every cut falls among equals.";
        cases.add_typed(name("ties"), purpose, (8, SHORT), dtype, move |dice, index| {
            let logits = narrow(dice.normal([8.0, 60.0][index / 4], 2.0));
            let params = mixed(dice, &logits, index);
            Row::new(logits, params)
        });

        let purpose = "The softmax or the running sum is kept in the input's type.";
        let sums = move |dice: &mut Dice, index: usize| {
            let logits = if index == 1 { dice.normal(0.0, 1.0) } else { dice.zipf() };
            Row::new(logits, Params::OFF.with_top_p([0.95, 0.9, 0.5][index]))
        };
        cases.add_typed(name("sums"), purpose, (3, LONG), dtype, sums).padded(3);
        if cases.is_standard() {
            cases.add_typed(name("sums-full-size"), purpose, (2, 131_072), dtype, sums);
        }

        let purpose = "The division by the temperature rounds to the input's type, or overflows it.";
        cases.add_typed(name("temperature"), purpose, (4, SHORT), dtype, |dice, index| {
            let params =
                [Params::OFF, Filtering::Both.usual(), Params::OFF.with_min_p(0.05), Params::OFF][index];
            Row::new(dice.zipf(), params.with_temperature([0.7, 0.6, 1.3, 1e-4][index]))
        });

        let purpose = "The ends of the type's range, subnormals and -inf, read as another type's bits.";
        cases.add_typed(name("range"), purpose, (6, SHORT), dtype, move |dice, index| {
            let largest = if dtype == Dtype::Float16 { 65_504.0 } else { 3e38 };
            let logits = match index {
                0 => dice.normal(-300.0, 8.0),
                1 => dice.by_rank(|dice, rank| if rank == 0 { largest } else { dice.uniform() }),
                2 => dice.by_rank(|dice, rank| if rank < 30 { 4.0 * dice.uniform() } else { MASKED }),
                3 => dice.by_rank(|dice, rank| if rank < 30 { 4.0 * dice.uniform() } else { -largest }),
                4 => dice.normal(0.0, 1e-5),
                _ => dice.normal(120.0, 4.0),
            };
            Row::new(logits, if index < 2 { best_alone(index) } else { Params::OFF.with_top_k(7) })
        });

        let purpose = "The noise or the uniform of a draw is made in the input's type.";
        let case = cases.add_typed(name("noise"), purpose, (3, LONG), dtype, move |dice, index| {
            // Here a step of the type is 8, which swallows any noise.
            let coarse = if dtype == Dtype::Float16 { 8192.0 } else { 1024.0 };
            let logits = match index {
                0 => dice.head(&[0.0], -9.0),
                1 => dice.head(&[0.0], -7.0),
                _ => dice.head(&[coarse; 3], 0.0),
            };
            Row::new(logits, Params::OFF)
        });
        case.recipe.draws = 256;
    }
    if cases.is_standard() {
        let [(_, rows), _] = real::models();
        let shape = (rows.len(), rows[0].len());
        cases.add_typed(
            "half/bfloat16/real",
            "What a model really gives.",
            shape,
            Dtype::Bfloat16,
            move |_, index| Row::new(rows[index].clone(), Filtering::ALL[index % 3].usual()),
        );
    }
}
