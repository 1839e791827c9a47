//! The logprobs that a row is due, on the basis that its sampler declares.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use evidence::ScoreForm;
use samplegate_reference::{Basis, RanksBy, Ties, weights};

use crate::checks::Truth;
use crate::checks::tolerance::{BAND_BASE, EPSILON, LN_SMALLEST_PROBABILITY, ROUNDED_LOGPROBS};

const DROPPED: f64 = f64::NEG_INFINITY;

pub struct Due {
    /// Over the temperature.
    logits: Vec<f32>,
    max: f32,
    /// ln Σ exp(x − max) over the tokens that are kept.
    log_total: f64,
    /// A logit over the end of this is kept by every legal cut, and one under its start by none.
    doubtful: RangeInclusive<f32>,
    /// How many tokens the filters may leave with a probability that float32 holds.
    pub kept: RangeInclusive<usize>,
    /// How far the rounding of the sum may move every logprob.
    shared_error: f64,
    edit_errors: BTreeMap<usize, f64>,
    /// Logprobs under this are all alike.
    floor: f64,
}

impl Due {
    /// Where several cuts are legal, it takes the one that best explains the logprob that was `claimed` for a
    /// token. None if the basis has no distribution.
    pub fn new(truth: &Truth, claimed: (usize, f64)) -> Option<Self> {
        let basis = truth.conventions.logprobs_of;
        let params = basis.params(&truth.given);
        let row = if basis == Basis::Raw { truth.raw } else { truth.row };
        let logits: Vec<f32> = row.iter().map(|logit| logit / params.temperature).collect();
        let max = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        if !max.is_finite() || logits.iter().any(|logit| logit.is_nan()) {
            return None;
        }
        let mut ranked = logits.clone();
        ranked.sort_unstable_by(|a, b| b.total_cmp(a));
        let mut shares = vec![0.0; ranked.len()];
        weights(&ranked, max, &mut shares);

        let is_filtered = basis == Basis::Processed && truth.given.temperature > 0.0;
        let (counts, doubtful) = match is_filtered {
            true => legal_cuts(truth, truth.divisor / params.temperature),
            false => (row.len()..=row.len(), f32::NEG_INFINITY..=f32::NEG_INFINITY),
        };
        let implied = f64::from(logits[claimed.0]) - f64::from(max) - claimed.1;
        let totals = shares.iter().scan(0.0, |total, share| {
            *total += share;
            Some(*total)
        });
        let legal = totals.take(*counts.end()).skip(counts.start() - 1).map(libm::log);
        let log_total = legal.min_by(|a, b| (a - implied).abs().total_cmp(&(b - implied).abs()))?;

        let share_of = |logit: f32| libm::exp(f64::from(logit) - f64::from(max) - log_total);
        let edits = truth.rounded_logits().filter(|_| basis != Basis::Raw);
        let edit_errors: BTreeMap<_, _> =
            edits.map(|(id, error)| (id, error / f64::from(params.temperature))).collect();
        let by_edits: f64 =
            edit_errors.iter().map(|(&id, error)| share_of(logits[id]) * error.min(1.0).exp_m1()).sum();
        let scale = libm::exp(-log_total);
        let serial: f64 = shares[..*counts.end()].iter().map(|share| (share * scale).min(EPSILON)).sum();
        let underflows = truth.rules.semantics.ranks_by == RanksBy::Probability
            || truth.conventions.logprobs_as == ScoreForm::Probabilities;
        let likely =
            ranked.partition_point(|&logit| libm::log(share_of(logit)) > LN_SMALLEST_PROBABILITY + 1.0);
        Some(Self {
            max,
            log_total,
            kept: likely.min(*counts.start())..=*counts.end(),
            doubtful,
            shared_error: EPSILON * BAND_BASE
                + by_edits
                + if truth.rules.strict { 0.0 } else { 2.0 * serial },
            edit_errors,
            floor: if underflows { LN_SMALLEST_PROBABILITY } else { f64::from(f32::MIN) },
            logits,
        })
    }

    pub fn vocab(&self) -> usize {
        self.logits.len()
    }

    /// Its logprob if it is kept.
    fn if_kept(&self, id: usize) -> f64 {
        f64::from(self.logits[id]) - f64::from(self.max) - self.log_total
    }

    /// Its logprob, with a token that some legal cut keeps taken as kept.
    pub fn of(&self, id: usize) -> f64 {
        if self.logits[id] < *self.doubtful.start() { DROPPED } else { self.if_kept(id) }
    }

    /// The rounding of this token's own arithmetic, which can change its place among the others.
    fn own_error(&self, id: usize) -> f64 {
        let size =
            f64::from(self.logits[id].abs().min(f32::MAX)) + f64::from(self.max.abs()) + self.log_total;
        EPSILON * ROUNDED_LOGPROBS * size + self.edit_errors.get(&id).unwrap_or(&0.0)
    }

    pub fn tolerance(&self, id: usize) -> f64 {
        self.shared_error + self.own_error(id)
    }

    /// The least and the most that it may be ranked by.
    pub fn bounds(&self, id: usize) -> (f64, f64) {
        let (least, most) = (self.if_kept(id) - self.own_error(id), self.of(id) + self.own_error(id));
        let is_sure = self.logits[id] > *self.doubtful.end() && least - self.shared_error >= self.floor;
        (if is_sure { least } else { DROPPED }, most.max(self.floor))
    }

    /// How far a logprob is off, or None if rounding explains it. A token on the wrong side of the cut is off by
    /// infinity.
    pub fn error(&self, id: usize, found: f64) -> Option<f64> {
        let (due, tolerance) = (self.of(id), self.tolerance(id));
        let may_vanish = self.logits[id] <= *self.doubtful.end() || due - tolerance < self.floor;
        // A subnormal probability has few digits.
        let are_negligible = due > DROPPED && due.max(found) - tolerance < self.floor && !found.is_nan();
        let is_right = (found - due).abs() <= tolerance || found == DROPPED && may_vanish || are_negligible;
        (!is_right).then(|| (found - due).abs().min(f64::INFINITY))
    }
}

/// How many tokens the legal cuts keep, and the values between the fewest and the most, times `scale`.
fn legal_cuts(truth: &Truth, scale: f32) -> (RangeInclusive<usize>, RangeInclusive<f32>) {
    let mut values: Vec<f32> = truth.row.iter().map(|logit| logit / truth.divisor).collect();
    values.sort_unstable_by(|a, b| b.total_cmp(a));
    let (mut fewest, mut most) = (truth.survivors.least.count.max(1), truth.survivors.most.count.max(1));
    if truth.given.top_p < 1.0 {
        let (p, mut shares) = (f64::from(truth.given.top_p), vec![0.0; most]);
        weights(&values[..most], truth.max, &mut shares);
        let reaching = |goal: f64| {
            let mut mass = 0.0;
            let crossing = shares.iter().position(|share| {
                mass += share;
                mass >= goal
            });
            crossing.map_or(shares.len(), |place| place + 1)
        };
        let with_equals = |count: usize, edge: f32| match truth.rules.semantics.ties_p {
            Ties::All => values.partition_point(|&value| value >= edge).max(count),
            Ties::Any | Ties::LowestId => count,
        };
        let (short, long) = (
            reaching((p - truth.band) * truth.normaliser.least),
            reaching((p + truth.band) * truth.normaliser.most),
        );
        let last = values[short - 1];
        fewest = fewest.min(if truth.run_is_real(last) { with_equals(short, last) } else { short });
        most = most.min(with_equals(long, truth.below(values[long - 1])));
    }
    // Tokens under the floor are not judged, so a cut that keeps all the others may keep them too.
    let has_no_cut = values.get(most).is_none_or(|&next| next < truth.floor);
    let lowest = if has_no_cut { f32::NEG_INFINITY } else { truth.below(values[most - 1]) };
    let highest = values
        .get(fewest)
        .filter(|next| next.is_finite())
        .map_or(f32::NEG_INFINITY, |&next| truth.above(next));
    // Where the temperature comes after the cut, the product rounds otherwise than the logits' own division.
    let widen = |edge: f32, toward: f32| match scale == 1.0 || edge.is_infinite() {
        true => edge,
        false => edge * scale + toward * 4.0 * f32::EPSILON * (edge * scale).abs(),
    };
    let most = if has_no_cut { values.len() } else { most };
    (fewest.min(most)..=most, widen(lowest, -1.0)..=widen(highest, 1.0))
}
