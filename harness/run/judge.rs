//! One sampler on one row: every answer that it gave for that row, against the reference.

use std::cell::OnceCell;

use evidence::{Failure, Hazard, PeerRules, RowOutcome, Rules};

use super::observe::{Observation, Observed, OfFunction};
use crate::checks::{Truth, harm, peers};
use crate::functions;

#[derive(Default)]
pub struct Judgement<'j> {
    pub outcome: RowOutcome,
    pub band: f64,
    pub strict_band: f64,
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
}

impl Shared<'_> {
    /// The total variation that rounding explains.
    pub fn rounding(&self) -> f64 {
        self.truths
            .iter()
            .filter_map(|truth| truth.get()?.as_ref())
            .map(harm::of_rounding)
            .fold(0.0, f64::max)
    }
}

pub fn row<'r>(observed: &'r Observed, row: usize, rules: Rules, shared: &Shared<'r>) -> Judgement<'r> {
    let mut judgement = Judgement::default();
    for called @ OfFunction { sent, takes_temperature, function, observations } in &observed.functions {
        let truth = shared.truths[usize::from(*takes_temperature)]
            .get_or_init(|| Truth::new(sent.row(row), sent.params[row], *takes_temperature, rules));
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
    }
    judgement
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
            judged.failures.extend(truth.and_then(|truth| contract.compare(truth, variation, plain, answer)));
            return judged.failures;
        }
        if let Some((truth, kept)) = truth.zip(judged.kept) {
            (self.outcome.kept, self.outcome.miss) = (Some(kept), judged.miss);
            (self.band, self.strict_band) = (truth.band, truth.strict_band);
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
