//! A row's request, made from the values of its axes so that each penalty and ban falls on a token that matters.

use samplegate_reference::Edits;

use super::axis::Axis::{self, *};
use super::rows::ranked;
use crate::call::RowState;
use crate::cases::rows::Dice;

/// The lengths of a history that no axis sets.
pub const USUAL_HISTORY: [(Axis, f64); 2] = [(Prompt, 13.0), (Output, 19.0)];
/// Float16 holds this, and no penalty makes it overflow.
const LARGEST_LOGIT: f32 = 6e4;
/// The ends of the history have the best tokens to themselves, so that one which is not read shows.
const AT_ENDS: usize = 4;

pub fn clamp(row: &mut [f32]) {
    row.iter_mut().filter(|x| x.is_finite()).for_each(|x| *x = x.clamp(-LARGEST_LOGIT, LARGEST_LOGIT));
}

pub fn state(row: &[f32], dice: &mut Dice, value: impl Fn(Axis) -> Option<f64>) -> RowState {
    let count = |axis| value(axis).map(|count| count as usize);
    let finite = ranked(row);
    // Never banned, so that the row keeps an answer.
    let Some(spared) = finite.get(2).or(finite.last()).map(|&id| id as u32) else {
        return RowState::default();
    };
    let masked = (0..row.len()).filter(|&id| !row[id].is_finite());
    let ids: Vec<_> = finite.iter().copied().chain(masked).map(|id| id as u32).collect();
    let at = |rank: usize| ids[rank.min(ids.len() - 1)];

    let [mut prompt, mut output] = USUAL_HISTORY.map(|(axis, usual)| {
        let token = |place: usize| at(AT_ENDS + dice.below([3, 40, ids.len()][place % 3]));
        (0..count(axis).unwrap_or(usual as usize)).map(token).collect::<Vec<_>>()
    });
    for (history, [first, last]) in [(&mut prompt, [3, 1]), (&mut output, [2, 0])] {
        history.first_mut().into_iter().for_each(|id| *id = at(first));
        history.last_mut().into_iter().for_each(|id| *id = at(last));
    }
    let banned = |rank: usize| Some(at(rank)).filter(|&id| id != spared);
    // The last word alone follows the output. The others start with a token that does not end it.
    let word = |back: usize| {
        let start = match back {
            0 => &output[output.len().saturating_sub(1 + dice.below(3))..],
            _ => &[at(1)],
        };
        Some([start, &[banned(if back == 0 { 1 } else { 2 + back })?]].concat())
    };
    let bad_words = (0..count(BadWords).unwrap_or(0)).rev().filter_map(word).collect();
    let biased = ids.iter().take(count(Biases).unwrap_or(0)).rev();
    let others = || ids.iter().skip(1).copied().filter(|&id| id != spared);
    let edits = Edits {
        repetition: value(Repetition).unwrap_or(1.0) as f32,
        frequency: value(Frequency).unwrap_or(0.0) as f32,
        presence: value(Presence).unwrap_or(0.0) as f32,
        bias: biased.map(|&id| (id, 6.0 * dice.uniform() - 3.0)).collect(),
        allowed: count(Allowed).map(|count| others().take(count - 1).chain([spared]).collect()),
        bad_words,
        min_tokens: count(MinTokens).unwrap_or(0) as u32,
        stop_ids: banned(3).filter(|_| value(MinTokens).is_some()).into_iter().collect(),
        prompt,
        output,
    };
    RowState { edits, position: count(Position).unwrap_or(0) as u64, unseeded: false }
}
