//! Rows with no right answer, between rows that have one.

use super::Catalogue;
use super::aim::Filtering;
use super::rows::{Dice, MASKED, hide};

pub fn add(cases: &mut Catalogue) {
    type Spoil = fn(Vec<f32>) -> Vec<f32>;
    let kinds: [(&str, Spoil); 4] = [
        ("all-nan", |row| hide(row, f32::NAN, |_| true)),
        ("all-masked", |row| hide(row, MASKED, |_| true)),
        ("some-nan", |row| hide(row, -f32::NAN, |id| id % 97 == 5)),
        ("infinite", |row| hide(row, f32::INFINITY, |id| id % 400 == 9)),
    ];
    let purpose = "A row with no answer hangs the call, spoils its batchmates, or yields an id out of range.";
    for (index, (name, spoil)) in kinds.into_iter().enumerate() {
        for filtering in Filtering::ALL {
            let make = move |dice: &mut Dice, row: usize| {
                let logits = dice.zipf();
                let params = filtering.setting(dice, &logits, row / 2);
                (if row % 3 == 1 { spoil(logits) } else { logits }, params)
            };
            if cases.size > super::Size::InterpretedQuick || filtering as usize == index % 3 {
                let shape = cases.pick([(2, 600), (3, 600), (3, 2100), (5, 2100)]);
                cases.add(format!("undefined/{name}/{}", filtering.name()), purpose, shape, make);
            }
            if filtering == Filtering::TopP && !cases.size.is_interpreted() {
                cases.add(format!("undefined/{name}/large-batch"), purpose, (66, 130), make);
            }
        }
    }
}
