//! Settings in combination. The other families vary one thing at a time, and a fast path often needs two.

use samplegate_reference::{Params, Semantics};

use super::Catalogue;
use super::aim::{Filtering, at_rank};
use super::rows::{Dice, MASKED, hide, map};
use super::shapes::SHAPES;

pub fn add(cases: &mut Catalogue) {
    crowded_candidates(cases);
    greedy_near_ties(cases);
    if cases.size.is_interpreted() {
        return;
    }
    uniform_views(cases);
    if cases.size >= super::Size::Standard {
        last_of_k_dropped(cases);
        every_shape_at_length(cases);
    }
    let shapes = [(1, 20_011), (4, 700), (67, 90)];
    for filters in Filters::all().filter(|filters| filters.temperature || filters.min_p) {
        for shape in cases.pick([&[][..], &[], &shapes[1..2], &shapes]).iter().copied() {
            let name = format!("mixed/{}/b{}", filters.name(), shape.0);
            let purpose = "A route that only one set of filters takes, at one size, applies them otherwise.";
            cases.add(name, purpose, shape, move |dice, _| any_row(dice, filters)).needs_min_p =
                filters.min_p;
        }
    }
    for min_p in [false, true] {
        let filters = Filters { top_k: true, top_p: true, temperature: true, min_p };
        let shape = (cases.pick([0, 0, 70, 300]), 90);
        let purpose = "A block that serves several rows reads a parameter once.";
        let name = format!("batch/{}/{}", shape.0, filters.name());
        cases.add(name, purpose, shape, move |dice, _| any_row(dice, filters)).needs_min_p = min_p;
    }
}

/// Which filters are on.
#[derive(Clone, Copy)]
pub struct Filters {
    pub top_k: bool,
    pub top_p: bool,
    pub temperature: bool,
    pub min_p: bool,
}

impl Filters {
    pub fn all() -> impl Iterator<Item = Self> {
        (0..16).map(|bits| {
            let [top_k, top_p, temperature, min_p] = [1, 2, 4, 8].map(|bit| bits & bit != 0);
            Self { top_k, top_p, temperature, min_p }
        })
    }

    /// Such as `k+t`.
    pub fn name(self) -> String {
        let named = [(self.top_k, "k"), (self.top_p, "p"), (self.temperature, "t"), (self.min_p, "min-p")];
        let on: Vec<_> = named.into_iter().filter_map(|(is_on, name)| is_on.then_some(name)).collect();
        if on.is_empty() { "off".into() } else { on.join("+") }
    }

    /// As [`Self::of`], with p aimed at the token of this rank where top-p is on.
    pub fn aimed(self, row: &[f32], params: Params, semantics: Semantics, rank: usize) -> Params {
        let params = self.of(params);
        if self.top_p { at_rank(row, params, semantics, rank) } else { params }
    }

    /// `params`, less what is off.
    fn of(self, params: Params) -> Params {
        let pick = |is_on| if is_on { params } else { Params::OFF };
        Params {
            top_k: pick(self.top_k).top_k,
            top_p: pick(self.top_p).top_p,
            temperature: pick(self.temperature).temperature,
            min_p: pick(self.min_p).min_p,
        }
    }
}

fn any_row(dice: &mut Dice, filters: Filters) -> (Vec<f32>, Params) {
    let logits = match dice.below(5) {
        0 => dice.levels(),
        1 => dice.normal(-30.0, 2.0),
        2 => hide(dice.normal(10.0, 1.0), MASKED, |id| id % 3 != 1),
        _ => dice.zipf(),
    };
    let params = Params {
        top_k: 2 + dice.below(60) as u32,
        top_p: 0.3 + 0.69 * dice.uniform(),
        temperature: 0.3 + 1.7 * dice.uniform(),
        min_p: 0.01 + 0.3 * dice.uniform(),
    };
    (logits, filters.of(params))
}

/// Two-stage top-k takes a few candidates from each tile or thread, and hopes that the best are spread evenly.
fn crowded_candidates(cases: &mut Catalogue) {
    let purpose = "One tile or one thread holds more of the k best than it may hand on.";
    let all = [
        (20_011, 12),
        (20_011, 60),
        (20_011, 120),
        (20_011, 250),
        (70_001, 60),
        (70_001, 500),
        (140_009, 120),
    ];
    for &(vocab, k) in cases.pick_sizes([&[][..], &all[2..3], &all[2..3], &all]) {
        cases
            .add(format!("position/crowded/v{vocab}-k{k}"), purpose, (2, vocab), move |dice, row| {
                let (mut logits, step) = (map(dice.normal(0.0, 1.0), |logit| logit - 9.0), [1, 256][row]);
                for (rank, logit) in logits.iter_mut().skip(1030).step_by(step).take(2 * k).enumerate() {
                    *logit = -1e-3 * rank as f32;
                }
                (logits, Params::OFF.with_top_k(k as u32))
            })
            .at_its_size();
    }
}

fn greedy_near_ties(cases: &mut Catalogue) {
    if cases.size == super::Size::InterpretedQuick {
        return;
    }
    let purpose = "Greedy is taken for a small temperature, which lets a close second through.";
    for (name, sampled_row) in [("alone", None), ("beside-sampled", Some(1))] {
        cases.add(format!("temperature/greedy-{name}"), purpose, (4, 300), move |dice, row| {
            let gap = [4e-6, 0.1, 1e-4, 1e-2][row];
            let logits = dice.by_rank(|_, rank| 1.0 - gap * rank as f32);
            (logits, Params::OFF.with_temperature(if sampled_row == Some(row) { 0.8 } else { 0.0 }))
        });
    }
}

/// A shortcut needs every row of the batch to qualify.
fn uniform_views(cases: &mut Catalogue) {
    let [_, top_k, both] = Filtering::ALL.map(Filtering::usual);
    let off = Params::OFF;
    let all = [
        ("k1", off.with_top_k(1)),
        ("t0", off.with_temperature(0.0)),
        ("top-k", top_k),
        ("top-k-top-p", both),
        ("off", off),
    ];
    for (name, params) in all {
        let purpose = "The shortcut for one setting takes the rows to be contiguous.";
        cases
            .add(format!("padding/all-{name}"), purpose, (4, 300), move |dice, _| (dice.zipf(), params))
            .padded(20);
    }
}

fn last_of_k_dropped(cases: &mut Catalogue) {
    let purpose = "Top-p is skipped as negligible when k is small and p is near 1.";
    for k in [2, 3, 8, 16, 32] {
        cases.add(format!("top-k/{k}-with-high-p"), purpose, (3, 40), move |dice, row| {
            // The k-th token has this share, and the others have the rest in nearly equal parts.
            let last = [0.02, 0.008, 0.003][row];
            let depth = libm::logf(last * (k - 1) as f32 / (1.0 - last));
            let logits = dice.by_rank(|_, rank| {
                -1e-3 * rank as f32 + if rank + 1 < k { 0.0 } else { depth - 9.0 * (rank + 1 - k) as f32 }
            });
            (logits, Params::OFF.with_top_k(k as u32).with_top_p(1.0 - 1.2 * last))
        });
    }
}

fn every_shape_at_length(cases: &mut Catalogue) {
    let purpose =
        "A guess that only long rows get, such as a shortlist for a peaked row, is wrong for some shape.";
    let vocab = if cases.few_sizes { 65_537 } else { 66_001 };
    for filtering in Filtering::ALL {
        let make = move |dice: &mut Dice, row: usize| (SHAPES[row].2(dice), filtering.usual());
        cases.add(
            format!("vocab/{vocab}/every-shape-{}", filtering.name()),
            purpose,
            (SHAPES.len(), vocab),
            make,
        );
    }
}
