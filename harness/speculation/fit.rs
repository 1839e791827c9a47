//! The statistical tests on a verifier's outcomes.

use std::ops::Range;

use evidence::{Bin, TestResult};

use super::bins::{Bins, Order};
use super::tally::Outcomes;
use super::{Tally, Test};
use crate::checks::tolerance::VERIFIED_SHARE;
use crate::draws::statistics::{binomial, chi_squared_tail, g_statistic, pooled, slack, total_variation};
use crate::text::{figure, plural, thousands};

/// Of one position.
const MOST_BINS: usize = 8;
/// The most positions in the joint test, which has at least two bins for each.
const LONGEST_JOINT: usize = 12;
/// The least expected count of a G-test's cell, as for draws.
const G_CELL: f64 = 50.0;

/// The result of each of the case's tests.
pub fn evaluate(tally: &Tally) -> Vec<TestResult> {
    let length = tally.case.length();
    let run = |(place, test): (usize, &Test)| match test {
        Test::EachPosition => each_position(tally),
        Test::Pairs => joint(tally, (1..length).map(|second| second - 1..second + 1).collect()),
        Test::Joint => joint(tally, std::iter::once(0..length.min(LONGEST_JOINT)).collect()),
        Test::Acceptance => acceptance(tally),
        Test::Coupling => coupling(tally),
        _ => tally.checked(place),
    };
    tally.case.tests.iter().enumerate().map(run).collect()
}

/// Exact binomial tests of many counts, with a Bonferroni correction.
#[derive(Default)]
struct Counts {
    tested: usize,
    /// The least p-value, and its count in words.
    worst: Option<(f64, String)>,
}

impl Counts {
    fn add(&mut self, hits: u64, rounds: usize, due: f64, what: impl FnOnce() -> String) {
        let share = hits as f64 / rounds.max(1) as f64;
        // The nearest probability that float32 arithmetic could explain.
        let chance = share.clamp(due - VERIFIED_SHARE, due + VERIFIED_SHARE);
        let p_value = if chance == share { 1.0 } else { binomial(hits, rounds as u64, chance) };
        self.tested += 1;
        if self.worst.as_ref().is_none_or(|worst| p_value < worst.0) {
            let (what, share, due) = (what(), figure(share), figure(due));
            let words = format!("{what} in {share} of {}, where {due} is due", plural(rounds, "outcome"));
            self.worst = Some((p_value, words));
        }
    }

    fn result(self, alpha: f64, effect: f64) -> TestResult {
        let (p_value, detail) = self.worst.unwrap_or((1.0, "no outcome was sound".into()));
        TestResult::of_p_value((p_value * self.tested.max(1) as f64).min(1.0), alpha, effect, detail)
    }
}

/// A mean over the kinds of request, each weighted by its outcomes. So its noise is that of the whole case.
#[derive(Clone, Copy, Default)]
struct Mean {
    sum: f64,
    weight: usize,
}

impl Mean {
    fn add(&mut self, value: f64, weight: usize) {
        if weight > 0 {
            (self.sum, self.weight) = (self.sum + value * weight as f64, self.weight + weight);
        }
    }

    fn value(self) -> f64 {
        self.sum / self.weight.max(1) as f64
    }
}

fn random_kinds<'t>(tally: &'t Tally) -> impl Iterator<Item = (usize, &'t Outcomes<'t>)> {
    let is_random =
        |(kind, one): &(usize, &Outcomes)| !tally.case.requests[*kind].is_greedy() && !one.tokens.is_empty();
    tally.kinds.iter().enumerate().filter(is_random)
}

fn bins_at<'o>(outcomes: &Outcomes<'o>, position: usize, order: Order, most: usize) -> Bins<'o> {
    Bins::new(&outcomes.laws.target[position], outcomes.laws.draft.get(position), order, most)
}

fn cells(shares: &[f64], places: impl ExactSizeIterator<Item = usize>) -> Vec<Bin> {
    let count = places.len() as f64;
    let mut cells: Vec<_> = shares.iter().map(|share| Bin { expected: share * count, observed: 0 }).collect();
    places.for_each(|place| cells[place].observed += 1);
    cells
}

fn each_position(tally: &Tally) -> TestResult {
    let (length, mut counts) = (tally.case.length(), Counts::default());
    let mut distances = vec![Mean::default(); length];
    for (kind, outcomes) in random_kinds(tally) {
        let sequences = outcomes.tokens.chunks(length);
        for (position, distance) in distances.iter_mut().enumerate() {
            let is_small = outcomes.laws.target[position].ids().len() <= MOST_BINS;
            let mut farthest = 0.0;
            for &order in if is_small { &[Order::Id][..] } else { &[Order::Ratio, Order::Rank, Order::Id] } {
                let bins = bins_at(outcomes, position, order, MOST_BINS);
                let cells = cells(&bins.shares, sequences.clone().map(|tokens| bins.of(tokens[position])));
                for (bin, cell) in cells.iter().enumerate().filter(|(_, cell)| cell.expected > 0.0) {
                    let what = || format!("request {kind} has {} at position {position}", bins.name(bin));
                    counts.add(cell.observed, sequences.len(), bins.shares[bin], what);
                }
                farthest = total_variation(&cells).max(farthest);
            }
            distance.add(farthest, sequences.len());
        }
    }
    counts.result(tally.case.alpha, distances.into_iter().map(Mean::value).fold(0.0, f64::max))
}

/// For each window of positions, a G-test of its joint distribution, summed over the kinds of request.
fn joint(tally: &Tally, windows: Vec<Range<usize>>) -> TestResult {
    let (case, tested) = (tally.case, windows.len() as f64);
    let (mut worst, mut effect, mut bound) = ((f64::INFINITY, String::new()), 0.0_f64, 0.0_f64);
    for window in windows {
        let (mut statistic, mut freedom, mut distance) = (0.0, 0, Mean::default());
        for (_, outcomes) in random_kinds(tally) {
            let sequences = outcomes.tokens.chunks(case.length());
            let count = sequences.len();
            let fits = |bins: &usize| (*bins as f64).powi(window.len() as i32) * G_CELL <= count as f64;
            let most = (2..=MOST_BINS).rfind(fits).unwrap_or(2);
            let bins: Vec<_> =
                window.clone().map(|position| bins_at(outcomes, position, Order::Ratio, most)).collect();
            let product = bins.iter().fold(vec![1.0], |product: Vec<f64>, bins| {
                product
                    .iter()
                    .flat_map(|before| bins.shares.iter().map(move |share| before * share))
                    .collect()
            });
            let place = |tokens: &[u32]| {
                let digits = bins.iter().zip(&tokens[window.clone()]);
                digits.fold(0, |place, (bins, &id)| place * bins.shares.len() + bins.of(id))
            };
            let mut cells = cells(&product, sequences.map(place));
            cells.retain(|cell| cell.expected > 0.0);
            // So that rare cells are pooled with each other, and do not hide in a likely one.
            cells.sort_by(|a, b| a.expected.total_cmp(&b.expected));
            let cells = pooled(&cells, G_CELL);
            (statistic, freedom) = (statistic + g_statistic(&cells), freedom + cells.len() - 1);
            distance.add(total_variation(&cells), count);
        }
        let p_value = chi_squared_tail(statistic, freedom as f64);
        effect = effect.max(distance.value());
        bound = bound.max(distance.value() + slack(distance.weight.max(1), case.alpha));
        if p_value < worst.0 {
            let (first, last, statistic) = (window.start, window.end - 1, figure(statistic));
            let words = format!("G = {statistic} on {} degrees of freedom", thousands(freedom));
            worst = (p_value, format!("{words}, for positions {first} to {last}"));
        }
    }
    let result = TestResult::of_p_value((worst.0 * tested).min(1.0), case.alpha, effect, worst.1);
    TestResult { bound: Some(bound.min(1.0)), ..result }
}

/// One-sided. A verifier that accepts more than the best possible is not exact, which the other tests are for.
fn acceptance(tally: &Tally) -> TestResult {
    let (mut counts, mut shortfall) = (Counts::default(), Mean::default());
    for (kind, Outcomes { laws, first_rounds, .. }) in tally.accepting() {
        let (best, rounds) = (laws.target[0].overlap(&laws.draft[0]), first_rounds.len());
        let accepted = first_rounds.iter().filter(|round| round.0 > 0).count();
        let rate = accepted as f64 / rounds as f64;
        if rate < best {
            counts.add(accepted as u64, rounds, best, || {
                format!("request {kind} has its first draft accepted")
            });
        } else {
            counts.tested += 1;
        }
        shortfall.add((best - rate).max(0.0), rounds);
    }
    counts
        .worst
        .get_or_insert((1.0, "no request's first draft is accepted less often than it can be".into()));
    counts.result(tally.case.alpha, shortfall.value())
}

fn coupling(tally: &Tally) -> TestResult {
    let (mut counts, mut distance) = (Counts::default(), Mean::default());
    for (kind, outcomes) in tally.accepting().filter(|(_, one)| !one.first_rounds.is_empty()) {
        let (bins, rounds) = (bins_at(outcomes, 0, Order::Ratio, MOST_BINS), &outcomes.first_rounds);
        let draft = &outcomes.laws.draft[0];
        let replaced = bins.sums(|id, p| (p - draft.probability(id)).max(0.0));
        let shares = [replaced, bins.sums(|id, p| p.min(draft.probability(id)))].concat();
        let side = bins.shares.len();
        let cells = cells(&shares, rounds.iter().map(|&(accepted, id)| accepted.min(1) * side + bins.of(id)));
        for (place, cell) in cells.iter().enumerate().filter(|(place, _)| bins.shares[place % side] > 0.0) {
            let how = if place < side { "after a rejection" } else { "as an accepted draft" };
            let what = || format!("request {kind} starts with {} {how}", bins.name(place % side));
            counts.add(cell.observed, rounds.len(), shares[place], what);
        }
        distance.add(total_variation(&cells), rounds.len());
    }
    counts.result(tally.case.alpha, distance.value())
}
