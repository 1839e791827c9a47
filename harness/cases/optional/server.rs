//! How servers call: rows with no seed, positions, slots, and padding rows.

use evidence::{Feature, Variation};
use samplegate_reference::Params;

use super::{Optional, Row, SHORT};
use crate::cases::rows::Dice;
use crate::digest::seeded_rng;

/// Enough for two equal runs to be no chance.
const DRAWS: usize = 64;

/// One row for the whole batch, so that two streams which are the same give the same draws. Its mass is spread over
/// some twenty tokens.
fn common_row(dice: &Dice) -> Vec<f32> {
    let mut dice = Dice::new(seeded_rng(0, "server"), dice.vocab, dice.semantics);
    dice.by_rank(|_, rank| -0.1 * rank as f32)
}

/// No two rows have the same settings.
fn own_settings(dice: &mut Dice, index: usize) -> Row {
    let params = Params {
        top_k: [9, 40, u32::MAX, 20, u32::MAX][index % 5],
        top_p: [1.0, 0.9, 0.75, 0.6, 1.0][index % 5],
        temperature: [1.0, 0.8, 1.3][index % 3],
        min_p: [0.0, 0.05][index % 2],
    };
    Row::new(dice.zipf(), params)
}

pub fn add(cases: &mut Optional) {
    use Variation::{Again, InSlots, LastAlone, PaddingRows, RowsReversed, Stepwise};
    let first = cases.cases.len();
    for (name, params) in [("off", Params::OFF), ("top-k", Params::OFF.with_top_k(16))] {
        let purpose =
            "A row with no seed changes a seeded one's draws, or shares its own with another call or row.";
        let make = move |dice: &mut Dice, index: usize| {
            let mut row = Row::new(common_row(dice), params);
            row.state.unseeded = index.is_multiple_of(2);
            row
        };
        let case =
            cases.add(format!("server/unseeded/{name}"), purpose, (4, SHORT), &[Feature::Unseeded], make);
        case.recipe.variations = vec![Again, RowsReversed, LastAlone];
    }

    let purpose = "A stream ignores its position, or keeps only some of its bits.";
    let case = cases.add("server/positions", purpose, (6, SHORT), &[Feature::Positions], |dice, index| {
        let mut row = Row { seed: Some(7), ..Row::new(common_row(dice), Params::OFF) };
        row.state.position = [0, 1 << 8, 1 << 16, 1 << 24, (1 << 16) - 130, 4093][index];
        row
    });
    case.recipe.variations = vec![Stepwise, RowsReversed];

    let purpose = "A setting or a seed is read by row, where the map gives a slot.";
    cases.add("server/slots", purpose, (6, SHORT), &[Feature::Slots], own_settings).recipe.variations =
        vec![InSlots];
    for rows in [1, 5] {
        let purpose = "The rows that fill a batch up to its captured size change the real ones.";
        let name = format!("server/padding-rows/b{rows}");
        cases.add(name, purpose, (rows, SHORT), &[Feature::PaddingRows], own_settings).recipe.variations =
            vec![PaddingRows];
    }
    cases.cases[first..].iter_mut().for_each(|case| case.recipe.draws = DRAWS);
}
