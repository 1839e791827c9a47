use evidence::{Conventions, Rules};
use samplegate_reference::{Basis, Logprobs, Params, Semantics, Ties};

use super::*;
use crate::cases::aim::mixed;
use crate::cases::rows::Dice;
use crate::cases::shapes::SHAPES;
use crate::digest::seeded_rng;

/// The reference's answer in float32, with the best token as the one drawn.
fn exact(row: &[f32], params: Params, semantics: &Semantics, top: usize) -> Vec<f64> {
    let logprobs = Logprobs::new(row, &params, semantics).unwrap();
    let best = (0..row.len()).rev().max_by(|&a, &b| (row[a] + 0.0).total_cmp(&(row[b] + 0.0))).unwrap();
    let (ids, score) = (logprobs.top(top), |id: usize| f64::from(logprobs.of(id) as f32));
    let drawn = [best as f64, score(best), *logprobs.ranks(best).end() as f64];
    drawn
        .into_iter()
        .chain(ids.iter().map(|&id| id.into()))
        .chain(ids.iter().map(|&id| score(id as usize)))
        .collect()
}

fn checks(row: &[f32], params: Params, basis: Basis, semantics: Semantics, answer: &[f64]) -> Vec<Check> {
    let truth = Truth::new(row, params, true, Rules { semantics, strict: true }).unwrap();
    let truth = Truth { conventions: Conventions { logprobs_of: basis, ..Conventions::default() }, ..truth };
    judge(&truth, &Scores::new(answer)).into_iter().map(|failure| failure.check).collect()
}

#[test]
fn the_references_logprobs_pass_on_every_shape_basis_and_tie_rule() {
    for (seed, (name, _, make)) in SHAPES.iter().cycle().take(12 * SHAPES.len()).enumerate() {
        let mut dice = Dice::new(seeded_rng(seed as u64, "logprobs"), 300, Semantics::default());
        let ties = [Ties::All, Ties::LowestId][dice.below(2)];
        let mut semantics = Semantics { ties_k: ties, ties_p: ties, ..Semantics::default() };
        semantics.order.temperature_last = dice.below(4) == 0;
        let (row, setting) = (make(&mut dice), dice.below(24));
        let params = mixed(&mut dice, &row, setting)
            .with_temperature([1.0, 0.0, 1.7][dice.below(3)])
            .with_min_p([0.0, 0.0, 0.1][dice.below(3)]);
        for basis in [Basis::Raw, Basis::Tempered, Basis::Processed] {
            let answer = exact(&row, basis.params(&params), &semantics, [0, 5, 300][dice.below(3)]);
            assert_eq!(checks(&row, params, basis, semantics, &answer), [], "{name}, {basis:?}, {params:?}");
        }
    }
}

#[test]
fn each_wrong_part_fails_its_own_check() {
    let (row, semantics) = ([3.0, 1.0, 2.0, 0.0, -1.0], Semantics::default());
    let params = Params::OFF.with_top_k(3).with_temperature(0.5);
    let right = exact(&row, params, &semantics, 4);
    let after = |change: &dyn Fn(&mut Vec<f64>)| {
        let mut answer = right.clone();
        change(&mut answer);
        checks(&row, params, Basis::Processed, semantics, &answer)
    };
    assert_eq!(after(&|answer| answer[6] = 0.0), []);
    assert_eq!(after(&|answer| answer[1] += 1e-4), [Check::Values]);
    assert_eq!(after(&|answer| answer[8] = f64::NAN).first(), Some(&Check::Values));
    assert_eq!(after(&|answer| answer[10] = -7.0).first(), Some(&Check::Values));
    assert_eq!(after(&|answer| answer[2] = 0.0), [Check::Rank]);
    assert_eq!(after(&|answer| answer[2] = 2.0), [Check::Rank]);
    assert_eq!(after(&|answer| answer[4] = 5.0), [Check::Range]);
    assert_eq!(after(&|answer| [4, 8].into_iter().for_each(|at| answer.swap(at, at + 1))), [Check::Order]);
    assert_eq!(checks(&row, params, Basis::Tempered, semantics, &right).first(), Some(&Check::Values));
}
