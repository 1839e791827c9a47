//! What a few draws from a row can show. They are judged against every legal cut, so any row will do.

use std::collections::BTreeMap;

use evidence::{Check, Failure};
use samplegate_reference::{Semantics, Ties, ids_at_least};

use super::Truth;
use super::tolerance::SURPRISE;
use crate::text::{figure, plural};

/// The heaviest tokens, whose frequencies are checked.
const WATCHED: usize = 12;

pub fn range(vocab: usize, ids: &[i64]) -> Option<Failure> {
    let strays = || ids.iter().filter(|&&id| !(0..vocab as i64).contains(&id));
    let observed = format!("id {}", strays().next()?);
    let failure = Failure::new(
        Check::Range,
        "draws an id out of range",
        format!("ids from 0 to {}", vocab - 1),
        observed,
        0.0,
    );
    Some(share_of_draws(failure, strays().count(), ids.len()))
}

pub fn judge(truth: &Truth, ids: &[i64]) -> Vec<Failure> {
    if let Some(failure) = range(truth.row.len(), ids) {
        return vec![failure];
    }
    let mut drawn = BTreeMap::new();
    ids.iter().for_each(|&id| *drawn.entry(id as usize).or_insert(0) += 1);
    support(truth, &drawn, ids.len()).or_else(|| frequency(truth, &drawn, ids.len())).into_iter().collect()
}

/// Shares of a few draws are noisy, so one is only worse than another by three standard errors.
fn share_of_draws(failure: Failure, wrong: usize, draws: usize) -> Failure {
    Failure { excess: wrong as f64 / draws as f64, tolerance: 3.0 / (draws as f64).sqrt(), ..failure }
}

/// The smallest set that holds every drawn token must be no larger than a legal one.
fn support(truth: &Truth, drawn: &BTreeMap<usize, usize>, draws: usize) -> Option<Failure> {
    let value = |id: usize| truth.row[id] / truth.divisor;
    // Of equals, the highest id, which is the hardest to keep.
    let worst = drawn.keys().copied().rev().min_by(|&a, &b| (value(a) + 0.0).total_cmp(&(value(b) + 0.0)))?;
    let lowest = value(worst);
    let cause = if truth.row[worst] == f32::NEG_INFINITY {
        "its logit is -inf"
    } else if lowest < truth.min_p_edge && truth.given.min_p > 0.0 {
        "min-p drops it"
    } else {
        let Semantics { ties_k, ties_p, .. } = truth.rules.semantics;
        let lowest = lowest.max(f32::MIN);
        let better = truth.at_least(truth.above(lowest).next_up());
        let equals = drawn.keys().filter(|&&id| value(id) <= truth.above(lowest)).count();
        let earlier = || truth.run(lowest).take_while(|&place| truth.id(place) < worst).count();
        let needed = |rule| match rule {
            Ties::All => 1,
            Ties::LowestId if truth.run_is_real(lowest) => equals.max(earlier() + 1),
            Ties::Any | Ties::LowestId => equals,
        };
        let spans_k = ties_k == Ties::Any && truth.at_least(truth.below(lowest)).count > truth.k;
        let before = better.mass
            + (needed(if spans_k && ties_p == Ties::LowestId { Ties::Any } else { ties_p }) - 1) as f64
                * truth.weight_of(lowest);
        if better.count + needed(ties_k) > truth.k {
            "top-k drops it"
        } else if truth.given.top_p < 1.0
            && before / truth.normaliser.most >= f64::from(truth.given.top_p) + truth.band
        {
            "top-p drops it"
        } else {
            return None;
        }
    };
    let exact = samplegate_reference::cut(truth.row, &truth.given, &truth.rules.semantics).ok()?;
    let strays = drawn
        .iter()
        .filter(|(id, _)| !exact.keeps(**id, truth.row[**id]))
        .map(|(_, times)| times)
        .sum::<usize>()
        .max(1);
    let observed = format!("token {worst} ({:?}) is drawn, though {cause}", truth.row[worst]);
    Some(share_of_draws(
        Failure::new(Check::Support, "draws a token that is not kept", "only kept tokens", observed, 0.0),
        strays,
        draws,
    ))
}

/// Each heavy token that every legal cut keeps must come up about as often as it is due.
fn frequency(truth: &Truth, drawn: &BTreeMap<usize, usize>, draws: usize) -> Option<Failure> {
    // Where the temperature comes last, the draws have other weights than the cut.
    if truth.rules.semantics.order.temperature_last && ![0.0, 1.0].contains(&truth.given.temperature) {
        return None;
    }
    let (p, band) = (f64::from(truth.given.top_p), truth.band);
    let (least, most) = (truth.survivors.least, truth.survivors.most);
    let goal = if p == 1.0 { f64::INFINITY } else { (p - band) * truth.normaliser.least };
    let overshoot = if truth.rules.semantics.ties_p == Ties::All { f64::INFINITY } else { 1.0 };
    let (lightest, heaviest) =
        (least.mass.min(goal).max(1.0), most.mass.min((p + band) * truth.normaliser.most + overshoot));

    let mut heavy = ids_at_least(&truth.values, truth.max - libm::logf(draws as f32));
    let by_rank =
        |a: &u32, b: &u32| truth.values[*b as usize].total_cmp(&truth.values[*a as usize]).then(a.cmp(b));
    if heavy.len() > WATCHED {
        heavy.select_nth_unstable_by(WATCHED, by_rank);
        heavy.truncate(WATCHED);
    }
    heavy.sort_by(by_rank);
    let of_one_token = heavy.into_iter().map(|place| place as usize).find_map(|place| {
        let (id, weight, value) = (truth.id(place), truth.weights[place], truth.values[place]);
        let times = drawn.get(&id).copied().unwrap_or(0);
        // Scaled logits round, and their weights with them.
        let rounding = libm::exp(f64::from(truth.above(value) - truth.below(value)) + band + 1e-4);
        let share = times as f64 / draws as f64;
        let due =
            share.clamp(weight / heaviest.max(lightest) / rounding, (weight / lightest * rounding).min(1.0));
        if draws as f64 * divergence(share, due) < SURPRISE {
            return None;
        }
        let through = truth.at_least(truth.below(value));
        let is_sure = through.count <= least.count && (through.count == 1 || through.mass - weight < goal);
        let is_too_often = share > due && (is_sure || lightest > 1.0);
        (is_sure || is_too_often).then(|| {
            let expected =
                format!("token {id} in about {} of {}", figure(due * draws as f64), plural(draws, "draw"));
            let failure = Failure::new(
                Check::Frequency,
                "draws with the wrong frequencies",
                expected,
                format!("in {times}"),
                0.0,
            );
            Failure { excess: (share - due).abs(), ..share_of_draws(failure, 0, draws) }
        })
    });
    of_one_token.or_else(|| too_shallow(truth, drawn, draws, lightest))
}

/// Draws that never go under some depth, though much of the mass lies there. `lightest` is the least kept mass.
fn too_shallow(
    truth: &Truth,
    drawn: &BTreeMap<usize, usize>,
    draws: usize,
    lightest: f64,
) -> Option<Failure> {
    let lowest = drawn.keys().map(|&id| truth.row[id] / truth.divisor).reduce(f32::min)?;
    let reached = truth.at_least(truth.below(lowest));
    let due = (reached.mass / lightest).min(1.0);
    (draws as f64 * divergence(1.0, due) > SURPRISE).then(|| {
        let expected =
            format!("{} of the draws beyond the best {}", figure(1.0 - due), plural(reached.count, "token"));
        let failure = Failure::new(
            Check::Frequency,
            "draws from the best tokens only",
            expected,
            format!("none of {draws}"),
            0.0,
        );
        Failure { excess: 1.0 - due, ..share_of_draws(failure, 0, draws) }
    })
}

/// The KL divergence D of two Bernoulli distributions. By the Chernoff bound, the share of n draws strays this far
/// with probability at most exp(−nD).
pub fn divergence(observed: f64, due: f64) -> f64 {
    let term = |a: f64, b: f64| if a == 0.0 { 0.0 } else { a * libm::log(a / b) };
    term(observed, due) + term(1.0 - observed, 1.0 - due)
}
