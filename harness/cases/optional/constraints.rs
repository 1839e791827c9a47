//! Allowed ids, bad words and a minimum length. In most rows one token leads, and is banned or all but banned.

use evidence::{Feature, Variation};
use samplegate_reference::{Edits, Params};

use super::penalties::penalised;
use super::{LONG, Optional, Row, SHORT, best_alone, ranked, some_ids};
use crate::cases::rows::Dice;

fn led_by(dice: &mut Dice, token: u32, index: usize, edits: Edits) -> Row {
    let mut logits = dice.zipf();
    logits[token as usize] = 30.0;
    Row::edited(logits, best_alone(index), edits)
}

fn allowed(dice: &mut Dice, index: usize) -> Row {
    let ([mut best, a, b], last) = (some_ids(dice), dice.vocab as u32 - 1);
    best = [best, best, best, 0, last, best][index];
    let many = || (0..=last).filter(|&id| id != best).step_by(dice.vocab.div_ceil(700));
    let ids = match index {
        0 => vec![a, b],
        1 => vec![a, best, b],
        2 => vec![a],
        3 => vec![last, 32],
        4 => vec![0, 31],
        _ => many().chain([best]).collect(),
    };
    led_by(dice, best, index, Edits { prompt: vec![a], allowed: Some(ids), ..Edits::NONE })
}

fn bad_words(dice: &mut Dice, index: usize) -> Row {
    let [best, start, a, b, c, x] = some_ids(dice);
    let (output, bad_words) = match index {
        0 => (vec![], vec![vec![best]]),
        1 => (vec![a, b, c], vec![vec![c, best]]),
        2 => (vec![a, b, c], vec![vec![a, b, c, best]]),
        3 => (vec![a, b, c], vec![vec![b, best]]),
        4 => (vec![a, b, c], vec![vec![x, c, best]]),
        5 => (vec![a, b, c], vec![vec![b, x, best]]),
        6 => (vec![a, b, c], vec![vec![best, c], vec![c, best, x], vec![c, b, best]]),
        7 => (vec![a, b, c], vec![vec![x], vec![a, x], vec![a, a, a, x], vec![b, c, best]]),
        8 => (vec![a, b, c], vec![vec![b, c, best], vec![a, x]]),
        // These reach back into the prompt, and the last beyond it.
        9 => (vec![c], vec![vec![start, c, best]]),
        10 => (vec![], vec![vec![start, best]]),
        _ => (vec![c], vec![vec![c, x, start, c, best]]),
    };
    led_by(dice, best, index, Edits { prompt: vec![x, start], output, bad_words, ..Edits::NONE })
}

fn min_tokens(dice: &mut Dice, index: usize) -> Row {
    let [best, a, b, c] = some_ids(dice);
    let (prompt, length, min_tokens) =
        [(1, 0, 1), (2, 3, 4), (2, 4, 4), (1, 5, 4), (40, 1, 2), (3, 0, 0), (3, 1, 9)][index];
    let stop_ids = [vec![best], vec![b, c, best], vec![best, b]][index % 3].clone();
    let stop_ids = if index == 6 { vec![b, c] } else { stop_ids };
    let edits =
        Edits { prompt: vec![a; prompt], output: vec![a; length], min_tokens, stop_ids, ..Edits::NONE };
    led_by(dice, best, index, edits)
}

/// Every constraint with every penalty. The best tokens are banned, one of them against a large bias.
pub(super) fn constrained(dice: &mut Dice, index: usize) -> Row {
    let mut row = penalised(dice, index);
    let (ids, edits) = (ranked(&row.logits), &mut row.state.edits);
    let length = edits.output.len();
    edits.bias[0].1 = if index.is_multiple_of(2) { 100.0 } else { -100.0 };
    edits.allowed = (index % 3 != 2).then(|| ids[..200].iter().copied().filter(|&id| id != ids[3]).collect());
    edits.bad_words = vec![[&edits.output[length - 2..], &[ids[1]]].concat(), vec![ids[500], ids[4]]];
    (edits.min_tokens, edits.stop_ids) = ((length + 1 - index % 2) as u32, vec![ids[0], ids[5]]);
    row
}

pub fn add(cases: &mut Optional) {
    let purpose = "Ids outside the list are kept, or those in it lose their logits.";
    cases.add("constraints/allowed", purpose, (6, SHORT), &[Feature::Allowed], allowed);
    let purpose = "A bad word is matched at another place, in part, or against the prompt.";
    let case = cases.add("constraints/bad-words", purpose, (12, SHORT), &[Feature::BadWords], bad_words);
    case.recipe.variations = vec![Variation::InSlots];
    let purpose = "The minimum length is off by one, or counts the prompt.";
    let case = cases.add("constraints/min-tokens", purpose, (7, SHORT), &[Feature::MinTokens], min_tokens);
    case.recipe.variations = vec![Variation::InSlots];

    let bans = [Feature::Allowed, Feature::BadWords, Feature::MinTokens];
    let Some(any) = bans.into_iter().find(|&feature| cases.taken.has(feature)) else { return };
    let purpose = "A bias or a penalty lifts a ban, or a ban reaches another request.";
    let case = cases.add("constraints/batchmates", purpose, (7, SHORT), &[any], |dice, index| match index {
        3 => Row::new(dice.zipf(), Params::OFF),
        _ => constrained(dice, index),
    });
    case.recipe.variations = vec![Variation::RowsReversed, Variation::InSlots, Variation::PaddingRows];
    let purpose = "A ban stops at a tile's edge, or runs into the padding.";
    cases.add("constraints/long", purpose, (2, LONG), &[any], constrained).padded(5);
}
