//! The same rows put to the sampler in other ways.

use super::aim::{Route, mixed};
use super::rows::Dice;
use super::{Catalogue, Variation};

pub fn add(cases: &mut Catalogue) {
    use Variation::{AfterAnotherCall, Again, Crowded, InNewWorker, LastAlone, Queued, RowsReversed};
    let every = [Again, AfterAnotherCall, RowsReversed, LastAlone, Crowded];
    let variations = cases.pick([&[LastAlone][..], &every[..4], &every, &every]);
    // Ties show a rule that depends on the batch. Rows without them have one legal cut, and so one stream of draws.
    let row = |dice: &mut Dice, row: usize| if row.is_multiple_of(2) { dice.zipf() } else { dice.levels() };
    let shape = (cases.pick([2, 2, 4, 6]), cases.pick([600, 600, 2100, 2100]));

    let purpose = "A row's answer depends on its batchmates, its slot or an earlier call.";
    for route in Route::ALL {
        let case = cases.add(format!("invariant/{}", route.name()), purpose, shape, move |dice, index| {
            let logits = row(dice, index);
            let params = route.setting(dice, &logits, if route == Route::Both { 1 } else { 0 });
            (logits, params)
        });
        case.recipe.variations = variations.into();
    }
    if cases.size.is_interpreted() {
        return;
    }
    let case = cases.add("invariant/mixed", purpose, (7, 500), |dice, index| {
        let logits = dice.zipf();
        let params = mixed(dice, &logits, index).with_temperature(if index == 1 { 0.0 } else { 1.0 });
        (logits, params)
    });
    case.recipe.variations = [&every[..], &[InNewWorker]].concat();

    let purpose = "Calls that are queued back to back hang, or see each other's scratch.";
    let queued = Queued(if cases.size == super::Size::Full { 4000 } else { cases.pick([0, 0, 20, 100]) });
    for route in [Route::TopP, Route::Both] {
        let case =
            cases.add(format!("invariant/queued-{}", route.name()), purpose, (2, 2100), move |dice, _| {
                (dice.zipf(), route.usual())
            });
        case.recipe.variations = vec![queued];
    }
}
