//! Changes that go with any shape of row. A fault often needs two things at once, such as ties at the row's end.

use half::bf16;
use samplegate_reference::Params;

use super::axis::Axis;
use super::rows::{bend, ranked};
use super::way::Way;
use crate::cases::rows::{Dice, MASKED};

type Twist = fn(&mut [f32], &mut Dice, Params);

/// Each has the name of a catalogue family, so that a route which skips that family is spared it.
const OF_VALUES: [(&str, Twist); 8] = [
    ("ties/at-k", |row, dice, params| {
        // The run of equals starts at the k-th token, or before it.
        let start = (params.top_k as usize).saturating_sub(dice.below(3)).max(1);
        let ties = [2.0, 4.0, 9.0, 40.0, 300.0][dice.below(5)];
        bend(row, start, |axis| (axis == Axis::TiesAtK).then_some(ties))
    }),
    ("ties/at-top", |row, dice, _| set(row, Axis::TiesAtTop, [2.0, 3.0, 35.0][dice.below(3)])),
    ("ties/bf16", |row, _, _| {
        row.iter_mut().filter(|x| x.abs() < 1e38).for_each(|x| *x = bf16::from_f32(*x).to_f32())
    }),
    ("scale/negative", |row, dice, _| set(row, Axis::Best, [-0.25, -9.0, -130.0, 0.0][dice.below(4)])),
    ("scale/positive", |row, dice, _| set(row, Axis::Best, [1.5, 95.0, 800.0][dice.below(3)])),
    ("spread/dominant", |row, dice, _| set(row, Axis::Lead, f64::from(12.0 * dice.uniform().powi(2)))),
    ("masks/about-k-left", |row, dice, params| {
        set(row, Axis::Finite, f64::from((params.top_k + dice.below(4) as u32).saturating_sub(2).max(1)))
    }),
    ("masks/ends", |row, _, _| {
        let best = ranked(row).first().copied();
        [0, row.len() - 1].into_iter().filter(|&id| Some(id) != best).for_each(|id| row[id] = MASKED)
    }),
];

const OF_PLACES: [(&str, Twist); 5] = [
    ("position/last", |row, _, _| gather(row, (0..row.len()).rev())),
    ("position/first", |row, _, _| gather(row, 0..row.len())),
    ("position/one-lane", |row, dice, _| {
        gather(row, (dice.below(32)..row.len()).step_by([32, 128, 256, 1024][dice.below(4)]))
    }),
    ("position/ascending", |row, _, _| row.sort_by(f32::total_cmp)),
    // The token at the cut is the row's last, and the rest stay where they are.
    ("position/cut-last", |row, dice, params| {
        let ids = ranked(row);
        let rank =
            if (params.top_k as usize) < ids.len() { params.top_k as usize - 1 } else { dice.below(3) };
        ids.get(rank).into_iter().for_each(|&id| row.swap(id, row.len() - 1))
    }),
];

fn set(row: &mut [f32], axis: Axis, value: f64) {
    bend(row, 1, |other| (other == axis).then_some(value));
}

/// Moves the best tokens to these ids, the best first.
fn gather(row: &mut [f32], places: impl Iterator<Item = usize>) {
    const MOST_MOVED: usize = 64;
    let mut ids = ranked(row);
    ids.truncate(MOST_MOVED);
    for (rank, place) in places.take(ids.len()).enumerate() {
        let from = ids[rank];
        row.swap(from, place);
        ids.iter_mut().filter(|id| **id == place).for_each(|id| *id = from);
    }
}

/// About half of the rows get a change of values, and a third a change of places.
pub fn apply(row: &mut [f32], dice: &mut Dice, params: Params, way: &Way) {
    for (twists, odds) in [(&OF_VALUES[..], 2), (&OF_PLACES[..], 3)] {
        if let Some((_, twist)) =
            twists.get(dice.below(odds * twists.len())).filter(|one| way.takes_rows(one.0))
        {
            twist(row, dice, params);
        }
    }
}

/// Another row with the same length, ends and best token, as a cheap test for equal rows would see them.
pub fn near_copy(row: &mut [f32], kind: usize) {
    let (ids, middle) = (ranked(row), row.len() / 3..2 * row.len() / 3);
    let mut inside = ids.iter().skip(1).copied().filter(|id| middle.contains(id));
    let Some((good, poor)) = inside.next().zip(inside.next_back()) else { return };
    match kind % 2 {
        // This keeps the sum as well.
        0 => row.swap(good, poor),
        _ => row[poor] = row[ids[1]] / 2.0 + row[ids[0]] / 2.0,
    }
}
