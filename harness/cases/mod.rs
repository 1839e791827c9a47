//! The catalogue of cases. A family is one file and one line in [`catalogue`].
//!
//! Every row comes from a ChaCha stream that is named after its case, and from arithmetic that IEEE 754 fixes, so
//! a seed gives the same bits on every machine.

mod adjacent;
pub mod aim;
pub mod card;
pub mod crossed;
mod invariants;
mod matrix;
pub mod optional;
mod parameters;
pub mod real;
mod route;
pub mod rows;
pub mod serving;
pub mod shapes;
mod sharp;
mod signs;
mod sizes;
pub mod specialised;
mod undefined;
pub mod user;

use anyhow::Result;
use evidence::{Features, Recipe, Variation};
use rows::Dice;
use samplegate_reference::{Params, Semantics};

use crate::call::Batch;
use crate::digest::seeded_rng;
use crate::suite::{Pace, Suite};

pub type Build = Box<dyn Fn(&Case, u64) -> Result<Batch> + Send + Sync>;

pub struct Case {
    /// `family/variant`.
    pub name: String,
    /// What it exposes, in a sentence.
    pub purpose: &'static str,
    pub rows: usize,
    pub vocab: usize,
    pub padding: usize,
    pub stride: Option<usize>,
    pub needs_min_p: bool,
    /// The optional inputs that are its point. A sampler that lacks one does not get the case.
    pub needs: Features,
    pub recipe: Recipe,
    /// Its vocabulary size is its point, and stays even where sizes are few.
    keeps_its_size: bool,
    build: Build,
}

impl Case {
    pub fn new(name: String, purpose: &'static str, (rows, vocab): (usize, usize), build: Build) -> Self {
        Self {
            name,
            purpose,
            rows,
            vocab,
            padding: 0,
            stride: None,
            needs_min_p: false,
            needs: Features::NONE,
            recipe: Recipe::default(),
            keeps_its_size: false,
            build,
        }
    }

    pub fn batch(&self, seed: u64) -> Result<Batch> {
        (self.build)(self, seed)
    }

    /// Whether it is for an optional part of the contract.
    pub fn is_optional(&self) -> bool {
        !self.needs.is_empty() || self.recipe.logprobs.is_some()
    }

    fn padded(&mut self, padding: usize) -> &mut Self {
        self.padding = padding;
        self
    }

    fn at_its_size(&mut self) -> &mut Self {
        self.keeps_its_size = true;
        self
    }

    fn multiprocessors(&mut self, count: u32) -> &mut Self {
        self.recipe.options.multiprocessors = Some(count);
        self
    }

    fn with_min_p(&mut self) -> &mut Self {
        self.needs_min_p = true;
        self
    }
}

/// How much of the catalogue a run takes. It follows from the suite and the kind of sampler alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Size {
    InterpretedQuick,
    Interpreted,
    Quick,
    Standard,
    Full,
}

impl Size {
    pub fn of(suite: Suite, pace: Pace) -> Self {
        match pace {
            Pace::Interpreted => suite.pick(Self::InterpretedQuick, Self::Interpreted, Self::Interpreted),
            Pace::Fast | Pace::PerDraw | Pace::Specialised => {
                suite.pick(Self::Quick, Self::Standard, Self::Full)
            }
        }
    }

    pub fn is_interpreted(self) -> bool {
        self <= Self::Interpreted
    }
}

pub struct Catalogue {
    size: Size,
    /// Each vocabulary size costs the sampler a compilation.
    few_sizes: bool,
    /// What sharp cases aim p by.
    semantics: Semantics,
    cases: Vec<Case>,
}

impl Catalogue {
    /// The value for each size, from the smallest. `full` takes that of `standard`.
    fn pick<T>(&self, [interpreted_quick, interpreted, quick, standard]: [T; 4]) -> T {
        match self.size {
            Size::InterpretedQuick => interpreted_quick,
            Size::Interpreted => interpreted,
            Size::Quick => quick,
            Size::Standard | Size::Full => standard,
        }
    }

    /// As [`Self::pick`], for a choice that adds vocabulary sizes. Where those are few, it takes less.
    fn pick_sizes<T>(&self, [least, fewer, quick, standard]: [T; 4]) -> T {
        match self.size {
            _ if !self.few_sizes => self.pick([least, fewer, quick, standard]),
            Size::Full => quick,
            Size::Standard => fewer,
            _ => least,
        }
    }

    /// A case of `shape` = (rows, vocabulary), whose rows `make` builds one at a time.
    fn add(
        &mut self,
        name: impl Into<String>,
        purpose: &'static str,
        shape: (usize, usize),
        make: impl Fn(&mut Dice, usize) -> (Vec<f32>, Params) + Send + Sync + 'static,
    ) -> &mut Case {
        let semantics = self.semantics;
        let build = move |case: &Case, seed| {
            use rayon::prelude::*;
            let mut batch = Batch::new(case.vocab, case.padding);
            batch.stride = case.stride.unwrap_or(batch.stride);
            batch.logits.reserve_exact(case.rows * batch.width());
            let row = |row| {
                let mut dice =
                    Dice::new(seeded_rng(seed, &format!("{}#{row}", case.name)), case.vocab, semantics);
                (make(&mut dice, row), dice.seed())
            };
            // A few rows at a time, so that a large batch is never held twice.
            for first in (0..case.rows).step_by(16) {
                let made: Vec<_> = (first..case.rows.min(first + 16)).into_par_iter().map(row).collect();
                made.into_iter().for_each(|((logits, params), seed)| batch.push(&logits, params, seed));
            }
            Ok(batch)
        };
        self.cases.push_mut(Case::new(name.into(), purpose, shape, Box::new(build)))
    }
}

pub fn catalogue(size: Size, semantics: Semantics) -> Vec<Case> {
    gather(size, semantics, false)
}

pub fn for_pace(size: Size, pace: Pace, semantics: Semantics) -> Vec<Case> {
    match pace {
        Pace::Specialised => specialised::specialised(size, semantics),
        _ => catalogue(size, semantics),
    }
}

fn gather(size: Size, semantics: Semantics, few_sizes: bool) -> Vec<Case> {
    let mut catalogue = Catalogue { size, few_sizes, semantics, cases: Vec::new() };
    for family in [
        sharp::add,
        adjacent::add,
        signs::add,
        parameters::add,
        crossed::add,
        shapes::add,
        undefined::add,
        invariants::add,
        sizes::add,
        real::add,
        matrix::add,
    ] {
        family(&mut catalogue);
    }
    catalogue.cases
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn every_size_has_every_family_and_no_name_twice() {
        let families = |size| {
            let cases = catalogue(size, Semantics::default());
            assert_eq!(cases.iter().map(|case| &case.name).collect::<HashSet<_>>().len(), cases.len());
            cases.iter().map(|case| case.name.split('/').next().unwrap().to_owned()).collect::<HashSet<_>>()
        };
        for size in [Size::InterpretedQuick, Size::Interpreted, Size::Quick, Size::Full] {
            assert_eq!(families(size), families(Size::Standard), "{size:?}");
        }
    }

    #[test]
    fn a_seed_gives_the_same_bits_on_every_machine() {
        let mut hasher = crate::digest::Hasher::default();
        for case in catalogue(Size::InterpretedQuick, Semantics::default()) {
            hasher.update(case.batch(0).unwrap().sha256());
        }
        assert_eq!(hasher.hex(), "f938b1b8e32d225888d1aa8750e67ab1a4324c647d0113f52e6f0573d4edaa09");
    }
}
