//! The k best tokens, without a sort.

use crate::Ties;
use crate::row::{CHUNK, Row, Token, each_between, unordered};

/// The finite tokens that top-k leaves, by ascending id.
pub fn survivors(row: &Row, ties: Ties) -> Vec<Token> {
    let k = row.params.top_k as usize;
    let bound = lower_bound(row, k).max(f32::MIN);
    let mut tokens = Vec::with_capacity(2 * k);
    for (index, chunk) in row.logits.chunks(CHUNK).enumerate() {
        // Once there are k tokens, a later one that only equals the bound ranks behind them all.
        let floor = if tokens.len() >= k && ties != Ties::All { bound.next_up() } else { bound };
        if unordered(row.peaks[index]) >= floor {
            let keep = |at: usize| tokens.push(Token::new(chunk[at], (index * CHUNK + at) as u32));
            each_between(chunk, floor, row.max, keep);
        }
    }
    if tokens.len() > k {
        let last = *tokens.clone().select_nth_unstable(k - 1).1;
        tokens.retain(|&token| token <= last || (ties == Ties::All && token.logit() == last.logit()));
    }
    tokens
}

/// A lower bound on the k-th largest logit: the k-th largest of the maxima of disjoint groups.
fn lower_bound(row: &Row, k: usize) -> f32 {
    let kth_best = |mut peaks: Vec<i32>| {
        let place = peaks.len() - k;
        unordered(*peaks.select_nth_unstable(place).1)
    };
    if 2 * k <= row.peaks.len() {
        return kth_best(row.peaks.clone());
    }
    // Strided groups (every 2k-th token), so that the maxima vectorise.
    let mut stripes = row.logits.chunks(2 * k);
    let mut peaks = stripes.next().unwrap_or_default().to_vec();
    for stripe in stripes {
        for (peak, &logit) in peaks.iter_mut().zip(stripe) {
            *peak = if logit > *peak { logit } else { *peak };
        }
    }
    kth_best(peaks.into_iter().map(crate::row::ordered).collect())
}
