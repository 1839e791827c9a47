//! Shapes of a row. Each is put through top-p, top-k and both.

use half::{bf16, f16};

use super::Catalogue;
use super::aim::Filtering;
use super::rows::{Dice, MASKED, hide, map};

/// A name, what it exposes, and how to make it.
pub type Shape = (&'static str, &'static str, fn(&mut Dice) -> Vec<f32>);

fn sorted(mut row: Vec<f32>) -> Vec<f32> {
    row.sort_by(f32::total_cmp);
    row
}

fn forced(dice: &mut Dice, logits: &[f32]) -> Vec<f32> {
    dice.by_rank(|dice, rank| logits.get(rank).copied().unwrap_or_else(|| dice.uniform()))
}

/// Eight equal best tokens, evenly spaced along the row.
pub fn spread_ties(dice: &mut Dice) -> Vec<f32> {
    let step = dice.vocab.div_ceil(8);
    hide(dice.normal(-20.0, 1.0), 5.0, |id| id % step == step / 2)
}

#[rustfmt::skip]
pub const SHAPES: &[Shape] = &[
    ("ties/levels", "A cut inside a long run of equal logits.", Dice::levels),
    ("ties/bf16", "The ties that real bfloat16 logits have.", |d| map(d.normal(8.0, 2.0), |x| bf16::from_f32(x).to_f32())),
    ("ties/f16", "Short runs of equals, as in float16.", |d| map(d.normal(60.0, 1.0), |x| f16::from_f32(x).to_f32())),
    ("ties/all-equal", "A search that needs a range to search in.", |d| vec![1.5; d.vocab]),
    ("ties/all-zero", "Zero as a marker, or as the start of a maximum.", |d| vec![0.0; d.vocab]),
    ("ties/plateau", "One token over a flat rest: the cut lies at the row's minimum.", |d| d.head(&[1.0], 0.0)),
    ("ties/spread", "Equal best tokens that are counted in separate tiles or slices.", spread_ties),
    ("ties/pairs", "Every value comes twice.", |d| d.by_rank(|_, rank| -0.2 * (rank / 2) as f32)),
    ("ties/signed-zeros", "-0 and +0, whose bits differ, are equal.", |d| d.row(|d, _| [0.0, -0.0, -1.0][d.below(3)])),
    ("ties/adjacent-floats", "Logits one float apart, which a coarse search merges.", |d| d.by_rank(|_, rank| f32::from_bits(0x41f0_0000 - rank as u32))),
    ("ties/cluster", "Many nearly equal values at the cut, among distant ones.", |d| d.by_rank(|d, rank| match rank { 0..3 => 6.0 + d.uniform(), 3..200 => 3.0 + 2e-3 * d.uniform(), _ => -9.0 * d.uniform() })),
    ("spread/normal", "The plain case.", |d| d.normal(0.0, 1.0)),
    ("spread/zipf", "A power law, like a model's output.", Dice::zipf),
    ("spread/narrow", "Nearly flat: every token matters.", |d| d.normal(0.0, 0.01)),
    ("spread/wide", "Most probabilities are tiny.", |d| d.normal(0.0, 6.0)),
    ("spread/steep", "Most probabilities underflow.", |d| d.normal(0.0, 60.0)),
    ("spread/uniform", "No tails, where a search expects a bell curve.", |d| d.row(|d, _| 8.0 * d.uniform())),
    ("spread/bimodal", "Two humps, which mislead a guess from mean and deviation.", |d| d.row(|d, id| d.uniform() + if id % 7 == 0 { 6.0 } else { -6.0 })),
    ("spread/heavy-tails", "Outliers on both sides.", |d| d.row(|d, _| 0.02 * (1.0 / d.uniform() - 1.0 / d.uniform()))),
    ("spread/skewed", "The best tokens are crowded together, over a long tail.", |d| d.row(|d, _| 5.0 * libm::logf(d.uniform()))),
    ("spread/dominant", "One token near 0.9 over a long tail: a search runs out of steps.", |d| { let top = libm::logf(15.0 * d.vocab as f32); forced(d, &[top]) }),
    ("spread/nearly-one-hot", "Twenty tokens of 1e-9 beside one near 1, which a float32 sum loses.", |d| d.by_rank(|_, rank| match rank { 0 => 0.0, 1..21 => -20.7 - 0.01 * rank as f32, _ => -45.0 - 1e-3 * rank as f32 })),
    ("scale/positive", "exp overflows unless the maximum is taken off.", |d| d.normal(120.0, 2.0)),
    ("scale/negative", "All logits under zero, as GPT-2's: exp underflows, and keys flip.", |d| d.normal(-300.0, 2.0)),
    ("scale/offset", "An offset that leaves few bits for the differences.", |d| d.normal(1e5, 2.0)),
    ("scale/negative-offset", "A row that lies under a typical sentinel.", |d| d.normal(-2e6, 3.0)),
    ("scale/tiny", "Differences far under any epsilon.", |d| d.normal(0.0, 1e-20)),
    ("scale/huge", "Squares and ranges overflow.", |d| d.row(|d, _| 3e38 * (2.0 * d.uniform() - 1.0))),
    ("scale/forced", "One forced token: adding to its logit changes nothing.", |d| forced(d, &[1e9])),
    ("scale/forced-pair", "Two tokens forced alike.", |d| forced(d, &[3e7, 3e7])),
    ("scale/forced-largest", "A token forced with the largest float.", |d| forced(d, &[f32::MAX])),
    ("masks/one-left", "A grammar leaves one token.", |d| d.head(&[-2.0], MASKED)),
    ("masks/two-left", "A grammar leaves two tokens, fewer than k.", |d| d.head(&[1.0, 0.0], MASKED)),
    ("masks/few-left", "A grammar leaves a handful.", |d| d.by_rank(|d, rank| if rank < 30 { 4.0 * d.uniform() } else { MASKED })),
    ("masks/scattered", "-inf in sums, means and differences.", |d| hide(d.normal(0.0, 2.0), MASKED, |id| id % 3 != 1)),
    ("masks/leading-run", "Whole tiles and slices of -inf come first.", |d| { let v = d.vocab; hide(d.normal(0.0, 2.0), MASKED, |id| id < v - v / 8 - 1) }),
    ("masks/trailing-run", "Whole tiles and slices of -inf come last.", |d| { let v = d.vocab; hide(d.normal(0.0, 2.0), MASKED, |id| id > v / 8) }),
    ("masks/one-sentinel", "One -1e9 stretches the range that a search must cover.", |d| { let v = d.vocab; hide(d.by_rank(|_, rank| -0.01 * rank as f32), -1e9, |id| id + 1 == v && v > 1) }),
    ("masks/lowest-float", "Tokens banned with the lowest float.", |d| hide(d.normal(0.0, 2.0), f32::MIN, |id| id % 2 == 1)),
    ("masks/mostly-sentinel", "Fewer real tokens than k, and the rest at -1e4.", |d| d.by_rank(|d, rank| if rank < 9 { 3.0 * d.uniform() } else { -1e4 })),
    ("position/ascending", "Each token beats the running maximum.", |d| sorted(d.normal(0.0, 2.0))),
    ("position/descending", "The first tile says nothing of the rest.", |d| map(sorted(d.normal(0.0, 2.0)), |x| -x)),
    ("position/first", "All the mass is in the first few ids.", |d| d.mass_at(0..)),
    ("position/last", "All the mass is in the ragged end of the row.", |d| d.mass_at((0..d.vocab).rev())),
    ("position/tile-edges", "The mass lies on both sides of the edges of tiles.", |d| { let tile = (d.vocab / 12).max(2).next_power_of_two(); d.mass_at((1..).flat_map(|n| [n * tile, n * tile - 1])) }),
    ("position/one-lane", "One thread holds all the best tokens.", |d| { let step = if d.vocab > 6200 { 256 } else { 32 }; d.mass_at((0..).map(|n| 5 + n * step)) }),
];

pub fn add(cases: &mut Catalogue) {
    let (short, long) = cases.pick([
        ((1, 1024), None),
        ((6, 1024), Some((1, 9001))),
        ((3, 2200), None),
        ((6, 777), Some((3, 20_011))),
    ]);
    for &(name, purpose, make) in SHAPES {
        for filtering in Filtering::ALL {
            let row = move |dice: &mut Dice, row| {
                let logits = make(dice);
                let params = filtering.setting(dice, &logits, row);
                (logits, params)
            };
            cases.add(format!("{name}/{}", filtering.name()), purpose, short, row);
            if let Some(long) = long {
                cases.add(format!("{name}/{}-long", filtering.name()), purpose, long, row);
            }
        }
    }
}
