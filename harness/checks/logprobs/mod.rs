//! The rule for logprobs: the values, the choice and order of the likeliest tokens, and the drawn token's rank.

mod due;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use due::Due;
use evidence::{Check, Failure, ScoreForm};

use super::tolerance::LN_SMALLEST_PROBABILITY;
use super::{Truth, drawn};
use crate::text::{figure, plural};

/// One row of what `logprobs` returns.
pub struct Scores {
    /// The drawn id and then the likeliest, each with its score.
    ids: Vec<i64>,
    scores: Vec<f64>,
    rank: f64,
}

impl Scores {
    /// From a row of [`Output::Scores`](crate::call::Output::Scores).
    pub fn new(answer: &[f64]) -> Self {
        let (ids, scores) = answer[3..].split_at((answer.len() - 3) / 2);
        Self {
            ids: answer[..1].iter().chain(ids).map(|&id| id as i64).collect(),
            scores: answer[1..2].iter().chain(scores).copied().collect(),
            rank: answer[2],
        }
    }

    pub fn token(&self) -> i64 {
        self.ids[0]
    }

    pub fn ids(&self) -> &[i64] {
        &self.ids
    }
}

pub fn judge(truth: &Truth, answer: &Scores) -> Vec<Failure> {
    if let Some(failure) = drawn::range(truth.row.len(), &answer.ids) {
        return vec![failure];
    }
    let logprob = |score: f64| match truth.conventions.logprobs_as {
        ScoreForm::Logprobs => score,
        ScoreForm::Probabilities => libm::log(score),
    };
    let tokens: Vec<_> =
        answer.ids.iter().zip(&answer.scores).map(|(&id, &score)| (id as usize, logprob(score))).collect();
    let mut failures = drawn::judge(truth, &answer.ids[..1]);
    if let Some(due) = Due::new(truth, *tokens.get(1).unwrap_or(&tokens[0])) {
        let found =
            [values(&due, &tokens), likeliest(&due, &tokens[1..]), rank(&due, tokens[0].0, answer.rank)];
        failures.extend(found.into_iter().flatten());
    }
    failures
}

/// A place among the likeliest that no kept token takes may hold any id.
fn is_filler(logprob: f64) -> bool {
    logprob == f64::NEG_INFINITY
}

fn values(due: &Due, tokens: &[(usize, f64)]) -> Option<Failure> {
    let error = |(place, &(id, found)): (usize, &(usize, f64))| {
        // The drawn token was kept, whichever cut was made.
        let is_lost = place == 0 && found == f64::NEG_INFINITY && due.of(id) > LN_SMALLEST_PROBABILITY;
        let error = due.error(id, found).or(is_lost.then_some(f64::INFINITY))?;
        (place == 0 || !is_filler(found)).then_some((id, found, error))
    };
    let wrong: Vec<_> = tokens.iter().enumerate().filter_map(error).collect();
    let &(id, found, error) = wrong.iter().max_by(|a, b| a.2.total_cmp(&b.2))?;
    let failure = Failure::new(
        Check::Values,
        "gives wrong logprobs",
        format!("token {id} has {:.7} ± {}", due.of(id), figure(due.tolerance(id).min(1e3))),
        format!("it has {found:.7}, and {} off in all", plural(wrong.len(), "token")),
        error.min(1e3),
    );
    Some(Failure { tolerance: due.tolerance(id).min(1.0), ..failure })
}

fn likeliest(due: &Due, top: &[(usize, f64)]) -> Option<Failure> {
    let failure = |expected: &str, observed: String| {
        Some(Failure::new(Check::Order, "lists the wrong tokens as the likeliest", expected, observed, 1.0))
    };
    let mut listed = HashSet::new();
    let (real, rest) = top.split_at(top.iter().take_while(|(_, found)| !is_filler(*found)).count());
    if let Some((id, _)) = rest.iter().find(|(_, found)| !is_filler(*found)) {
        return failure(
            "the likeliest tokens, best first",
            format!("token {id} comes after one with no probability"),
        );
    }
    if let Some((id, _)) = real.iter().find(|(id, _)| !listed.insert(*id)) {
        return failure("each token once", format!("token {id} comes twice"));
    }
    if listed.len() < top.len().min(*due.kept.start()) || listed.len() > *due.kept.end() {
        let observed = format!("{} of {} have a probability", listed.len(), plural(top.len(), "token"));
        return failure("as many as the filters keep", observed);
    }
    let unlisted = (0..due.vocab()).filter(|id| !listed.contains(id));
    let mut best_later = unlisted.map(|id| (due.bounds(id).0, id)).max_by(|a, b| a.0.total_cmp(&b.0));
    for &(id, found) in real.iter().rev() {
        let (least, most) = due.bounds(id);
        match best_later {
            Some((better, other)) if better > most => {
                let observed =
                    format!("token {id} ({found:.7}) comes before token {other} ({:.7})", due.of(other));
                return failure("the likeliest tokens, best first", observed);
            }
            Some((better, _)) if better >= least => {}
            _ => best_later = Some((least, id)),
        }
    }
    None
}

/// Equal tokens may share their best rank or their worst, or take any between.
fn rank(due: &Due, token: usize, found: f64) -> Option<Failure> {
    let (least, most) = due.bounds(token);
    let others = (0..due.vocab()).filter(|&id| id != token).map(|id| due.bounds(id));
    let (best, worst) = others.fold((1, 1), |(best, worst), (low, high)| {
        (
            best + usize::from(low > most),
            worst + usize::from(high >= least.max(due.of(token) - due.tolerance(token))),
        )
    });
    (!(best as f64..=worst as f64).contains(&found)).then(|| {
        let ranks = if best == worst { best.to_string() } else { format!("{best} to {worst}") };
        let expected = format!("token {token} has rank {ranks}, counted from 1");
        Failure::new(Check::Rank, "gives a wrong rank", expected, format!("it has rank {found}"), 1.0)
    })
}
