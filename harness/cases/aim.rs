//! Filters for a row: the three usual sets of them, and p aimed where only one cut is legal.

use samplegate_reference::{Distribution, Params, Semantics, TopPMass};

use super::rows::Dice;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filtering {
    TopP,
    TopK,
    Both,
}

impl Filtering {
    pub const ALL: [Self; 3] = [Self::TopP, Self::TopK, Self::Both];

    pub fn name(self) -> &'static str {
        ["top-p", "top-k", "top-k-top-p"][self as usize]
    }

    /// What servers are most often asked for.
    pub fn usual(self) -> Params {
        [
            Params::OFF.with_top_p(0.95),
            Params::OFF.with_top_k(50),
            Params::OFF.with_top_k(50).with_top_p(0.95),
        ][self as usize]
    }

    /// One of several settings, the most telling first.
    pub fn setting(self, dice: &mut Dice, row: &[f32], index: usize) -> Params {
        let (off, vocab, rank) = (Params::OFF, dice.vocab as u32, 1 + dice.below(12));
        let k = |k: u32| off.with_top_k(k.min(vocab - 1).max(1));
        match (self, index % 6) {
            (Self::TopP, 0) => at_rank(row, off, dice.semantics, rank),
            (Self::TopP, 3) => at_rank(row, off, dice.semantics, vocab as usize / 4),
            (Self::TopP, other) => off.with_top_p([0.0, 0.95, 0.5, 0.0, 0.999, 0.1][other]),
            (Self::TopK, other) => k([50, 1, vocab / 2, 2, vocab - 1, 7][other]),
            (Self::Both, 1) => at_rank(row, k(50), dice.semantics, rank),
            (Self::Both, 4) => at_rank(row, k(5), dice.semantics, 4),
            (Self::Both, other) => {
                k([20, 0, vocab / 2, 3, 0, 300][other]).with_top_p([0.95, 0.0, 0.9, 0.5, 0.0, 0.7][other])
            }
        }
    }
}

/// A different route, or no filter at all, for each row of a batch.
pub fn mixed(dice: &mut Dice, row: &[f32], index: usize) -> Params {
    [Filtering::TopK, Filtering::TopP, Filtering::Both]
        .get(index % 4)
        .map_or(Params::OFF, |filtering| filtering.setting(dice, row, index / 4))
}

/// The probabilities that p is a share of, likeliest first, as far as the other filters keep them.
pub fn shares(row: &[f32], params: Params, semantics: Semantics) -> Vec<f64> {
    let temperature = if semantics.order.temperature_last { 1.0 } else { params.temperature };
    let kept = params.with_top_p(1.0).with_temperature(temperature);
    let pool = match semantics.top_p_mass {
        TopPMass::Joint => Params::OFF.with_temperature(temperature),
        TopPMass::Renormalised if semantics.order.min_p_first => kept,
        TopPMass::Renormalised => kept.with_min_p(0.0),
    };
    let mut shares =
        Distribution::new(row, &pool, &semantics).map_or(vec![1.0], |pool| pool.probabilities().to_vec());
    shares.sort_unstable_by(|a, b| b.total_cmp(a));
    shares.truncate(samplegate_reference::cut(row, &kept, &semantics).map_or(1, |cut| cut.kept()));
    shares
}

/// Sets p to the middle of the token of this rank, counted from 0, or of the last one before it that has real mass.
pub fn at_rank(row: &[f32], params: Params, semantics: Semantics, rank: usize) -> Params {
    let shares = shares(row, params, semantics);
    let rank = shares.iter().take(rank + 1).rposition(|&share| share > 1e-4).unwrap_or(0);
    params.with_top_p((shares[..rank].iter().sum::<f64>() + shares[rank] / 2.0) as f32)
}
