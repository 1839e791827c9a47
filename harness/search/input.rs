//! One input of the search, in few enough numbers to vary them one at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use evidence::{Dtype, Options, Recipe};
use rayon::prelude::*;
use samplegate_reference::Params;

use super::axis::Axis::{self, *};
use super::way::Way;
use super::{requests, rows, twists};
use crate::call::Batch;
use crate::cases::rows::Dice;
use crate::cases::specialised::SHARED_SIZES;
use crate::cases::{Case, aim};
use crate::digest::seeded_rng;

/// Few other quantities equal these by chance, which would mislead a search that matches operands to axes.
const USUAL_ROWS: usize = 3;
const USUAL_VOCAB: usize = SHARED_SIZES[1];
/// The draws of a case are as many as this many logits allow, within the range.
const DRAW_CELLS: usize = 1 << 16;
const USUAL_DRAWS: (usize, usize) = (2, 48);

/// A sampler that makes noise for each token of each draw holds this many numbers in a call.
const CALL_CELLS: usize = 1 << 24;

/// The filters that some rows of a mixed batch have off.
pub const MIXES: [&[Axis]; 4] = [&[TopK], &[TopP], &[TopK, TopP], &[Temperature, MinP]];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Input {
    /// An index into the search's ways.
    pub way: usize,
    pub shape: usize,
    /// Names its stream of chance.
    pub stream: u64,
    /// A filter that has none is off.
    pub values: BTreeMap<Axis, f64>,
    /// Axes that each row draws for itself, from a range. With a value too, most rows stay near that.
    pub ranges: BTreeMap<Axis, (f64, f64)>,
    /// Those of these filters that some rows have off.
    pub optional: BTreeSet<Axis>,
    /// The filters that some rows have instead.
    pub odd: BTreeMap<Axis, f64>,
    /// Those rows are the last alone, and not the second and a third of those after it.
    pub is_last_odd: bool,
    pub variety: Variety,
    /// Rows also get the changes of `twists`.
    pub is_twisted: bool,
    /// Every row is this one.
    pub pinned: Option<Arc<Pinned>>,
}

/// A row of a case that was judged.
#[derive(Debug, PartialEq)]
pub struct Pinned {
    pub logits: Vec<f32>,
    pub params: Params,
    pub case: String,
    pub row: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Variety {
    /// Copies of one row, which are cheap to make and to store.
    #[default]
    Copies,
    OneShape,
    /// Each row takes the next shape.
    EveryShape,
    /// One row's logits. Every second row differs from the first in one of the `odd` filters.
    SameLogits,
    /// One row and its settings. Every second row differs from the first in its middle.
    NearCopies,
}

impl Input {
    pub fn on(way: usize, values: &[(Axis, f64)]) -> Self {
        values.iter().fold(Self { way, ..Self::default() }, |input, &(axis, value)| input.with(axis, value))
    }

    fn count(&self, axis: Axis) -> Option<usize> {
        self.values.get(&axis).map(|&value| value as usize)
    }

    pub fn rows(&self) -> usize {
        self.count(Rows).unwrap_or(USUAL_ROWS)
    }

    pub fn vocab(&self) -> usize {
        self.count(Vocab).unwrap_or(USUAL_VOCAB)
    }

    pub fn logits(&self) -> usize {
        self.rows() * (self.vocab() + self.count(Padding).unwrap_or(0))
    }

    /// Whether it uses an optional part of the contract.
    pub fn is_extended(&self) -> bool {
        Axis::OPTIONAL.iter().any(|axis| self.values.contains_key(axis))
    }

    pub fn has_requests(&self) -> bool {
        self.values.keys().any(|axis| axis.is_of_request())
    }

    /// Those worth moving. The optional ones seldom matter to code that was reached with none of them.
    pub fn axes(&self) -> Vec<Axis> {
        Axis::COMMON.into_iter().chain(Axis::OPTIONAL.into_iter().filter(|_| self.is_extended())).collect()
    }

    pub fn draws(&self, way: &Way) -> usize {
        let usual = (DRAW_CELLS / self.vocab())
            .clamp(USUAL_DRAWS.0, USUAL_DRAWS.1)
            .min((DRAW_CELLS << 6) / self.logits());
        // An engine's draws are dear, and a mask shows its filters without them.
        let most =
            way.most_draws().map_or(usize::MAX, |most| if way.abilities.mask { most.min(2) } else { most });
        self.count(Draws).unwrap_or(usual.min(most).max(1))
    }

    pub fn cost(&self, way: &Way) -> u64 {
        let history = self.count(Prompt).unwrap_or(0) + self.count(Output).unwrap_or(0);
        way.cost(self.rows(), self.vocab() + history, self.draws(way))
    }

    /// The most draws a row that this much work pays for.
    pub fn draws_within(&self, work: u64, way: &Way) -> usize {
        let each = (self.with(Draws, 2.0).cost(way) - self.with(Draws, 1.0).cost(way)).max(1);
        (CALL_CELLS / self.logits()).min((work / each) as usize).max(1)
    }

    /// With this value, and with the other axes moved as far as it needs.
    pub fn with(&self, axis: Axis, value: f64) -> Self {
        let (mut input, value) = (self.without(axis), axis.fitted(value));
        input.values.insert(axis, value);
        let count = value as usize;
        if axis.counts_tokens() && count + usize::from(axis == BestId) > self.vocab() {
            let roomy = SHARED_SIZES.into_iter().find(|&size| size > count + 1);
            input.values.insert(Vocab, Vocab.fitted(roomy.unwrap_or(count + count / 4) as f64));
        } else if axis == Slot && count >= self.rows() {
            input.values.insert(Rows, value + 1.0);
        } else if axis == Vocab && self.count(TopK).is_some_and(|k| k >= count && k < self.vocab()) {
            input.values.insert(TopK, (count / 2).max(1) as f64);
        }
        input
    }

    /// With these filters off in some rows.
    pub fn with_some_off(&self, filters: &[Axis]) -> Self {
        let off = |&filter: &Axis| match filter {
            TopK => (filter, filter.limits().1),
            TopP | Temperature => (filter, 1.0),
            _ => (filter, 0.0),
        };
        Self { odd: filters.iter().map(off).collect(), ..self.clone() }
    }

    /// With every row alike.
    pub fn uniform(&self) -> Self {
        Self { variety: Variety::Copies, odd: BTreeMap::new(), is_last_odd: false, ..self.clone() }
    }

    pub fn without(&self, axis: Axis) -> Self {
        let mut input = self.clone();
        input.values.remove(&axis);
        input.ranges.remove(&axis);
        input.optional.remove(&axis);
        input
    }

    /// Less what its way does not take.
    pub fn fitted(mut self, way: &Way) -> Self {
        self.values.retain(|&axis, _| way.takes(axis));
        self.ranges.retain(|&axis, _| way.takes(axis));
        self.odd.retain(|&axis, _| way.takes(axis));
        self
    }

    /// A row's value on an axis. None where it is not set, or is off in this row.
    fn own(&self, axis: Axis, dice: &mut Dice) -> Option<f64> {
        let value = self.values.get(&axis).copied();
        let Some(&range) = self.ranges.get(&axis) else { return value };
        if self.optional.contains(&axis) {
            let tenths_on = if value.is_some() || matches!(axis, TopK | TopP) { 7 } else { 4 };
            match dice.below(10) {
                tenth if tenth >= tenths_on => return None,
                0 => return Some(axis.extreme(dice)),
                _ => {}
            }
        }
        Some(axis.around(value, range, dice))
    }

    fn with_filters(&self, mut value: impl FnMut(Axis) -> Option<f64>) -> Params {
        // The value just past a comparison, such as 0 for `k < 1`, may be one that no call can have.
        let mut value = |axis: Axis| value(axis).map(|own| axis.fitted(own));
        Params {
            top_k: value(TopK).map_or(u32::MAX, |k| k as u32).min(self.vocab() as u32),
            top_p: value(TopP).unwrap_or(1.0) as f32,
            temperature: value(Temperature).unwrap_or(1.0) as f32,
            min_p: value(MinP).unwrap_or(0.0) as f32,
        }
    }

    fn params(&self, dice: &mut Dice, index: usize) -> Params {
        let is_odd = match self.is_last_odd {
            _ if self.odd.is_empty() || self.variety == Variety::SameLogits => false,
            true => index + 1 == self.rows(),
            false => index == 1 || index > 1 && dice.below(3) == 0,
        };
        self.with_filters(|axis| {
            self.odd.get(&axis).copied().filter(|_| is_odd).or_else(|| self.own(axis, dice))
        })
    }

    fn dice(&self, way: &Way, seed: u64, part: &str) -> Dice {
        Dice::new(
            seeded_rng(seed, &format!("search#{}#{part}", self.stream)),
            self.vocab(),
            way.rules.semantics,
        )
    }

    /// The row that has the settings, as the `index`-th of its kind.
    fn row(&self, way: &Way, seed: u64, index: usize) -> (Vec<f32>, Params) {
        if let Some(pinned) = &self.pinned {
            return (pinned.logits.clone(), pinned.params);
        }
        if matches!(self.variety, Variety::SameLogits | Variety::NearCopies) && index > 0 {
            return self.relative(self.row(way, seed, 0), index);
        }
        let mut dice = self.dice(way, seed, &index.to_string());
        let mut params = self.params(&mut dice, index);
        let shape = self.shape + if self.variety == Variety::EveryShape { index } else { 0 };
        let mut row =
            rows::make(if way.takes_rows(rows::name(shape)) { shape } else { 0 }, &mut dice, params);
        if self.is_twisted {
            twists::apply(&mut row, &mut dice, params, way);
        }
        let bends = BTreeMap::from_iter(Axis::OF_ROW.map(|axis| (axis, self.own(axis, &mut dice))));
        let bent = |axis| bends.get(&axis).copied().unwrap_or_else(|| self.values.get(&axis).copied());
        rows::bend(&mut row, params.top_k as usize, bent);
        // With p in the middle of a token, a cut that is one token off shows.
        if let Some(&(low, high)) = self.ranges.get(&TopP)
            && params.top_p < 1.0
            && !rows::follows_p(shape)
            && dice.below(3) > 0
        {
            let last = params.top_k as usize - 1;
            let rank = [dice.below(12), dice.below(12), last, last.saturating_sub(1), dice.below(last + 1)];
            let aimed = aim::at_rank(&row, params, dice.semantics, rank[dice.below(rank.len())]);
            params = if (low..=high).contains(&aimed.top_p.into()) { aimed } else { params };
        }
        (row, params)
    }

    /// A later row of a batch whose rows are all made from its first.
    fn relative(&self, (mut row, mut params): (Vec<f32>, Params), index: usize) -> (Vec<f32>, Params) {
        let turn = index / 2 + self.stream as usize % 12;
        match self.variety {
            _ if index.is_multiple_of(2) => {}
            Variety::NearCopies => twists::near_copy(&mut row, turn),
            _ => {
                let odd = self.odd.iter().nth(turn % self.odd.len().max(1));
                let first = filters(params);
                params = self.with_filters(|axis| match odd {
                    Some((&changed, &value)) if changed == axis => Some(value),
                    _ => first.get(&axis).copied(),
                });
            }
        }
        (row, params)
    }

    pub fn batch(&self, way: &Way, seed: u64) -> Batch {
        let slot = self.count(Slot).map(|slot| slot % self.rows());
        let copy = (self.variety == Variety::Copies && self.odd.is_empty()).then(|| self.row(way, seed, 0));
        let make = |index: usize| match &copy {
            _ if slot.is_some_and(|slot| slot != index) => {
                let mut dice = self.dice(way, seed, &format!("beside#{index}"));
                let row = dice.zipf();
                let params = aim::mixed(&mut dice, &row, index + self.stream as usize % 4);
                (row, params)
            }
            Some(copy) => copy.clone(),
            None => self.row(way, seed, index),
        };
        let mut batch = Batch::new(self.vocab(), self.count(Padding).unwrap_or(0));
        let mut seeds = self.dice(way, seed, "seeds");
        batch.logits.reserve_exact(self.logits());
        // A few rows at a time, so that a large batch is never held twice.
        for first in (0..self.rows()).step_by(16) {
            for (row, params) in
                (first..self.rows().min(first + 16)).into_par_iter().map(make).collect::<Vec<_>>()
            {
                batch.push(
                    &row,
                    params,
                    self.values.get(&Seed).map_or_else(|| seeds.seed(), |&seed| seed as u64),
                );
            }
        }
        if self.is_extended() {
            self.extend(&mut batch, way, seed);
        }
        way.routes.iter().for_each(|route| route.steer(&mut batch));
        batch
    }

    /// Gives the batch its type, and each row its request.
    fn extend(&self, batch: &mut Batch, way: &Way, seed: u64) {
        let (width, vocab) = (batch.width(), batch.vocab);
        batch.logits.chunks_mut(width).for_each(|row| requests::clamp(&mut row[..vocab]));
        batch.set_dtype([Dtype::Float32, Dtype::Bfloat16, Dtype::Float16][self.count(Half).unwrap_or(0)]);
        let slot = self.count(Slot).map(|slot| slot % self.rows());
        for row in (0..self.rows()).filter(|&row| self.has_requests() && slot.is_none_or(|slot| slot == row))
        {
            let mut dice = self.dice(way, seed, &format!("request#{row}"));
            let values = BTreeMap::from_iter(Axis::OPTIONAL.map(|axis| (axis, self.own(axis, &mut dice))));
            *batch.state_mut(row) = requests::state(batch.row(row), &mut dice, |axis| values[&axis]);
        }
    }

    pub fn case(&self, name: String, way: &Way) -> Case {
        let (input, own_way) = (self.clone(), way.clone());
        let build = Box::new(move |_: &Case, seed| Ok(input.batch(&own_way, seed)));
        let mut case = Case::new(name, "The search found it.", (self.rows(), self.vocab()), build);
        let multiprocessors = self.count(Multiprocessors).map(|count| count as u32);
        let options = Options {
            route: way.name.clone(),
            multiprocessors,
            receipts: way.has_receipts,
            ..Options::default()
        };
        let logprobs = self.count(Logprobs).map(|count| count.min(self.vocab()));
        case.recipe = Recipe { options, variations: Vec::new(), draws: self.draws(way), logprobs };
        case
    }

    /// Where it stands on every axis, set or not.
    pub fn position(&self, way: &Way, seed: u64) -> BTreeMap<Axis, f64> {
        let (row, params) = self.row(way, seed, 0);
        let mut position = filters(params);
        position.extend([
            (Rows, self.rows() as f64),
            (Vocab, self.vocab() as f64),
            (Padding, 0.0),
            (Multiprocessors, way.multiprocessors.into()),
            (Draws, self.draws(way) as f64),
            (Scale, 1.0),
        ]);
        position.extend(rows::measured(&row, params.top_k as usize));
        position.extend(requests::USUAL_HISTORY.into_iter().filter(|_| self.has_requests()));
        position.extend(&self.values);
        position.retain(|&axis, _| way.takes(axis));
        position
    }
}

fn filters(params: Params) -> BTreeMap<Axis, f64> {
    let Params { top_k, top_p, temperature, min_p } = params;
    [(TopK, top_k.into()), (TopP, top_p.into()), (Temperature, temperature.into()), (MinP, min_p.into())]
        .into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_past_its_limit_is_brought_within_it() {
        for (axis, value) in [(TopK, 0.0), (TopP, 1.1), (TopP, 0.0), (Temperature, -1e-45), (MinP, 1.1)] {
            Input::default().with_filters(|own| (own == axis).then_some(value)).validate().unwrap();
        }
    }
}
