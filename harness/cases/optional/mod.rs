//! Cases for the optional parts of the contract. A sampler gets those for the parts that it declares.

mod constraints;
mod half;
mod logprobs;
mod penalties;
mod server;

use evidence::{Abilities, Conventions, Dtype, Feature, Features, Function};
use samplegate_reference::{Edits, Params, Semantics};

use super::rows::Dice;
use super::specialised::SHARED_SIZES;
use super::{Case, Size};
use crate::call::{Batch, RowState};
use crate::digest::seeded_rng;

/// These sizes cost a specialised sampler no further compilation.
const SHORT: usize = SHARED_SIZES[1];
const LONG: usize = SHARED_SIZES[2];
const HALVES: [(Dtype, &str); 2] = [(Dtype::Bfloat16, "bfloat16"), (Dtype::Float16, "float16")];

struct Row {
    logits: Vec<f32>,
    params: Params,
    state: RowState,
    /// None for one of its own.
    seed: Option<u64>,
}

impl Row {
    fn new(logits: Vec<f32>, params: Params) -> Self {
        Self { logits, params, state: RowState::default(), seed: None }
    }

    fn edited(logits: Vec<f32>, params: Params, edits: Edits) -> Self {
        Self { state: RowState { edits, ..RowState::default() }, ..Self::new(logits, params) }
    }
}

struct Optional {
    size: Size,
    semantics: Semantics,
    conventions: Conventions,
    /// What some function of the sampler takes.
    taken: Features,
    /// Every function takes it, so that no row need go without.
    takes_min_p: bool,
    cases: Vec<Case>,
}

impl Optional {
    fn is_standard(&self) -> bool {
        self.size >= Size::Standard
    }

    fn add(
        &mut self,
        name: impl Into<String>,
        purpose: &'static str,
        shape: (usize, usize),
        needs: &[Feature],
        make: impl Fn(&mut Dice, usize) -> Row + Send + Sync + 'static,
    ) -> &mut Case {
        let case = self.add_typed(name, purpose, shape, Dtype::Float32, make);
        case.needs = Features::of(needs);
        case
    }

    /// Its rows lose the penalties, constraints and min-p that the sampler does not take.
    fn add_typed(
        &mut self,
        name: impl Into<String>,
        purpose: &'static str,
        shape: (usize, usize),
        dtype: Dtype,
        make: impl Fn(&mut Dice, usize) -> Row + Send + Sync + 'static,
    ) -> &mut Case {
        let Self { semantics, taken, takes_min_p, .. } = *self;
        let build = move |case: &Case, seed| {
            let mut batch = Batch::new(case.vocab, case.padding);
            for index in 0..case.rows {
                let mut dice =
                    Dice::new(seeded_rng(seed, &format!("{}#{index}", case.name)), case.vocab, semantics);
                let Row { logits, params, state, seed } = make(&mut dice, index);
                let params = if takes_min_p { params } else { params.with_min_p(0.0) };
                batch.push(&logits, params, seed.unwrap_or_else(|| dice.seed()));
                if state != RowState::default() {
                    batch.states.insert(index, state.limited_to(taken));
                }
            }
            batch.set_dtype(dtype);
            Ok(batch)
        };
        let case = self.cases.push_mut(Case::new(name.into(), purpose, shape, Box::new(build)));
        case.needs = dtype.features();
        case
    }

    /// The first of the sampler's penalties and constraints, for a case that any of them gives a point to.
    fn any_edit(&self) -> Feature {
        Vec::from(self.taken & Features::EDITS).first().copied().unwrap_or(Feature::Repetition)
    }
}

pub fn cases(size: Size, semantics: Semantics, abilities: Abilities) -> Vec<Case> {
    let functions = [Function::Mask, Function::Probs, Function::Sample, Function::Logprobs];
    let mut functions = functions.into_iter().filter(|&function| abilities.has(function));
    let takes_min_p = functions.all(|function| abilities.takes_min_p(function));
    let (taken, conventions) = (abilities.taken(), abilities.conventions);
    let mut optional = Optional { size, semantics, conventions, taken, takes_min_p, cases: Vec::new() };
    for family in [half::add, penalties::add, constraints::add, logprobs::add, server::add] {
        family(&mut optional);
    }
    let is_taken =
        |case: &Case| taken.covers(case.needs) && (abilities.logprobs || case.recipe.logprobs.is_none());
    optional.cases.into_iter().filter(is_taken).collect()
}

/// Those of a sampler that declares everything.
pub fn all(size: Size, semantics: Semantics) -> Vec<Case> {
    let logprobs_takes = Feature::ALL.map(|(feature, ..)| feature).to_vec().into();
    let abilities =
        Abilities { logprobs: true, logprobs_takes_min_p: true, logprobs_takes, ..Abilities::default() };
    cases(size, semantics, abilities)
}

/// A request with all three penalties, whose history has the row's best tokens, some of them often, and the ids at
/// the ends of the row and of a 32-bit word.
pub fn history(dice: &mut Dice, logits: &[f32]) -> Edits {
    let (ids, last) = (ranked(logits), logits.len() as u32 - 1);
    let mut tokens = |count: usize| -> Vec<u32> {
        let token = |place: usize| ids[dice.below([3, 12, 40, ids.len()][place % 4].min(ids.len()))];
        (0..count).map(token).collect()
    };
    let (mut prompt, mut output) = (tokens(14), tokens(18));
    prompt.extend([31, 32, last].map(|id| id.min(last)));
    output.insert(0, [0, last][dice.below(2)]);
    Edits {
        prompt,
        output,
        repetition: [1.1, 1.3, 2.0, 0.8][dice.below(4)],
        frequency: [0.1, 0.35, 1.5, -0.2][dice.below(4)],
        presence: [0.25, 0.6, 1.5, -0.5][dice.below(4)],
        ..Edits::NONE
    }
}

/// Only the best token, by greed and by top-k in turn, so that one draw shows which it is.
fn best_alone(index: usize) -> Params {
    if index.count_ones().is_multiple_of(2) {
        Params::OFF.with_temperature(0.0)
    } else {
        Params::OFF.with_top_k(1)
    }
}

/// Different ids, drawn at random.
fn some_ids<const N: usize>(dice: &mut Dice) -> [u32; N] {
    let (first, step) = (dice.below(dice.vocab), 1 + dice.below(dice.vocab / N));
    std::array::from_fn(|index| ((first + index * step) % dice.vocab) as u32)
}

/// The ids, best first.
fn ranked(row: &[f32]) -> Vec<u32> {
    let mut ids: Vec<_> = (0..row.len() as u32).collect();
    ids.sort_by(|&a, &b| row[b as usize].total_cmp(&row[a as usize]));
    ids
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn every_row_is_valid_and_has_an_answer_and_uses_what_its_case_needs() {
        let cases = all(Size::Standard, Semantics::default());
        assert_eq!(cases.iter().map(|case| &case.name).collect::<HashSet<_>>().len(), cases.len());
        for (case, seed) in
            cases.iter().filter(|case| case.vocab <= LONG).flat_map(|case| [(case, 0), (case, 1)])
        {
            let batch = case.batch(seed).unwrap();
            assert!((0..batch.rows()).all(|row| batch.is_defined(row)), "{}", case.name);
            let manners: Vec<_> = case.recipe.variations.iter().filter_map(|way| way.needs()).collect();
            assert!((batch.features() | manners.into()).covers(case.needs), "{}", case.name);
        }
    }

    #[test]
    fn a_sampler_gets_only_what_it_declares() {
        let plain = Abilities { mask: true, sample: true, ..Abilities::default() };
        assert!(cases(Size::Full, Semantics::default(), plain).is_empty());
        let mask_takes = Features::of(&[Feature::Presence]);
        let some = cases(Size::Full, Semantics::default(), Abilities { mask_takes, ..plain });
        assert!(some.len() > 2 && some.iter().all(|case| case.batch(0).unwrap().features() == mask_takes));
    }
}
