//! The rows of an input: a shape, bent to the values of its axes.

use samplegate_reference::Params;

use super::axis::Axis;
use crate::cases::rows::{Dice, MASKED};
use crate::cases::shapes::SHAPES;

type Make = fn(&mut Dice, Params) -> Vec<f32>;

/// How far a cut lies from a token's edge: a few times the strict band.
const NEAR: f64 = 3e-5;

/// These come before the catalogue's. Most follow the row's settings, since a guard may fix those.
const OWN: [(&str, Make); 8] = [
    ("a power law", |dice, _| dice.zipf()),
    ("a few tokens", few_tokens),
    ("a gentle slope", |dice, _| {
        dice.by_rank(|_, rank| if rank < 400 { -8e-3 * rank as f32 } else { MASKED })
    }),
    ("sixteen alike", |dice, _| {
        dice.row(|_, id| if id < 16 { -0.02 * (id * 7 % 16) as f32 } else { MASKED })
    }),
    ("nearly flat", |dice, _| {
        dice.by_rank(|dice, rank| -(rank as f32 + 0.5 * dice.uniform()) / dice.vocab as f32)
    }),
    ("p at a token's edge", at_edge_of_p),
    ("a best token that is about p, over a flat tail", best_near_p),
    ("a token at min-p's edge", at_edge_of_min_p),
];
/// The shapes that draws are tested on: for wrong weights at the head, further down, and for dependence.
pub const FOR_DRAWS: [usize; 3] = [1, 2, 3];

/// Each of the search's own shapes comes again after this many of the catalogue's.
const TURN: usize = 2 * OWN.len();

pub fn count() -> usize {
    SHAPES.len().div_ceil(OWN.len()) * TURN
}

/// The shapes take turns, and the catalogue's families are dealt out, so that a few rows have many kinds.
fn entry(shape: usize) -> Result<usize, usize> {
    let (round, place) = (shape % count() / TURN, shape % TURN);
    match place.checked_sub(OWN.len()) {
        None => Ok(place),
        Some(place) => Err((place * (count() / TURN) + round) % SHAPES.len()),
    }
}

pub fn name(shape: usize) -> &'static str {
    entry(shape).map_or_else(|at| SHAPES[at].0, |at| OWN[at].0)
}

/// Whether the shape is built around the row's p, which must then stay as it is.
pub fn follows_p(shape: usize) -> bool {
    matches!(entry(shape), Ok(5 | 6))
}

pub fn make(shape: usize, dice: &mut Dice, params: Params) -> Vec<f32> {
    let row = match entry(shape) {
        Ok(at) => OWN[at].1(dice, params),
        Err(at) => SHAPES[at].2(dice),
    };
    // Such a logit over a temperature is no longer finite.
    let overflows =
        ![0.0, 1.0].contains(&params.temperature) && row.iter().any(|x| x.is_finite() && x.abs() > 1e30);
    if overflows { dice.zipf() } else { row }
}

/// Unequal, and at both ends of the row.
fn few_tokens(dice: &mut Dice, _: Params) -> Vec<f32> {
    let mut row = dice.by_rank(|_, rank| if rank < 10 { -0.35 * rank as f32 } else { MASKED });
    (row[0], row[dice.vocab - 1]) = (-0.9, -0.5);
    row
}

/// `weights` as logits that give them at the row's temperature, and the rest far below.
fn weighted(dice: &mut Dice, weights: &[f64], params: Params) -> Vec<f32> {
    let scale = if params.temperature == 0.0 { 1.0 } else { params.temperature };
    dice.by_rank(|_, rank| {
        scale * weights.get(rank).map_or(-60.0 - 1e-3 * rank as f32, |&one| libm::log(one) as f32)
    })
}

fn at_edge_of_p(dice: &mut Dice, params: Params) -> Vec<f32> {
    let (p, room) = (f64::from(params.top_p), dice.vocab.min(params.top_k as usize));
    let count = room.min((1.5 / p) as usize + 2 + dice.below(20));
    let kept = ((p * count as f64) as usize).clamp(1, count.max(2) - 1);
    let mass = (p + if dice.below(2) == 0 { NEAR } else { -NEAR }).clamp(1e-9, 1.0 - 1e-6);
    let group = |size: usize, mass: f64| {
        let sloped = move |rank: usize| 1.0 + 1e-3 * ((size - 1) as f64 / 2.0 - rank as f64) / size as f64;
        (0..size).map(move |rank| sloped(rank) * mass / size as f64)
    };
    let weights: Vec<_> = group(kept, mass).chain(group(count - kept, 1.0 - mass)).collect();
    weighted(dice, &weights, params)
}

/// A shortcut for peaked rows that leaves the tail out of the normaliser is wrong here.
fn best_near_p(dice: &mut Dice, params: Params) -> Vec<f32> {
    let (p, tail) = (f64::from(params.top_p).min(0.999), dice.vocab.min(params.top_k as usize).max(2) - 1);
    let best =
        (p + p.min(1.0 - p) * [-0.3, -0.02, 0.02][dice.below(3)]).max(1.5 / (tail + 1) as f64).min(0.9999);
    let share = |rank: usize| (1.0 - best) / tail as f64 * (1.05 - 0.1 * rank as f64 / tail as f64);
    let weights: Vec<_> = [best].into_iter().chain((0..tail).map(share)).collect();
    weighted(dice, &weights, params)
}

fn at_edge_of_min_p(dice: &mut Dice, params: Params) -> Vec<f32> {
    let edge = if params.min_p > 0.0 { f64::from(params.min_p) } else { 0.5 };
    let weights = [1.0, edge.sqrt(), (edge * 1.001).min(1.0), edge * 0.999, edge * 0.9, edge * 0.5];
    weighted(dice, &weights, params)
}

/// The ids of the finite logits, the best first.
pub fn ranked(row: &[f32]) -> Vec<usize> {
    let mut ids: Vec<_> = (0..row.len()).filter(|&id| row[id].is_finite()).collect();
    ids.sort_by(|&a, &b| row[b].total_cmp(&row[a]));
    ids
}

/// Sets what `value` gives, and keeps the rest of the row's shape.
pub fn bend(row: &mut [f32], top_k: usize, value: impl Fn(Axis) -> Option<f64>) {
    use Axis::*;
    let (count, level) =
        (|axis| value(axis).map(|count| count as usize), |axis| value(axis).map(|level| level as f32));
    let is_bent = Axis::OF_ROW.into_iter().any(|axis| value(axis).is_some());
    let ids = if is_bent { ranked(row) } else { Vec::new() };
    if let Some(&best) = ids.first() {
        let mut logits: Vec<_> = ids.iter().map(|&id| row[id] * level(Scale).unwrap_or(1.0)).collect();
        if let Some(head) = count(Head) {
            let top = logits[0];
            for (rank, logit) in logits.iter_mut().enumerate() {
                *logit = if rank < head { top - 0.5 * rank as f32 / head as f32 } else { *logit - 40.0 };
            }
        }
        for (start, ties) in [(top_k - 1, count(TiesAtK)), (0, count(TiesAtTop))] {
            let tied = logits.get(start).copied().unwrap_or(MASKED);
            logits.iter_mut().skip(start).take(ties.unwrap_or(0)).for_each(|logit| *logit = tied);
        }
        if let Some((lead, &second)) = level(Lead).zip(logits.get(1)) {
            logits[0] = second + lead;
        }
        logits.truncate(count(Finite).unwrap_or(usize::MAX));
        if let Some(top) = level(Best) {
            let old = logits[0];
            logits.iter_mut().for_each(|logit| *logit = *logit - old + top);
        }
        if let Some(floor) = level(Worst) {
            logits.iter_mut().for_each(|logit| *logit = logit.max(floor));
            *logits.last_mut().expect("one token is always left") = floor;
        }
        ids.iter().enumerate().for_each(|(rank, &id)| {
            row[id] = logits
                .get(rank)
                .filter(|logit| !logit.is_nan())
                .map_or(MASKED, |logit| logit.clamp(f32::MIN, f32::MAX))
        });
        count(BestId).into_iter().for_each(|id| row.swap(best, id.min(row.len() - 1)));
    }
    match count(Undefined) {
        Some(1) => row[row.len() / 2] = f32::NAN,
        Some(2) => row[row.len() / 2] = f32::INFINITY,
        Some(3) => row.fill(MASKED),
        _ => {}
    }
}

/// What the row has on the axes that [`bend`] sets.
pub fn measured(row: &[f32], top_k: usize) -> Vec<(Axis, f64)> {
    let ids = ranked(row);
    let Some((&best, &worst)) = ids.first().zip(ids.last()) else { return Vec::new() };
    let at = |rank: usize| row[ids[rank.min(ids.len() - 1)]];
    let equal_to = |level: f32| row.iter().filter(|&&logit| logit == level).count() as f64;
    vec![
        (Axis::Best, row[best].into()),
        (Axis::Lead, f64::from(at(0)) - f64::from(at(1))),
        (Axis::Worst, row[worst].into()),
        (Axis::Finite, ids.len() as f64),
        (Axis::TiesAtTop, equal_to(at(0))),
        (Axis::TiesAtK, equal_to(at(top_k - 1))),
        (Axis::BestId, best as f64),
    ]
}
