//! Goodness-of-fit tests on the frequency of each token.

use evidence::{Bin, Status, TestResult};

use super::statistics::{self, chi_squared_head, chi_squared_tail, g_statistic, pooled, total_variation};
use super::{Experiment, Partition, Tally};
use crate::text::{figure, plural, thousands};

const BINS: usize = 64;
/// The least expected count of a G-test's cell. The χ² approximation must hold down to p = 1e-6, which needs
/// more than the usual 5.
const G_CELL: f64 = 50.0;
const PEARSON_CELL: f64 = 5.0;
/// The share of the mass that `nucleus_end` pools, and what it allows for the rounding of a draw.
pub(super) const NUCLEUS_END: f64 = 0.05;
const DRAW_ROUNDING: f64 = 2e-3;

pub struct Fit<'f> {
    experiment: &'f Experiment,
    tally: &'f Tally,
    alpha: f64,
    /// Each kept token's id and probability, likeliest first.
    ranked: Vec<(usize, f64)>,
    /// The number of draws inside the support.
    inside: u64,
}

impl<'f> Fit<'f> {
    pub fn new(experiment: &'f Experiment, tally: &'f Tally, alpha: f64) -> Self {
        let mut ranked: Vec<_> = experiment.tokens().collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        let inside = ranked.iter().map(|&(id, _)| tally.counts[id]).sum();
        Self { experiment, tally, alpha, ranked, inside }
    }

    fn bin_by(
        &self,
        tokens: impl Iterator<Item = (usize, f64)>,
        count: usize,
        draws: u64,
        mut place: impl FnMut(usize, f64) -> usize,
    ) -> Vec<Bin> {
        let mut bins = vec![Bin { expected: 0.0, observed: 0 }; count];
        for (id, probability) in tokens {
            let bin = &mut bins[place(id, probability).min(count - 1)];
            bin.expected += probability * draws as f64;
            bin.observed += self.tally.counts[id];
        }
        bins.retain(|bin| bin.expected > 0.0);
        bins
    }

    /// Expected and observed counts under `partition`, with the expected counts scaled to `draws`.
    pub fn bins(&self, partition: Partition, draws: u64) -> Vec<Bin> {
        let (mut mass, mut index, few) = (0.0, 0, self.ranked.len() <= BINS);
        let by_mass = |_, probability| {
            let before = if few { index } else { (mass * BINS as f64) as usize };
            (mass, index) = (mass + probability, index + 1);
            before
        };
        match partition {
            Partition::Rank => self.bin_by(self.ranked.iter().copied(), BINS, draws, by_mass),
            Partition::Id => self.bin_by(self.experiment.tokens(), BINS, draws, by_mass),
            Partition::IdModulo => self.bin_by(self.experiment.tokens(), BINS, draws, |id, _| id % BINS),
        }
    }

    pub(super) fn support(&self) -> TestResult {
        let (draws, kept) = (self.experiment.draws(), self.experiment.exact.ids());
        let strays = draws - self.inside as usize;
        let example = (0..self.tally.counts.len())
            .find(|&id| self.tally.counts[id] > 0 && kept.binary_search(&(id as u32)).is_err());
        let detail = match example {
            _ if strays == 0 => format!("none of {} is outside the support", plural(draws, "draw")),
            Some(id) => format!(
                "{strays} of {} are outside the support, such as token {id} ({:?})",
                plural(draws, "draw"),
                self.experiment.row[id]
            ),
            None => format!("{strays} of {} are ids out of range", plural(draws, "draw")),
        };
        TestResult::new(strays > 0, strays as f64 / draws as f64, detail)
    }

    /// Counts the draws outside the head, which every legal cut keeps whole.
    pub(super) fn nucleus_end(&self) -> TestResult {
        let last = self.ranked.last().map_or(0.0, |&(_, probability)| probability);
        let (mut due, mut drawn) = (1.0, self.experiment.draws() as u64);
        // Tokens that nearly tie with the last may be dropped in its place.
        for &(id, probability) in self.ranked.iter().take_while(|token| token.1 > 1.01 * last) {
            if due - probability < NUCLEUS_END {
                break;
            }
            (due, drawn) = (due - probability, drawn - self.tally.counts[id]);
        }
        let (draws, slack) = (self.experiment.draws(), self.experiment.cut_slack + DRAW_ROUNDING);
        let share = drawn as f64 / draws as f64;
        let nearest = share.clamp(due - slack, due + slack);
        let p_value = if nearest == share { 1.0 } else { statistics::binomial(drawn, draws as u64, nearest) };
        let detail = format!(
            "{} of the draws are of the least likely kept tokens, where {} are due",
            figure(share),
            figure(due)
        );
        TestResult::of_p_value(p_value, self.alpha, (share - due).abs(), detail)
    }

    pub(super) fn equivalence(&self, partition: Partition) -> TestResult {
        let (draws, margin) = (self.experiment.draws(), self.experiment.margin.unwrap_or(0.0));
        let estimate = total_variation(&self.bins(partition, draws as u64));
        let bound = estimate + statistics::slack(draws, self.alpha);
        let detail =
            format!("total variation at most {}, against a margin of {}", figure(bound), figure(margin));
        let noise = statistics::honest_bound(self.alpha) / (draws as f64).sqrt()
            - statistics::slack(draws, self.alpha);
        let mut result =
            TestResult { bound: Some(bound), ..TestResult::new(estimate - noise > margin, estimate, detail) };
        if bound >= margin && result.status == Status::Pass {
            let room = margin - (estimate - noise).max(0.0);
            result.status = Status::Unsettled;
            result.draws_needed =
                (room > 0.0).then(|| statistics::draws_for(room, self.alpha).max(2 * draws));
        }
        result
    }

    /// Conditional on the draws inside the support: `support` tests the rest.
    pub(super) fn g_test(&self, partition: Partition) -> TestResult {
        let bins = pooled(&self.bins(partition, self.inside.max(1)), G_CELL);
        let (statistic, freedom) = (g_statistic(&bins), bins.len() - 1);
        let detail = format!("G = {} on {freedom} degrees of freedom", figure(statistic));
        TestResult::of_p_value(
            chi_squared_tail(statistic, freedom as f64),
            self.alpha,
            total_variation(&bins),
            detail,
        )
    }

    /// Tests the lower tail of G, since stratified or quasi-random draws fit better than independent ones
    /// would.
    pub(super) fn too_even(&self) -> TestResult {
        let bins = pooled(&self.bins(Partition::Rank, self.inside.max(1)), G_CELL);
        let (statistic, freedom) = (g_statistic(&bins), bins.len() - 1);
        let detail = format!("G = {}, where chance alone gives about {freedom}", figure(statistic));
        TestResult::of_p_value(chi_squared_head(statistic, freedom as f64), self.alpha, 0.0, detail)
    }

    pub(super) fn grain(&self) -> TestResult {
        let bins = pooled(
            &self.bin_by(self.experiment.tokens(), 4096, self.inside.max(1), |id, _| id % 4096),
            PEARSON_CELL,
        );
        let (statistic, p_value) = statistics::pearson(&bins);
        let detail = format!("X² = {} over {}", figure(statistic), plural(bins.len(), "cell"));
        TestResult::of_p_value(p_value, self.alpha, total_variation(&bins), detail)
    }

    pub(super) fn last_token(&self) -> TestResult {
        self.binomial(&self.ranked[self.ranked.len() - 1..])
    }

    /// Binning hides an error in a single token. So the token with the largest KL divergence gets a binomial
    /// test, with a Bonferroni correction over all tokens.
    pub(super) fn each_token(&self) -> TestResult {
        let surprise = |&(id, share): &(usize, f64)| {
            crate::checks::drawn::divergence(self.tally.counts[id] as f64 / self.inside.max(1) as f64, share)
        };
        let worst =
            self.ranked.iter().max_by(|a, b| surprise(a).total_cmp(&surprise(b))).unwrap_or(&(0, 1.0));
        let TestResult { p_value, effect, detail, .. } = self.binomial(&[*worst]);
        let p_value = (p_value.unwrap_or(0.0) * self.ranked.len() as f64).min(1.0);
        TestResult::of_p_value(
            p_value,
            self.alpha,
            effect,
            format!("token {} strays most: {detail}", worst.0),
        )
    }

    pub(super) fn far_tail(&self) -> TestResult {
        self.binomial(&self.ranked[self.ranked.len() - self.experiment.tail..])
    }

    /// Tests for too many draws in the far tail. One-sided, since a correct float32 sampler may never draw
    /// from it.
    pub(super) fn strays(&self) -> TestResult {
        let (far, draws) =
            (self.experiment.far.expect("the row has a far tail"), self.experiment.draws() as u64);
        let is_far = |&(&logit, _): &(&f32, &u64)| logit < far.floor || logit == f32::NEG_INFINITY;
        let counts =
            self.experiment.row.iter().zip(&self.tally.counts).filter(is_far).map(|(_, count)| count);
        let (hits, due) = (counts.sum::<u64>() + self.tally.out_of_range, far.rate * draws as f64);
        let p_value = if hits as f64 > due { statistics::binomial(hits, draws, far.rate) } else { 1.0 };
        let detail = format!(
            "{hits} of {} are far under the likely tokens, where at most {} are due",
            plural(draws as usize, "draw"),
            figure(due)
        );
        TestResult::of_p_value(p_value, self.alpha, hits as f64 / draws as f64, detail)
    }

    fn binomial(&self, tokens: &[(usize, f64)]) -> TestResult {
        let (hits, chance) = tokens
            .iter()
            .fold((0, 0.0), |(hits, chance), &(id, share)| (hits + self.tally.counts[id], chance + share));
        let due = chance * self.inside as f64;
        let detail = format!(
            "{} hits on {}, where {} are due",
            thousands(hits as usize),
            plural(tokens.len(), "token"),
            figure(due)
        );
        let effect = (hits as f64 - due).abs() / self.inside.max(1) as f64;
        TestResult::of_p_value(statistics::binomial(hits, self.inside, chance), self.alpha, effect, detail)
    }
}
