//! The top-p cut, without a sort. A sample of the row says roughly where the cut is, one pass sums the mass on either
//! side of that place, and only the tokens from there down to the cut are put in order. Equal logits are counted.
//!
//! The sample decides only how long this takes. The answer is certified against the error bound of the sums.

use crate::estimate::Sample;
use crate::masses::{Masses, Precision, ROUNDER};
use crate::row::{Token, count_where, each_between, nth_where, tokens_between};
use crate::weights::{WEIGHT_ERROR, weight, weights};

/// Up to this many tokens, a sample costs more than it saves.
const FEW: usize = 1024;
/// After this many passes down the row, the next takes all that is left.
const MOST_STEPS: usize = 12;

/// The last token to survive, with its index in `pool` as its id. None if f64 cannot settle it.
pub fn last_kept(pool: &[f32], max: f32, p: f32) -> Option<Token> {
    let p = f64::from(p);
    if pool.len() <= FEW {
        let tokens = tokens_between(pool, f32::MIN, max);
        let masses = Masses { above: 0.0, rest: mass(&tokens, max), error: 0.0 };
        return Target::new(masses, p, pool.len()).among(tokens, 0.0, max);
    }
    let sample = Sample::of(pool, max);
    if let Some(masses) = sample.few_levels().and_then(|levels| Masses::counted(pool, max, &levels)) {
        return descend(pool, max, &sample, max, 0.0, &Target::new(masses, p, pool.len()));
    }
    [Precision::Single, Precision::Double].into_iter().find_map(|precision| {
        let (ceiling, masses) = start(pool, max, p, &sample, precision);
        descend(pool, max, &sample, ceiling, masses.above, &Target::new(masses, p, pool.len()))
    })
}

/// A logit a little above the cut, or at it, and the masses on either side.
fn start(pool: &[f32], max: f32, p: f64, sample: &Sample, precision: Precision) -> (f32, Masses) {
    // A sample misses the few tokens that hold most of a peaked row's mass, so there the total comes first.
    let is_peaked = sample.total() < 2.0;
    let mut ceiling =
        if is_peaked { max } else { sample.logit(sample.rank_of_tail((1.0 - p) * sample.total(), 1.5)) };
    let mut masses = Masses::around(pool, max, ceiling, precision);
    for deviations in [1.5, 4.0, f64::INFINITY] {
        if ceiling < max && masses.above < p * masses.total() {
            break;
        }
        let rank = sample.rank_of_tail((1.0 - p) * masses.total(), deviations);
        if sample.is_near_top(rank) || sample.logit(rank) == max {
            return (max, Masses { above: 0.0, rest: masses.total(), ..masses });
        }
        ceiling = sample.logit(rank);
        masses = Masses::around(pool, max, ceiling, precision);
    }
    (ceiling, masses)
}

/// Goes down from `ceiling`, above which the mass is `before`, until the target is reached.
fn descend(
    pool: &[f32],
    max: f32,
    sample: &Sample,
    mut ceiling: f32,
    mut before: f64,
    target: &Target,
) -> Option<Token> {
    for step in 0..=MOST_STEPS {
        let floor = if step < MOST_STEPS {
            sample.floor(ceiling, target.mass - before, target.tail)
        } else {
            f32::MIN
        };
        if floor == ceiling {
            let (count, each) = (count_where(pool, |logit| logit == floor), weight(floor, max));
            let place = ((target.mass - before) / each) as usize;
            if place < count {
                let id = nth_where(pool, |logit| logit == floor, place)?;
                let before = before + place as f64 * each;
                return target.is_crossed(before, before + each).then(|| Token::new(floor, id as u32));
            }
            before += count as f64 * each;
        } else {
            if let Some(bin) = target.bin_of_cut(pool, floor, ceiling, &mut before, max) {
                return target.among(bin, before, max);
            }
        }
        ceiling = Some(floor.next_down()).filter(|ceiling| ceiling.is_finite())?;
    }
    None
}

fn mass(tokens: &[Token], max: f32) -> f64 {
    const BLOCK: usize = 128;
    let (mut logits, mut out) = ([0.0; BLOCK], [0.0; BLOCK]);
    let of_block = |block: &[Token]| {
        logits.iter_mut().zip(block).for_each(|(logit, token)| *logit = token.logit());
        weights(&logits[..block.len()], max, &mut out[..block.len()])
    };
    tokens.chunks(BLOCK).map(of_block).sum()
}

/// The mass that the kept tokens must reach.
struct Target {
    mass: f64,
    /// The rest of the total.
    tail: f64,
    /// A bound on the error of a running sum's distance from `mass`.
    error: f64,
}

impl Target {
    fn new(masses: Masses, p: f64, pool: usize) -> Self {
        // The error of the mass above is in both the running sum and the total, so most of it cancels.
        let of_masses = masses.error * ((1.0 - p) * masses.above + p * masses.rest);
        // No sum has more steps than the pool has tokens, apart from a few that join partial sums.
        let of_sums = 2.0 * masses.total() * (WEIGHT_ERROR + (pool + 4096) as f64 * f64::EPSILON);
        Self { mass: p * masses.total(), tail: (1.0 - p) * masses.total(), error: of_masses + of_sums }
    }

    /// Whether it is certain that a token which takes the sum from `before` to `through` is the last to be kept.
    fn is_crossed(&self, before: f64, through: f64) -> bool {
        (before == 0.0 || before < self.mass - self.error) && through > self.mass + self.error
    }

    /// Bins tokens from `ceiling` down to `floor`, and returns the bin in which the target is reached, if it is. The
    /// mass of the bins before that is added to `before`.
    fn bin_of_cut(
        &self,
        pool: &[f32],
        floor: f32,
        ceiling: f32,
        before: &mut f64,
        max: f32,
    ) -> Option<Vec<Token>> {
        const BINS: usize = 128;
        /// What lies deeper than this has little mass, and shares the last bin.
        const NATS: f32 = 32.0;
        let per_nat = BINS as f32 / (ceiling - floor).clamp(1e-30, NATS);
        let (mut ids, mut logits) =
            (Vec::with_capacity(pool.len() / 16), Vec::with_capacity(pool.len() / 16));
        each_between(pool, floor, ceiling, |id| {
            ids.push(id as u32);
            logits.push(pool[id]);
        });
        let bin = |logit: &f32| (((ceiling - logit) * per_nat).min((BINS - 1) as f32) + ROUNDER) - ROUNDER;
        let bins: Vec<_> = logits.iter().map(bin).collect();
        let (mut each, mut masses) = (vec![0.0; logits.len()], [0.0; BINS]);
        weights(&logits, max, &mut each);
        bins.iter()
            .zip(each)
            .for_each(|(&bin, weight)| masses[(bin + ROUNDER).to_bits() as usize % BINS] += weight);
        let found = masses.iter().position(|mass| {
            let is_reached = *before + mass >= self.mass;
            *before += if is_reached { 0.0 } else { *mass };
            is_reached
        })?;
        let mut tokens = Vec::new();
        each_between(&bins, found as f32, found as f32, |at| tokens.push(Token::new(logits[at], ids[at])));
        Some(tokens)
    }

    /// Quickselect by mass. All better tokens have the mass `before`.
    fn among(&self, mut tokens: Vec<Token>, mut before: f64, max: f32) -> Option<Token> {
        let mut undecided = &mut tokens[..];
        if let [first, ..] = *undecided
            && undecided.iter().all(|token| token.logit() == first.logit())
        {
            // A run of equals is in order already.
            let each = mass(&[first], max);
            let place = (((self.mass - before) / each) as usize).min(undecided.len() - 1);
            (undecided, before) = (&mut undecided[place..=place], before + place as f64 * each);
        }
        while undecided.len() > 1 {
            let half = undecided.len() / 2;
            undecided.select_nth_unstable(half);
            let (better, worse) = undecided.split_at_mut(half);
            let through = before + mass(better, max);
            (undecided, before) = if through >= self.mass { (better, before) } else { (worse, through) };
        }
        undecided.first().copied().filter(|_| self.is_crossed(before, before + mass(undecided, max)))
    }
}
