//! The same rows put to the sampler in other ways.

use samplegate_reference::Params;

use super::aim::{Filtering, mixed};
use super::rows::Dice;
use super::{Catalogue, Variation};
use crate::digest::seeded_rng;

pub fn add(cases: &mut Catalogue) {
    use Variation::{AfterAnotherCall, Again, Crowded, InNewWorker, LastAlone, Queued, RowsReversed};
    let every = [Again, AfterAnotherCall, RowsReversed, LastAlone, Crowded];
    let variations = cases.pick([&[LastAlone][..], &every[..4], &every, &every]);
    // Ties show a rule that depends on the batch. Rows without them have one legal cut, and so one stream of draws.
    let row = |dice: &mut Dice, row: usize| if row.is_multiple_of(2) { dice.zipf() } else { dice.levels() };
    let shape = (cases.pick([2, 2, 4, 6]), cases.pick([600, 600, 2100, 2100]));

    let purpose = "A row's answer depends on its batchmates, its slot or an earlier call.";
    for filtering in Filtering::ALL {
        let case =
            cases.add(format!("invariant/{}", filtering.name()), purpose, shape, move |dice, index| {
                let logits = row(dice, index);
                let params =
                    filtering.setting(dice, &logits, if filtering == Filtering::Both { 1 } else { 0 });
                (logits, params)
            });
        case.recipe.variations = variations.into();
    }
    if cases.size.is_interpreted() {
        return;
    }
    let case = cases.add("invariant/mixed", purpose, (cases.pick([0, 0, 7, 17]), 500), |dice, index| {
        let logits = dice.zipf();
        let params = mixed(dice, &logits, index).with_temperature(if index == 1 { 0.0 } else { 1.0 });
        (logits, params)
    });
    case.recipe.variations = [&every[..], &[InNewWorker]].concat();

    let purpose = "Calls that are queued back to back hang, or see each other's scratch.";
    let queued = Queued(if cases.size == super::Size::Full {
        4000
    } else {
        if cases.few_sizes { 8 } else { cases.pick([0, 0, 20, 100]) }
    });
    for filtering in [Filtering::TopP, Filtering::Both] {
        let case = cases.add(
            format!("invariant/queued-{}", filtering.name()),
            purpose,
            (2, 2100),
            move |dice, _| (dice.zipf(), filtering.usual()),
        );
        case.recipe.variations = vec![queued];
    }

    let purpose = "A cache's key leaves out an input; a counter of calls wraps, and stale marks come back.";
    for (name, rows, min_p) in [("in-turn", cases.pick([0, 0, 15, 270]), false), ("in-turn-min-p", 15, true)]
    {
        let make = move |dice: &mut Dice, row| one_change_at_a_time(dice, row, min_p);
        let case = cases.add(format!("invariant/{name}"), purpose, (rows, 600), make);
        (case.needs_min_p, case.recipe.variations) = (min_p, vec![Variation::InTurn]);
    }
}

/// Each row differs from the one before in its seed and in at most one other input.
fn one_change_at_a_time(dice: &Dice, row: usize, min_p: bool) -> (Vec<f32>, Params) {
    let changes = |input: usize| (row + input) / 5;
    // Rows share their logits, so those cannot come from a row's own dice.
    let rng = seeded_rng(changes(0) as u64, "invariant/in-turn");
    let params = Params {
        top_k: [7, 40, 20][changes(1) % 3],
        top_p: [0.6, 0.9, 1.0, 0.75][changes(2) % 4],
        temperature: [0.5, 2.0, 1.0][changes(3) % 3],
        min_p: if min_p { [0.0, 0.5][changes(4) % 2] } else { 0.0 },
    };
    (Dice::new(rng, dice.vocab, dice.semantics).zipf(), params)
}
