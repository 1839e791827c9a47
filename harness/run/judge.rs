//! One sampler on one row: every answer that it gave for that row, against the reference.

use std::cell::{Cell, OnceCell};

use evidence::{Check, Failure, Function, Hazard, PeerRules, RowOutcome, Rules, Variation};

use super::observe::{Observation, Observed, OfFunction};
use crate::checks::{Truth, harm, peers, streams};
use crate::functions;
use crate::text::plural;

#[derive(Default)]
pub struct Judgement<'j> {
    pub outcome: RowOutcome,
    pub band: f64,
    pub strict_band: f64,
    /// Where its cut is wrong, the share of the mass that the rounding of its pivot could move.
    pub pivot_rounding: f64,
    pub peer_rules: PeerRules,
    /// What went wrong in a hostile schedule's call, with that call's hazards.
    pub effect: Option<(&'j [Hazard], Failure)>,
}

/// What is worked out once for a row, whichever sampler asks first.
#[derive(Default)]
pub struct Shared<'r> {
    /// For a sampler that leaves the temperature to the harness, and for one that takes it.
    truths: [OnceCell<Option<Truth<'r>>>; 2],
    comparator: OnceCell<Option<usize>>,
    /// The most that rounding explains, over the truths that were not shared.
    own_rounding: Cell<f64>,
}

impl Shared<'_> {
    /// The total variation that rounding explains.
    pub fn rounding(&self) -> f64 {
        self.truths
            .iter()
            .filter_map(|truth| truth.get()?.as_ref())
            .map(harm::of_rounding)
            .fold(self.own_rounding.get(), f64::max)
    }
}

pub fn row<'r>(observed: &'r Observed, row: usize, rules: Rules, shared: &Shared<'r>) -> Judgement<'r> {
    let mut judgement = Judgement::default();
    for called @ OfFunction { sent, takes_temperature, function, observations, .. } in &observed.functions {
        let build = || {
            let edited = called.edited[row].as_ref();
            let truth = Truth::of_edited(sent.row(row), edited, sent.params[row], *takes_temperature, rules)?;
            Some(Truth { conventions: called.conventions, ..truth })
        };
        // With optional inputs, what a function is sent and how it is judged depend on what it declares.
        let own = (observed.has_features || *function == Function::Logprobs).then(build);
        let truth =
            own.as_ref().unwrap_or_else(|| shared.truths[usize::from(*takes_temperature)].get_or_init(build));
        for call in observations {
            for slot in (0..call.rows.len()).filter(|&slot| call.rows[slot] == row) {
                for mut failure in judgement.of_slot(called, call, slot, truth.as_ref(), shared) {
                    (failure.function, failure.variation) = (*function, call.variation);
                    failure.observed.insert_str(
                        0,
                        &call.variation.map_or(String::new(), |way| format!("{}, ", way.phrase())),
                    );
                    if call.hazards.is_empty() {
                        judgement.add(failure);
                    } else {
                        judgement.effect.get_or_insert((&call.hazards, failure));
                    }
                }
            }
        }
        if *function == Function::Sample && (sent.state(row).unseeded || sent.state(row).position > 0) {
            repeated_stream(called, row).into_iter().for_each(|failure| judgement.add(failure));
        }
        if let Some(Some(truth)) = own.as_ref().filter(|_| !judgement.outcome.failures.is_empty()) {
            shared.own_rounding.update(|most| most.max(harm::of_rounding(truth)));
        }
    }
    judgement
}

/// A row with no seed must get draws of its own in each slot and each call, though a new process may start from a
/// fixed seed. So must one seed at another position.
fn repeated_stream(called: &OfFunction, row: usize) -> Option<Failure> {
    let (batch, own) = (&called.sent, called.sent.state(row));
    let is_apart = |other: usize| match own.unseeded {
        true => batch.state(other).unseeded,
        false => batch.seeds[other] == batch.seeds[row] && batch.state(other).position != own.position,
    };
    let ids = bytemuck::cast_slice(called.observations.first()?.output.as_ref().ok()?.row(row, batch.rows()));
    let mut calls = called.observations.iter().filter(|call| call.variation != Some(Variation::InNewWorker));
    let (variation, other) = calls.find_map(|call| {
        let (output, slots) = (call.output.as_ref().ok()?, call.rows.len());
        let repeats = |&slot: &usize| {
            (call.variation.is_some() || slot != row)
                && is_apart(call.rows[slot])
                && streams::are_one_stream(ids, bytemuck::cast_slice(output.row(slot, slots)))
        };
        Some((call.variation, call.rows[(0..slots).find(repeats)?]))
    })?;
    let symptom =
        if own.unseeded { "repeats its draws with no seed" } else { "repeats its draws at another position" };
    let way = variation.map_or(String::new(), |way| format!("{}, ", way.phrase()));
    let observed = format!("{way}row {other} has the same {}", plural(ids.len(), "draw"));
    let failure = Failure::new(Check::Stream, symptom, "independent draws", observed, 1.0);
    Some(Failure { function: called.function, variation, ..failure })
}

impl Judgement<'_> {
    /// Keeps the worst failure of each check under each variation.
    fn add(&mut self, failure: Failure) {
        let outcome = &mut self.outcome;
        let shows_share = functions::of(failure.function).takes_draws() && outcome.kept.is_none();
        let harm = match failure.harm {
            _ if failure.leaves_no_answer() => 1.0,
            Some(harm) => harm,
            None if shows_share && evidence::verdict::BY_CHANCE.contains(&failure.check) => failure.excess,
            None => 0.0,
        };
        outcome.harm = outcome.harm.max(harm);
        let kind = |one: &Failure| (one.function, one.check, one.variation, one.is_fault);
        match outcome.failures.iter_mut().find(|known| kind(known) == kind(&failure)) {
            Some(known) if (failure.harm, failure.excess) > (known.harm, known.excess) => *known = failure,
            Some(_) => {}
            None => outcome.failures.push(failure),
        }
    }

    fn of_slot(
        &mut self,
        called: &OfFunction,
        call: &Observation,
        slot: usize,
        truth: Option<&Truth>,
        shared: &Shared,
    ) -> Vec<Failure> {
        let (batch, contract) = (&called.sent, functions::of(called.function));
        let answer = match &call.output {
            Ok(output) => output.row(slot, call.rows.len()),
            Err(fault) => {
                let rejected = PeerRules {
                    kept_count: usize::from(!contract.takes_draws()),
                    cosine: 1,
                    total_variation: 1,
                };
                self.peer_rules = if call.variation.is_none() { rejected } else { PeerRules::default() };
                return vec![fault.into()];
            }
        };
        let plain =
            called.observations[0].output.as_ref().ok().map(|plain| plain.row(call.rows[slot], batch.rows()));
        let varied = call.variation.zip(plain);
        if varied.is_some_and(|(_, plain)| plain == answer) {
            return Vec::new();
        }
        let mut judged = contract.judge(truth, batch.vocab, answer);
        judged
            .failures
            .iter_mut()
            .for_each(|failure| failure.harm = judged.distance.map(|distance| distance.least));
        if let Some((variation, plain)) = varied {
            let truth = truth.filter(|_| !(batch.state(call.rows[slot]).unseeded && contract.takes_draws()));
            judged.failures.extend(truth.and_then(|truth| contract.compare(truth, variation, plain, answer)));
            return judged.failures;
        }
        if let Some((truth, kept)) = truth.zip(judged.kept) {
            (self.outcome.kept, self.outcome.miss) = (Some(kept), judged.miss);
            (self.band, self.strict_band) = (truth.band, truth.strict_band);
            if judged.failures.iter().any(|failure| failure.check == Check::Cut) {
                self.pivot_rounding = self.pivot_rounding.max(harm::of_rounded_pivot(truth, kept));
            }
            let comparator = shared
                .comparator
                .get_or_init(|| peers::comparator_count(truth.row, &truth.given).ok().flatten());
            self.peer_rules
                .add(comparator.map(|comparator| peers::by_count(kept, comparator)).unwrap_or_default());
        }
        if let Some(distance) = judged.distance {
            self.outcome.harm = self.outcome.harm.max(distance.total_variation);
            self.peer_rules.add(peers::by_distance(distance));
        }
        judged.failures
    }
}
