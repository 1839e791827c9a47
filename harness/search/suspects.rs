//! Picks the judged rows whose few draws most deserve a full test.
//!
//! That test has seeds of its own, so picking by these draws does not raise its rate of false alarms.

use rayon::prelude::*;
use samplegate_reference::{Distribution, Semantics};

use super::Drawn;
use super::input::Input;
use crate::call::Batch;

/// A row is suspect when its draws lie this many standard errors from their mean.
const LEAST_Z: f64 = 3.5;
/// Of each case, only this many rows are looked at. Each costs a sort.
const MOST_ROWS: usize = 64;

#[derive(Clone)]
pub(super) struct Suspect {
    pub input: Input,
    pub case: String,
    pub row: usize,
    /// How far the candidate's draws moved from the baseline's on the same seeds, as a mean change of quantile.
    pub shift: f64,
    /// The z-score of the candidate's mean quantile. 0 where chance explains it.
    pub misfit: f64,
}

/// `shift` and `misfit` of each row that has either.
pub(super) fn scores(batch: &Batch, drawn: &Drawn, semantics: &Semantics) -> Vec<(usize, f64, f64)> {
    let each = drawn.ids.candidate.len() / batch.rows();
    let of_row = |row: usize| drawn.ids.as_ref().map(|ids| &ids[row * each..][..each]);
    // Draws that equal the baseline's cannot be a regression.
    let is_open = |&row: &usize| {
        each > 0 && !drawn.failed.contains(&row) && of_row(row).baseline != Some(of_row(row).candidate)
    };
    let rows: Vec<_> = (0..batch.rows()).filter(is_open).take(MOST_ROWS).collect();
    let score = |row: usize| {
        let exact = Distribution::new(batch.row(row), &batch.params[row], semantics).ok()?;
        let places = of_row(row).map(|ids| {
            ids.iter().map(|&id| exact.ids().binary_search(&(id as u32)).ok()).collect::<Option<Vec<_>>>()
        });
        let (old, new) = (places.baseline.flatten().unwrap_or_default(), places.candidate?);
        // Inverse-CDF samplers walk the tokens by id or by rank. In the other order a small change looks large.
        let (mut shift, mut misfit) = (f64::INFINITY, 0.0_f64);
        for quantiles in quantiles(exact.probabilities()) {
            let moved: f64 = old.iter().zip(&new).map(|(&a, &b)| (quantiles[a] - quantiles[b]).abs()).sum();
            let off: f64 = new.iter().map(|&place| quantiles[place] - 0.5).sum();
            let variance: f64 =
                quantiles.iter().zip(exact.probabilities()).map(|(q, p)| p * (q - 0.5) * (q - 0.5)).sum();
            // The added 1 keeps one rare draw from a peaked row from looking like a bias.
            misfit = misfit.max(off.abs() / (each as f64 * variance + 1.0).sqrt());
            shift = shift.min(moved / each as f64);
        }
        let misfit = if misfit > LEAST_Z { misfit } else { 0.0 };
        (shift > 0.0 || misfit > 0.0).then_some((row, shift, misfit))
    };
    rows.into_par_iter().filter_map(score).collect()
}

/// The middle of each token's interval of the CDF, with the tokens in order of id and in order of rank.
fn quantiles(shares: &[f64]) -> [Vec<f64>; 2] {
    let by_id: Vec<_> = (0..shares.len()).collect();
    let mut by_rank = by_id.clone();
    by_rank.sort_by(|&a, &b| shares[b].total_cmp(&shares[a]));
    [by_id, by_rank].map(|order| {
        let (mut middles, mut before) = (vec![0.0; shares.len()], 0.0);
        for place in order {
            middles[place] = before + shares[place] / 2.0;
            before += shares[place];
        }
        middles
    })
}

/// The worst by each score in turn, with at most one row of a case for each.
pub(super) fn ranked(suspects: &[Suspect]) -> Vec<Suspect> {
    let scores: [fn(&Suspect) -> f64; 2] = [|one| one.misfit, |one| one.shift];
    let lists = scores.map(|score| {
        let mut list: Vec<_> = suspects.iter().filter(|one| score(one) > 0.0).collect();
        list.sort_by(|a, b| score(b).total_cmp(&score(a)));
        let mut cases = std::collections::BTreeSet::new();
        list.retain(|one| cases.insert(&one.case));
        list
    });
    let mut order: Vec<Suspect> = Vec::new();
    for &one in (0..suspects.len()).flat_map(|at| lists.iter().filter_map(move |list| list.get(at))) {
        if order.iter().all(|known| (&known.case, known.row) != (&one.case, one.row)) {
            order.push(one.clone());
        }
    }
    order
}
