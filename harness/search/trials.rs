//! The search's state: every input that it has tried, and what the probes showed.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use evidence::{Features, Options, Recipe};
use samplegate_ptx::Readings;

use super::axis::Axis;
use super::budget::{Budget, CHEAP, MOST_LOGITS, NEW_SIZE};
use super::input::Input;
use super::suspects::{self, Suspect};
use super::way::Way;
use super::{FAMILY, Lab};
use crate::cases::Case;
use crate::cases::rows::Dice;
use crate::cases::specialised::SHARED_SIZES;
use crate::digest::seeded_rng;
use crate::lines::{Goal, Seen, Survey};

/// A call that gave no output is judged at once, up to this many times. It may have cost a time limit.
const MOST_FAULTS: usize = 6;
/// The race checkers take memory, and about double the work.
const MOST_CHECKED_LOGITS: usize = 1 << 23;

pub(super) struct Trial {
    /// None for a case of the catalogue.
    pub input: Option<Input>,
    pub position: BTreeMap<Axis, f64>,
    pub readings: Readings,
    pub cost: u64,
    /// The case under which it was judged.
    pub case: Option<String>,
}

pub struct Search<'s> {
    pub(super) survey: &'s Survey,
    pub(super) lab: &'s mut dyn Lab,
    pub(super) ways: &'s [Way],
    /// Those on which a probe has fired.
    pub(super) useful_ways: Vec<usize>,
    pub(super) budget: Budget,
    pub(super) seed: u64,
    pub(super) dice: Dice,
    pub(super) trials: Vec<Trial>,
    /// How many of the trials were ordinary calls, made before any search.
    pub(super) ordinary: usize,
    pub(super) seen: Seen,
    pub(super) spent: u64,
    /// Trials are refused once `spent` or their number would pass these.
    pub(super) allowed: (u64, usize),
    pub(super) sizes: BTreeSet<usize>,
    /// How many cases have been named, by this search and those before it.
    pub(super) named: usize,
    /// For a comparison's probe, the axis that last moved its operands.
    pub(super) levers: BTreeMap<u32, Axis>,
    /// For each goal, the routes that were given another's input, and at what whole distance.
    pub(super) rerouted: BTreeSet<(Goal, usize, u64)>,
    /// Judged rows whose draws may be wrong.
    pub(super) suspects: Vec<Suspect>,
    faults: usize,
}

#[derive(Default)]
pub struct Found {
    /// Of the judged calls alone, which it numbers as `cases` does.
    pub seen: Seen,
    pub cases: Vec<String>,
    pub trials: usize,
    pub work: u64,
}

impl<'s> Search<'s> {
    pub fn new(
        survey: &'s Survey,
        lab: &'s mut dyn Lab,
        ways: &'s [Way],
        budget: Budget,
        seed: u64,
        named: usize,
    ) -> Self {
        Self {
            survey,
            lab,
            ways,
            useful_ways: (0..ways.len()).collect(),
            budget,
            seed,
            dice: Dice::new(seeded_rng(seed, FAMILY), 0, Default::default()),
            trials: Vec::new(),
            ordinary: 0,
            seen: Seen::default(),
            spent: 0,
            allowed: (0, usize::MAX),
            sizes: SHARED_SIZES.into(),
            named,
            levers: BTreeMap::new(),
            rerouted: BTreeSet::new(),
            suspects: Vec::new(),
            faults: 0,
        }
    }

    pub(super) fn allow(&mut self, work: u64) {
        self.allowed = (self.spent + work, usize::MAX);
    }

    pub(super) fn is_spent(&self) -> bool {
        self.spent >= self.allowed.0 || self.trials.len() >= self.allowed.1 || self.faults > 4 * MOST_FAULTS
    }

    pub(super) fn compiles_for(&self, way: &Way, vocab: usize) -> bool {
        way.compiles_each_size() && !self.sizes.contains(&vocab)
    }

    /// Takes the work of a case from the budget, if that much is left.
    pub(super) fn affords(&mut self, way: &Way, vocab: usize, cost: u64) -> bool {
        let cost = cost + if self.compiles_for(way, vocab) { NEW_SIZE } else { 0 };
        let affords = !self.is_spent() && self.spent + cost <= self.allowed.0;
        if affords {
            self.spent += cost;
            self.sizes.extend(way.compiles_each_size().then_some(vocab));
        }
        affords
    }

    /// The trial of this input. None if it is too large for what is left.
    pub(super) fn attempt(&mut self, input: Input) -> Result<Option<usize>> {
        let way = &self.ways[input.way];
        let input = input.fitted(way);
        if let Some(known) = self.trials.iter().position(|trial| trial.input.as_ref() == Some(&input)) {
            return Ok(Some(known));
        }
        let cost = input.cost(way);
        if input.logits() > MOST_LOGITS || !self.affords(way, input.vocab(), cost) {
            return Ok(None);
        }
        let (case, position) = (input.case(String::new(), way), input.position(way, self.seed));
        let (trial, has_fault) = self.trace(&case, Some(input), position, cost)?;
        self.faults += usize::from(has_fault && !self.trials[trial].position.contains_key(&Axis::Undefined));
        if has_fault && self.faults <= MOST_FAULTS {
            self.judge(trial)?;
        }
        Ok(Some(trial))
    }

    pub(super) fn trace(
        &mut self,
        case: &Case,
        input: Option<Input>,
        position: BTreeMap<Axis, f64>,
        cost: u64,
    ) -> Result<(usize, bool)> {
        let ((trace, has_fault), trial) = (self.lab.trace(case)?, self.trials.len());
        self.seen.add(trial, &trace.probes);
        self.seen.files.extend(trace.files);
        let case = input.is_none().then(|| case.name.clone());
        self.trials.push(Trial { input, position, readings: trace.probes, cost, case });
        Ok((trial, has_fault))
    }

    pub(super) fn input(&self, trial: usize) -> &Input {
        self.trials[trial].input.as_ref().expect("only an input of the search's own is varied")
    }

    pub(super) fn next_name(&mut self, way: &Way, kind: &str) -> String {
        self.named += 1;
        let route = way.name.as_ref().map_or(String::new(), |route| format!("{route}/"));
        format!("{route}{FAMILY}/{kind}{}", self.named)
    }

    /// Returns the case's name.
    pub(super) fn judge_input(&mut self, input: &Input, vary: impl FnOnce(&mut Recipe)) -> Result<String> {
        let way = &self.ways[input.way];
        let name = self.next_name(way, "");
        let mut case = input.case(name.clone(), way);
        let checkers = way.has_checkers && input.logits() <= MOST_CHECKED_LOGITS;
        case.recipe.options = Options { checkers, ..case.recipe.options };
        vary(&mut case.recipe);
        if let Some(drawn) = self.lab.judge(case, input.summary(way))?
            && drawn.ids.baseline.as_ref() != Some(&drawn.ids.candidate)
        {
            let mut batch = input.batch(way, self.seed);
            batch.reduce_to(Features::NONE, way.abilities.conventions);
            let scores = suspects::scores(&batch, &drawn, &way.rules.semantics);
            let suspect = |(row, shift, misfit)| Suspect {
                input: input.clone(),
                case: name.clone(),
                row,
                shift,
                misfit,
            };
            self.suspects.extend(scores.into_iter().map(suspect));
        }
        Ok(name)
    }

    pub(super) fn judge(&mut self, trial: usize) -> Result<()> {
        if self.trials[trial].case.is_none() {
            self.trials[trial].case = Some(self.judge_input(&self.input(trial).clone(), |_| {})?);
        }
        Ok(())
    }

    /// Of inputs that are about as dear, the one that sets the least comes first.
    pub(super) fn plainness(&self, trial: usize) -> impl Ord + use<> {
        let Trial { input, cost, .. } = &self.trials[trial];
        let settings =
            |input: &Input| input.values.len() + input.ranges.len() + input.odd.len() + input.shape.min(1);
        (
            cost.max(&CHEAP).ilog2(),
            trial >= self.ordinary,
            input.as_ref().map_or((0, 0), |input| (settings(input), input.way)),
            *cost,
            trial,
        )
    }

    /// Judges the plainest trials that between them show all that any did.
    pub(super) fn judge_witnesses(&mut self) -> Result<(Seen, Vec<String>)> {
        let mut order: Vec<_> = (0..self.trials.len()).collect();
        order.sort_by_key(|&trial| (self.trials[trial].input.is_some(), self.plainness(trial)));
        let (mut seen, mut cases) = (Seen::default(), Vec::new());
        // What runs on import shows only in a worker's first call, and has run before any call.
        for trial in order {
            if seen.add(cases.len(), &self.trials[trial].readings) || cases.is_empty() {
                self.judge(trial)?;
                cases.extend(self.trials[trial].case.clone());
            }
        }
        seen.files = self.seen.files.clone();
        Ok((seen, cases))
    }

    /// `catalogue` has cases that were judged. `alpha` is the level of each test of draws, and None leaves out all
    /// that goes beyond reaching the goals.
    pub fn run(mut self, catalogue: &[&Case], alpha: Option<f64>) -> Result<Found> {
        let alpha = alpha.filter(|_| !self.only_verifies());
        match alpha {
            _ if self.only_verifies() => self.trace_verifications()?,
            Some(_) => self.reach_all(catalogue)?,
            None => self.reach_what_is_due(catalogue)?,
        }
        let (seen, cases) = self.judge_witnesses()?;
        if let Some(alpha) = alpha {
            self.stress(alpha)?;
        }
        Ok(Found { seen, cases, trials: self.trials.len(), work: self.spent })
    }
}
