//! What every legal answer for a row has in common. It is worked out once, and both samplers are held to it.

use std::borrow::Cow;

use evidence::Conventions;
use samplegate_reference::{Edited, Params, RanksBy, Semantics, Ties, TopPMass, cut, ids_at_least, weights};

use super::Rules;
use super::scan::{count, highest, only, sum};
use super::tolerance::{
    BAND_BASE, EDITED_LOGITS, EPSILON, LN_SMALLEST_PROBABILITY, MERGED_LOGITS, ROUNDED_LOGITS,
};

/// Some number of the best tokens.
#[derive(Clone, Copy, Debug)]
pub struct Prefix {
    pub count: usize,
    /// None of them is lower.
    pub edge: f32,
    /// In units of the best token's.
    pub mass: f64,
}

/// The least and the most that rounding allows.
#[derive(Clone, Copy, Debug)]
pub struct Span<T> {
    pub least: T,
    pub most: T,
}

pub struct Truth<'r> {
    /// The row as the sampler got it.
    pub raw: &'r [f32],
    pub edited: Option<&'r Edited>,
    /// The row after its penalties and constraints.
    pub row: &'r [f32],
    pub conventions: Conventions,
    pub given: Params,
    pub rules: Rules,
    pub takes_temperature: bool,
    /// With greedy spelled as top-k.
    pub k: usize,
    /// What logits are divided by before they are ranked.
    pub divisor: f32,
    /// The ids of the tokens in view, ascending; None for all. Those out of view rank under all that are in it.
    pub window: Option<Vec<u32>>,
    /// Of the tokens in view: what is ranked, and exp(that − max).
    pub values: Cow<'r, [f32]>,
    pub weights: Vec<f64>,
    pub max: f32,
    /// Tokens under this are not judged.
    pub floor: f32,
    /// What top-k and min-p leave.
    pub survivors: Span<Prefix>,
    /// The lowest value that min-p may keep.
    pub min_p_edge: f32,
    /// The mass that p is a share of.
    pub normaliser: Span<f64>,
    pub strict_band: f64,
    /// δ.
    pub band: f64,
}

impl<'r> Truth<'r> {
    /// None for a row with no right answer.
    pub fn new(row: &'r [f32], given: Params, takes_temperature: bool, rules: Rules) -> Option<Self> {
        Self::build(row, None, given, takes_temperature, rules, true)
    }

    /// For a row that may have penalties and constraints.
    pub fn of_edited(
        raw: &'r [f32],
        edited: Option<&'r Edited>,
        given: Params,
        takes_temperature: bool,
        rules: Rules,
    ) -> Option<Self> {
        Self::build(raw, edited, given, takes_temperature, rules, true)
    }

    /// The same with every token in view, for an output that strays outside the window.
    pub fn widened(&self) -> Option<Self> {
        self.window.as_ref()?;
        let wide = Self::build(self.raw, self.edited, self.given, self.takes_temperature, self.rules, false)?;
        Some(Self { conventions: self.conventions, ..wide })
    }

    fn build(
        raw: &'r [f32],
        edited: Option<&'r Edited>,
        given: Params,
        takes_temperature: bool,
        rules: Rules,
        narrow: bool,
    ) -> Option<Self> {
        let row = edited.map_or(raw, |edited| &edited.logits);
        let greedy = given.temperature == 0.0;
        let k = if greedy { 1 } else { given.top_k as usize };
        let divisor = if greedy || rules.semantics.order.temperature_last { 1.0 } else { given.temperature };
        let values = if divisor == 1.0 {
            Cow::Borrowed(row)
        } else {
            row.iter().map(|logit| logit / divisor).collect()
        };
        // Without top-k, this finds the best token. Either way it refuses a row with no answer.
        let top_k = Params::OFF.with_top_k(if k < row.len() { k as u32 } else { 1 });
        let kth = cut(&values, &top_k, &Semantics::default()).ok()?.lowest_logit();
        let max = if k < row.len() { highest(&values, &values, |value, _| value) } else { kth };
        if !greedy && !(max * divisor / given.temperature).is_finite() {
            return None;
        }
        let nothing = Prefix { count: 0, edge: max, mass: 0.0 };
        let mut truth = Self {
            raw,
            edited,
            row,
            conventions: Conventions::default(),
            given,
            rules,
            takes_temperature,
            k,
            divisor,
            window: None,
            values,
            weights: Vec::new(),
            max,
            floor: f32::MIN,
            survivors: Span { least: nothing, most: nothing },
            min_p_edge: f32::MIN,
            normaliser: Span { least: 0.0, most: 0.0 },
            strict_band: 0.0,
            band: 0.0,
        };
        let joint = rules.semantics.top_p_mass == TopPMass::Joint && given.top_p < 1.0;
        // What underflows depends on the mass of the whole row.
        let near_underflow =
            f64::from(truth.below(kth) - max) < LN_SMALLEST_PROBABILITY + (row.len() as f64).ln();
        if narrow && k < row.len() && !joint && !near_underflow {
            let window = ids_at_least(&truth.values, truth.below(truth.below(kth)));
            truth.values = window.iter().map(|&id| truth.values[id as usize]).collect();
            truth.window = Some(window);
        }
        truth.weights = vec![0.0; truth.values.len()];
        let total = weights(&truth.values, max, &mut truth.weights);
        if rules.semantics.ranks_by == RanksBy::Probability {
            truth.floor = round_up(f64::from(max) + LN_SMALLEST_PROBABILITY + libm::log(total));
        }
        truth.apply_stages(kth, total, joint);
        Some(truth)
    }

    fn apply_stages(&mut self, kth: f32, total: f64, joint: bool) {
        let floor = self.floor;
        let all = Prefix {
            count: count(&self.values, &self.values, |value, _| value >= floor),
            edge: floor,
            mass: total,
        };
        let by_k = if self.k >= all.count {
            Span { least: all, most: all }
        } else {
            let run = self.at_least(kth);
            let exactly = Prefix {
                count: self.k,
                edge: kth,
                mass: run.mass - (run.count - self.k) as f64 * self.weight_of(kth),
            };
            match self.rules.semantics.ties_k {
                Ties::All => Span {
                    least: if self.run_is_real(kth) { run } else { exactly },
                    most: self.at_least(self.below(kth)),
                },
                Ties::Any | Ties::LowestId => Span { least: exactly, most: exactly },
            }
        };
        self.survivors = by_k;
        if self.given.min_p > 0.0 {
            let (max, depth) = (f64::from(self.max), -libm::log(f64::from(self.given.min_p)));
            let slack = EPSILON * (MERGED_LOGITS * (1.0 + depth) + ROUNDED_LOGITS * (max.abs() + depth))
                + self.drift(self.max)
                + self.drift((max - depth) as f32);
            // However wide that is, a token far under the threshold is never kept by an honest sum.
            self.min_p_edge = round_up(max - depth - slack.min(1.0));
            let surely = self.at_least(round_up(max - depth + slack).min(self.max));
            let fewer = |a: Prefix, b: Prefix| if a.count <= b.count { a } else { b };
            self.survivors = Span {
                least: fewer(by_k.least, surely),
                most: fewer(by_k.most, self.at_least(self.min_p_edge)),
            };
        }
        let pool = match self.rules.semantics.order.min_p_first {
            _ if joint => Span { least: all, most: all },
            true => self.survivors,
            false => by_k,
        };
        self.normaliser = Span { least: pool.least.mass, most: pool.most.mass };
        if self.given.top_p < 1.0 {
            self.measure_bands(pool.most, pool.most.count == all.count);
        }
    }

    fn measure_bands(&mut self, pool: Prefix, is_whole_row: bool) {
        let (max, scale) = (self.max, 1.0 / pool.mass);
        let offset = if self.takes_temperature { 1.0 } else { 0.0 };
        let spread = |value: f32, weight: f64| {
            let (depth, size) = (max - value, offset * value.abs());
            let z = if size > depth { size } else { depth };
            // -inf has no weight, and must not turn the product into NaN.
            let z = if z < f32::MAX { z } else { f32::MAX };
            weight * scale * (1.0 - weight * scale) * f64::from(z)
        };
        let small = |_: f32, weight: f64| if weight * scale < EPSILON { weight * scale } else { EPSILON };
        let (spread, small) = if is_whole_row {
            (sum(&self.values, &self.weights, spread), sum(&self.values, &self.weights, small))
        } else {
            (self.over(pool, spread), self.over(pool, small))
        };
        let moved = |(value, error): (f32, f64)| {
            let share = (self.weight_of(value) * scale).min(1.0);
            if share > 0.0 && share < 1.0 { share * (1.0 - share) * error.min(1.0).exp_m1() } else { 0.0 }
        };
        self.strict_band =
            EPSILON * (BAND_BASE + 2.0 * spread) + 2.0 * self.rounded_values().map(moved).sum::<f64>();
        self.band = self.strict_band + if self.rules.strict { 0.0 } else { 2.0 * small };
    }

    /// The sum of `term` over a prefix, which may end inside a run of equal values.
    fn over(&self, Prefix { count: wanted, edge, .. }: Prefix, term: impl Fn(f32, f64) -> f64) -> f64 {
        let above = count(&self.values, &self.values, |value, _| value > edge);
        sum(&self.values, &self.weights, |value, weight| only(value > edge, term(value, weight)))
            + (wanted - above) as f64 * term(edge, self.weight_of(edge))
    }

    /// The judged tokens whose value is `edge` or more.
    pub fn at_least(&self, edge: f32) -> Prefix {
        let edge = edge.max(self.floor);
        Prefix {
            count: count(&self.values, &self.values, |value, _| value >= edge),
            edge,
            mass: sum(&self.values, &self.weights, |value, weight| only(value >= edge, weight)),
        }
    }

    pub fn weight_of(&self, value: f32) -> f64 {
        weights(&[value], self.max, &mut [0.0])
    }

    /// How far from `value` another counts as equal to it.
    fn slack(&self, value: f32) -> f64 {
        let scaled = if self.divisor == 1.0 { 0.0 } else { ROUNDED_LOGITS * f64::from(value.abs()) };
        let merged = match self.rules.semantics.ranks_by {
            RanksBy::Logit => 0.0,
            RanksBy::Probability => {
                EPSILON * (MERGED_LOGITS * (1.0 + f64::from(self.max) - f64::from(value)) + scaled)
            }
        };
        merged + self.drift(value)
    }

    /// Each id that the bias or a penalty acts on, and how far an honest sampler's logit may lie from `row`'s.
    pub fn rounded_logits(&self) -> impl Iterator<Item = (usize, f64)> {
        let sizes = self.edited.iter().flat_map(|edited| &edited.sizes);
        sizes.map(|&(id, size)| {
            (id as usize, EPSILON * EDITED_LOGITS * f64::from(size) + f64::from(f32::MIN_POSITIVE))
        })
    }

    /// The same, as what is ranked.
    fn rounded_values(&self) -> impl Iterator<Item = (f32, f64)> {
        self.rounded_logits()
            .map(|(id, error)| (self.row[id] / self.divisor, error / f64::from(self.divisor)))
    }

    /// How far the rounding of penalties can move two tokens near `value` against each other.
    fn drift(&self, value: f32) -> f64 {
        let near =
            self.rounded_values().filter(|&(other, error)| f64::from(other - value).abs() <= 4.0 * error);
        near.fold(0.0, |most, (_, error)| most.max(2.0 * error))
    }

    /// The lowest value that counts as equal to `value`.
    pub fn below(&self, value: f32) -> f32 {
        round_up(f64::from(value) - self.slack(value))
    }

    /// The highest.
    pub fn above(&self, value: f32) -> f32 {
        -round_up(-f64::from(value) - self.slack(value))
    }

    pub fn id(&self, place: usize) -> usize {
        self.window.as_ref().map_or(place, |window| window[place] as usize)
    }

    /// The places in view of the tokens with exactly this value.
    pub fn run(&self, value: f32) -> impl Iterator<Item = usize> {
        self.values.iter().enumerate().filter(move |(_, other)| **other == value).map(|(place, _)| place)
    }

    /// False where the temperature made different logits equal, since a sampler may rank before it divides, and
    /// where a penalty's rounding may break or join the run.
    pub fn run_is_real(&self, value: f32) -> bool {
        let mut logits = self.run(value).map(|place| self.row[self.id(place)]);
        let is_unscaled =
            self.divisor == 1.0 || logits.next().is_none_or(|first| logits.all(|logit| logit == first));
        is_unscaled && (self.drift(value) == 0.0 || self.is_alone(value))
    }

    fn is_alone(&self, value: f32) -> bool {
        let (below, above) = (self.below(value), self.above(value));
        count(&self.values, &self.values, |other, _| (other >= below) & (other <= above)) == 1
    }

    /// Whether only one set of tokens is legal.
    pub fn is_sharp(&self) -> bool {
        let Ok(exact) = cut(self.row, &self.given, &self.rules.semantics) else { return false };
        let (last, p) = (exact.lowest_logit(), f64::from(self.given.top_p));
        let through = self.at_least(self.below(last));
        let is_all = exact.kept() == self.survivors.most.count;
        let clear_of_p = p == 1.0
            || (through.mass - self.weight_of(last)) / self.normaliser.least < p - self.band
                && (is_all || through.mass / self.normaliser.most >= p + self.band);
        through.count == exact.kept() && self.survivors.least.count == self.survivors.most.count && clear_of_p
    }

    /// Where only the top-p cut is open, a bound on the total variation between the legal answers.
    pub fn top_p_slack(&self) -> Option<f64> {
        let p = f64::from(self.given.top_p);
        let wide = Params { top_p: round_up(p + self.band).min(1.0), ..self.given };
        let last = cut(self.row, &wide, &self.rules.semantics).ok()?.lowest_logit();
        let (least, most) = (p - self.band, self.at_least(self.below(last)).mass / self.normaliser.least);
        let is_settled = self.survivors.least.count == self.survivors.most.count && self.given.min_p == 0.0;
        (is_settled && p < 1.0 && 0.0 < least && least <= most).then(|| (most - least) / least)
    }
}

/// The lowest finite float32 that is at least `value`.
fn round_up(value: f64) -> f32 {
    let nearest = (value as f32).max(f32::MIN);
    if f64::from(nearest) < value { nearest.next_up() } else { nearest }
}
