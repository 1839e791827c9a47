//! The matrix that the split top-p fix was first gated on.

use super::Catalogue;
use super::aim::Filtering;
use super::rows::Dice;
use crate::digest::seeded_rng;

/// The vocabulary, and the token that is forced.
const ROWS: [(usize, usize); 2] = [(131_072, 13), (154_856, 154_842)];
/// A server's bias, and the same after a temperature of 0.6.
const FORCED: [(&str, f32); 2] = [("1e9", 1e9), ("1e9-over-0.6", 1e9 / 0.6)];
const SEEDS: [u64; 2] = [58_231, 42];

pub fn add(cases: &mut Catalogue) {
    let whole: Vec<_> = [4, 64].into_iter().flat_map(|batch| ROWS.map(|row| (batch, row))).collect();
    let small = [(1, (1024, 13)), (4, (1024, 1010))];
    let forced = cases.pick_sizes([
        vec![(1, ROWS[0]), small[1]],
        vec![(1, ROWS[0]), (1, ROWS[1]), small[1]],
        whole.clone(),
        whole.clone(),
    ]);
    for (batch, (vocab, token)) in forced {
        for (name, logit) in FORCED.into_iter().take(cases.pick_sizes([1, 2, 2, 2])) {
            let purpose =
                "A token forced with a huge logit: a pivot rounds up to it, and the whole row is masked.";
            cases.add(format!("forced/b{batch}-v{vocab}-{name}"), purpose, (batch, vocab), move |dice, _| {
                let mut logits = dice.normal(0.0, 1.0);
                logits[token] = logit;
                (logits, Filtering::TopP.usual())
            });
        }
    }
    for (batch, (vocab, _)) in
        cases.pick_sizes([vec![small[0]], vec![(1, ROWS[1]), small[1]], whole[..2].to_vec(), whole])
    {
        for seed in SEEDS {
            let purpose = "Flat full-size rows, where sums are longest and the cut is deepest.";
            // These rows have seeds of their own, which `--seed` does not change.
            cases.add(
                format!("ordinary/b{batch}-v{vocab}-seed{seed}"),
                purpose,
                (batch, vocab),
                move |dice, row| {
                    let rng = seeded_rng(seed, &format!("ordinary/{batch}/{vocab}#{row}"));
                    (Dice::new(rng, vocab, dice.semantics).normal(0.0, 1.0), Filtering::TopP.usual())
                },
            );
        }
    }
}
