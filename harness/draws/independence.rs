//! Tests that draws say nothing of each other: between seeds, and along a stream.

use std::collections::BTreeSet;

use evidence::TestResult;

use super::statistics::{binomial, contingency};
use super::{Experiment, Tally};
use crate::text::{figure, plural};

/// A seed that a careless generator mixes up with `seed`. The first row of the call has `seed` itself.
pub type Relative = fn(u64) -> u64;
pub const RELATED_SEEDS: [(&str, Relative); 5] = [
    ("two rows", |seed| seed.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)),
    ("seeds s and s + 1", |seed| seed.wrapping_add(1)),
    ("seeds that differ in bit 0", |seed| seed ^ 1),
    ("seeds s and s + 2^32", |seed| seed.wrapping_add(1 << 32)),
    ("seeds that differ in bit 63", |seed| seed ^ 1 << 63),
];

pub const LAGS: [usize; 7] = [1, 2, 3, 4, 32, 256, 1024];

fn independent(pairs: impl Iterator<Item = (i64, i64)> + Clone, alpha: f64) -> TestResult {
    // Tables are as fine as leaves about 100 pairs in a cell.
    let count = pairs.clone().count();
    let side = [16, 8, 4].into_iter().find(|side| 100 * side * side <= count).unwrap_or(2);
    let mut table = vec![0; side * side];
    let class = |id: i64| (id as usize % 16) * side / 16;
    pairs.for_each(|(first, second)| table[class(first) * side + class(second)] += 1);
    let (p_value, distance) = contingency(&table, side);
    TestResult::of_p_value(
        p_value,
        alpha,
        distance,
        format!("{} lie {} from independence", plural(count, "pair"), figure(distance)),
    )
}

pub fn between_seeds(experiment: &Experiment, ids: &[i64], related: usize, alpha: f64) -> TestResult {
    let other = &ids[(related + 1) * experiment.draws_per_row..][..experiment.draws_per_row];
    independent(ids.iter().copied().zip(other.iter().copied()), alpha)
}

/// No draw is in two pairs, so the pairs are independent of each other.
pub fn at_lag(ids: &[i64], stream_length: usize, lag: usize, alpha: f64) -> TestResult {
    let blocks = ids.chunks(stream_length).flat_map(|stream| stream.chunks_exact(2 * lag));
    independent(
        blocks.flat_map(|block| block[..lag].iter().copied().zip(block[lag..].iter().copied())),
        alpha,
    )
}

/// How often a draw of one stream equals a later one. With one degree of freedom, this sees a rare echo, or draws
/// that avoid each other. The lag that strays most is tested, with a Bonferroni correction.
pub fn repeats(tally: &Tally, ids: &[i64], alpha: f64) -> TestResult {
    // From the draws themselves, so that wrong frequencies are not taken for dependence.
    let chance: f64 = tally.counts.iter().map(|&count| (count as f64 / ids.len() as f64).powi(2)).sum();
    // Both ways to pair the draws at a lag with no draw in two pairs.
    let ways: Vec<_> =
        (1..=8).chain((4..=12).map(|bit| 1 << bit)).flat_map(|lag| [(lag, 0), (lag, lag)]).collect();
    let test = |&(lag, start): &(usize, usize)| {
        let blocks = ids[start..].chunks_exact(2 * lag);
        let pairs = (blocks.len() * lag) as u64;
        let equal =
            blocks.map(|block| block.iter().zip(&block[lag..]).filter(|(a, b)| a == b).count() as u64).sum();
        (binomial(equal, pairs, chance), lag, equal as f64 / pairs as f64)
    };
    let (p_value, lag, share) = ways.iter().map(test).min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
    let detail =
        format!("{} of the draws come again at lag {lag}, where {} are due", figure(share), figure(chance));
    TestResult::of_p_value((p_value * ways.len() as f64).min(1.0), alpha, (share - chance).abs(), detail)
}

/// Uniforms that share bits, or come from a weak recurrence, tie one id's fine position to another's coarse one.
pub fn digits(ids: &[i64], vocab: usize, low_first: bool, alpha: f64) -> TestResult {
    let high = move |id: i64| id.saturating_mul(16) / vocab as i64;
    let pair =
        |&[first, second]: &[i64; 2]| if low_first { (first, high(second)) } else { (high(first), second) };
    independent(ids.as_chunks().0.iter().map(pair), alpha)
}

/// How many draws of one stream `overlap` compares at a time.
pub const STRETCH: usize = 24;

/// A stretch that comes twice shows a short period, or streams that are shifts of one another.
pub fn overlap(experiment: &Experiment, ids: &[i64], alpha: f64) -> TestResult {
    let key = |stretch: &[i64]| stretch.iter().fold(0_u128, |key, &id| key << 5 | id as u128 & 31);
    let mut keys: Vec<_> =
        ids.chunks(experiment.draws_per_row).flat_map(|stream| stream.windows(STRETCH)).map(key).collect();
    let stretches = keys.len();
    keys.sort_unstable();
    keys.dedup();
    let repeats = stretches - keys.len();
    let by_chance = chance_of_a_match(experiment, stretches, STRETCH);
    let detail =
        format!("{repeats} of {} stretches of {STRETCH} draws come twice", crate::text::thousands(stretches));
    TestResult::of_p_value(
        if repeats == 0 { 1.0 } else { by_chance },
        alpha,
        repeats as f64 / stretches as f64,
        detail,
    )
}

/// Slots that share a stream draw alike, as when a second launch numbers its rows from 0 again.
pub fn slots(experiment: &Experiment, ids: &[i64], alpha: f64) -> TestResult {
    let mut streams = vec![Vec::<i64>::new(); experiment.calls[0].len()];
    for (draws, slot) in ids.chunks(experiment.draws_per_row).zip((0..streams.len()).cycle()) {
        streams[slot].extend(draws);
    }
    let (slots, length) = (streams.len(), streams[0].len());
    let repeats = slots - BTreeSet::from_iter(streams).len();
    let detail =
        format!("{repeats} of {} make the same {} as another", plural(slots, "slot"), plural(length, "draw"));
    let p_value = if repeats == 0 { 1.0 } else { chance_of_a_match(experiment, slots, length) };
    TestResult::of_p_value(p_value, alpha, repeats as f64 / slots as f64, detail)
}

/// A union bound. Two stretches agree, even if they overlap, with no more chance than the likeliest token has at each place.
fn chance_of_a_match(experiment: &Experiment, stretches: usize, length: usize) -> f64 {
    let likeliest = experiment.tokens().map(|(_, probability)| probability).fold(0.0, f64::max);
    ((stretches as f64).powi(2) / 2.0 * likeliest.powi(length as i32)).min(1.0)
}

/// The ids are those of pairs of equal calls.
pub fn again(experiment: &Experiment, ids: &[i64]) -> TestResult {
    let call = experiment.calls[0].len() * experiment.draws_per_row;
    let pairs = ids.chunks(2 * call).flat_map(|pair| pair.iter().zip(&pair[call..]));
    let (changed, draws) = (pairs.filter(|(first, second)| first != second).count(), ids.len() / 2);
    let detail =
        format!("{changed} of {} change when the call is made again", crate::text::plural(draws, "draw"));
    TestResult::new(changed > 0, changed as f64 / draws as f64, detail)
}
