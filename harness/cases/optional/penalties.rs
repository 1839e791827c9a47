//! Repetition, frequency and presence penalties, and the logit bias that they do not commute with.

use evidence::{Feature, Features, Variation};
use samplegate_reference::{Edits, Params};

use super::{HALVES, LONG, Optional, Row, SHORT, best_alone, history, ranked, some_ids};
use crate::call::RowState;
use crate::cases::aim::Filtering;
use crate::cases::rows::{Dice, map};

/// By how much a rival leads or trails the token that is penalised.
const DUEL_MARGIN: f32 = 0.004;

/// A row whose best logits have both signs, with a history, a bias, and one of several sets of filters.
pub(super) fn penalised(dice: &mut Dice, index: usize) -> Row {
    let logits = map(dice.zipf(), |logit| logit - 4.5);
    let (ids, edits) = (ranked(&logits), history(dice, &logits));
    let bias = vec![(ids[0], -2.5), (ids[2], 0.75), (ids[9], 3.0), (ids[ids.len() - 1], 6.0)];
    let params = [
        Params::OFF,
        Filtering::Both.usual().with_temperature(0.7),
        Params::OFF.with_top_k(5),
        Params::OFF.with_temperature(1.4).with_min_p(0.1),
        Params::OFF.with_top_p(0.8),
        Params::OFF.with_temperature(0.0),
    ];
    Row::edited(logits, params[index % 6], Edits { bias, ..edits })
}

fn limited(row: Row, features: Features) -> Row {
    Row { state: row.state.limited_to(features), ..row }
}

pub fn add(cases: &mut Optional) {
    use Feature::{Bias, Frequency, Presence, Repetition};
    let every = cases.taken & Features::of(&[Bias, Frequency, Presence, Repetition]);
    for (name, feature) in
        [("repetition", Repetition), ("frequency", Frequency), ("presence", Presence), ("bias", Bias)]
    {
        let own = Features::of(&[feature]);
        let purpose = "One penalty, over repeated ids and logits of both signs, before each filter.";
        cases.add(
            format!("penalties/{name}/filters"),
            purpose,
            (6, SHORT),
            &[feature],
            move |dice, index| limited(penalised(dice, index), own),
        );
        add_duels(cases, name, own);
    }
    let Some(&any) = Vec::from(every).first() else { return };
    if Vec::from(every).len() > 1 {
        let purpose = "The penalties and the bias come in another order than is declared.";
        cases.add("penalties/order/filters", purpose, (6, SHORT), &[any], penalised);
        add_duels(cases, "order", every);
    }

    let purpose = "A request's penalties or history reach another row, or outlive it in its slot.";
    let case = cases.add("penalties/batchmates", purpose, (7, SHORT), &[any], move |dice, index| {
        let own = [&[][..], &[Repetition], &[Frequency, Presence], &[Bias]]
            .get(index)
            .map(|&own| Features::of(own));
        limited(penalised(dice, index), own.unwrap_or(every))
    });
    case.recipe.variations =
        vec![Variation::RowsReversed, Variation::LastAlone, Variation::InSlots, Variation::PaddingRows];

    let purpose = "A history is cut at a tile's edge, or a count overflows a byte.";
    cases.add("penalties/long-history", purpose, (4, LONG), &[any], |dice, index| {
        let mut row = penalised(dice, 0);
        let (best, edits) = (ranked(&row.logits)[1], &mut row.state.edits);
        let (prompt, output) = [(1024, 1030), (2050, 0), (1, 2100), (1023, 2)][index];
        edits.prompt = (0..prompt).map(|_| dice.below(dice.vocab) as u32).collect();
        edits.output =
            (0..output).map(|at| if at % 4 == 1 { best } else { dice.below(dice.vocab) as u32 }).collect();
        edits.frequency = 0.01;
        row
    });

    for (dtype, name) in HALVES {
        let purpose = "A penalty is applied in the input's type.";
        let case = cases.add_typed(format!("penalties/{name}"), purpose, (3, SHORT), dtype, penalised);
        case.needs = case.needs | Features::of(&[any]);
    }
}

/// In each row one token has a history, and another lies just over or just under where that should leave it. So the
/// best token shows an error of either sign, to a sampler that only draws too.
fn add_duels(cases: &mut Optional, name: &str, own: Features) {
    let rules = cases.conventions.edit_rules();
    let purpose = "A penalty's exact size, for a token seen in the prompt, once, often, or in both.";
    cases.add(
        format!("penalties/{name}/duels"),
        purpose,
        (16, SHORT),
        &Vec::from(own),
        move |dice, index| {
            let ([token, rival, other], mut logits) = (some_ids(dice), dice.normal(-60.0, 1.0));
            let (prompt, output) = match index / 4 {
                0 => (vec![token, other, token], vec![other]),
                1 => (vec![other], vec![other, token]),
                2 => (vec![other], vec![token, token, other, token]),
                _ => (vec![other, token], vec![token, other]),
            };
            let [sign, side] = [1, 2].map(|bit| if index & bit == 0 { 1.0 } else { -1.0 });
            logits[token as usize] = sign * (0.5 + 2.0 * dice.uniform());
            let bias = vec![(other, 1.0), (token, [-3.0, 3.0][dice.below(2)])];
            let edits = Edits {
                prompt,
                output,
                repetition: 1.5,
                frequency: 0.7,
                presence: 0.45,
                bias,
                ..Edits::NONE
            };
            let RowState { edits, .. } = RowState { edits, ..RowState::default() }.limited_to(own);
            let edited = edits.apply(&logits, &rules).expect("the ids are in the row").logits;
            logits[rival as usize] = edited[token as usize] + side * DUEL_MARGIN;
            Row::edited(logits, best_alone(index), edits)
        },
    );
}
