//! One input of the search, in few enough numbers to vary them one at a time.

use std::collections::BTreeMap;

use evidence::{Options, Recipe};
use rayon::prelude::*;
use samplegate_reference::Params;

use super::axis::Axis::{self, *};
use super::rows;
use super::way::Way;
use crate::call::Batch;
use crate::cases::rows::Dice;
use crate::cases::specialised::SHARED_SIZES;
use crate::cases::{Case, aim};
use crate::digest::seeded_rng;
use crate::text::thousands;

/// Few other quantities equal these by chance, which would mislead a search that matches operands to axes.
const USUAL_ROWS: usize = 3;
const USUAL_VOCAB: usize = SHARED_SIZES[1];
/// The draws of a case are as many as this many logits allow, within the range.
const DRAW_CELLS: usize = 1 << 16;
const USUAL_DRAWS: (usize, usize) = (2, 48);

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
    /// Filters that each row draws for itself, from a range.
    pub ranges: BTreeMap<Axis, (f64, f64)>,
    /// The filters that some rows have instead.
    pub odd: BTreeMap<Axis, f64>,
    /// Those rows are the last alone, and not the second and a third of those after it.
    pub is_last_odd: bool,
    pub variety: Variety,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Variety {
    /// Copies of one row, which are cheap to make and to store.
    #[default]
    Copies,
    OneShape,
    /// Each row takes the next shape.
    EveryShape,
}

impl Input {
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
        way.cost(self.rows(), self.vocab(), self.draws(way))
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
        input
    }

    /// Less what its way does not take.
    pub fn fitted(mut self, way: &Way) -> Self {
        self.values.retain(|&axis, _| way.takes(axis));
        self.ranges.retain(|&axis, _| way.takes(axis));
        self.odd.retain(|&axis, _| way.takes(axis));
        self
    }

    fn params(&self, dice: &mut Dice, index: usize) -> Params {
        let is_odd = match self.is_last_odd {
            _ if self.odd.is_empty() => false,
            true => index + 1 == self.rows(),
            false => index == 1 || index > 1 && dice.below(3) == 0,
        };
        let mut value = |axis| match self.ranges.get(&axis) {
            _ if is_odd && self.odd.contains_key(&axis) => self.odd.get(&axis).copied(),
            Some(&range) => Some(axis.within(range, dice)),
            None => self.values.get(&axis).copied(),
        };
        Params {
            top_k: value(TopK).map_or(u32::MAX, |k| k as u32).min(self.vocab() as u32),
            top_p: value(TopP).unwrap_or(1.0) as f32,
            temperature: value(Temperature).unwrap_or(1.0) as f32,
            min_p: value(MinP).unwrap_or(0.0) as f32,
        }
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
        let mut dice = self.dice(way, seed, &index.to_string());
        let mut params = self.params(&mut dice, index);
        let shape = self.shape + if self.variety == Variety::EveryShape { index } else { 0 };
        let mut row =
            rows::make(if way.takes_rows(rows::name(shape)) { shape } else { 0 }, &mut dice, params);
        rows::bend(&mut row, params.top_k as usize, |axis| self.values.get(&axis).copied());
        if let Some(&(low, high)) =
            self.ranges.get(&TopP).filter(|_| params.top_p < 1.0 && rows::name(shape).contains('/'))
        {
            let aimed = aim::at_rank(&row, params, dice.semantics, dice.below(12));
            params = if (low..=high).contains(&aimed.top_p.into()) { aimed } else { params };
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
        way.routes.iter().for_each(|route| route.steer(&mut batch));
        batch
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
        case.recipe = Recipe { options, variations: Vec::new(), draws: self.draws(way), logprobs: None };
        case
    }

    /// Where it stands on every axis, set or not.
    pub fn position(&self, way: &Way, seed: u64) -> BTreeMap<Axis, f64> {
        let (row, params) = self.row(way, seed, 0);
        let mut position = BTreeMap::from([
            (TopK, params.top_k.into()),
            (TopP, params.top_p.into()),
            (Temperature, params.temperature.into()),
            (MinP, params.min_p.into()),
            (Rows, self.rows() as f64),
            (Vocab, self.vocab() as f64),
            (Padding, 0.0),
            (Multiprocessors, way.multiprocessors.into()),
            (Draws, self.draws(way) as f64),
            (Scale, 1.0),
        ]);
        position.extend(rows::measured(&row, params.top_k as usize));
        position.extend(&self.values);
        position.retain(|&axis, _| way.takes(axis));
        position
    }

    pub fn summary(&self, way: &Way) -> String {
        let shown = |axis: Axis, value: f64| {
            if axis.is_whole() { value.to_string() } else { format!("{:?}", value as f32) }
        };
        let values = self.values.iter().filter(|(axis, _)| !matches!(axis, Rows | Vocab));
        let mut parts = vec![format!("{} × {}", self.rows(), thousands(self.vocab()))];
        parts.extend(values.map(|(&axis, &value)| format!("{} = {}", axis.name(), shown(axis, value))));
        parts.extend(self.ranges.iter().map(|(&axis, &(low, high))| {
            format!("{} from {} to {}", axis.name(), shown(axis, low), shown(axis, high))
        }));
        let odd_rows = if self.is_last_odd { "the last row" } else { "some rows" };
        parts.extend(
            self.odd
                .iter()
                .map(|(&axis, &value)| format!("{} = {} in {odd_rows}", axis.name(), shown(axis, value))),
        );
        let shape =
            if self.variety == Variety::EveryShape { "of many shapes" } else { rows::name(self.shape) };
        let route = way.routes.first().map_or(String::new(), |route| format!("; route {}", route.name()));
        format!("{}; rows: {shape}{route}", parts.join(", "))
    }
}
