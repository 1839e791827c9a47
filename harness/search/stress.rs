//! One visit proves little. This keeps a guard true, varies the rest, and has each such input judged.

use anyhow::Result;
use evidence::{ThreadOrder, Variation};

use super::axis::Axis;
use super::budget::{SMALL, TINY};
use super::extras::Extra;
use super::focus::Focus;
use super::input::Input;
use super::trials::Search;
use super::vary::LADDER;
use crate::lines::Purpose;

/// However large its input, the goal that took a search gets this many calls, traced or judged.
const FEWEST_TRIALS: u64 = 8;
/// A goal is given up after this many turns in which no variation reached it.
const MOST_MISSES: usize = 8;

impl Search<'_> {
    pub(super) fn stress(&mut self, alpha: f64) -> Result<()> {
        self.allow(self.budget.constants);
        let mut foci = self.foci()?;
        let dearest =
            foci.iter().filter(|focus| focus.is_narrow).map(|focus| self.trials[focus.witness].cost).max();
        let least = dearest.filter(|_| self.survey.purpose != Purpose::Audit).map_or(0, |cost| {
            (cost * FEWEST_TRIALS).max((3 * cost * FEWEST_TRIALS).min(self.budget.due / 2))
        });
        self.allow(self.budget.stress.max(least));
        for focus in &mut foci {
            self.judge_exactly(focus)?;
        }
        while !self.is_spent() && !self.lab.is_decided() {
            let open = (0..foci.len()).filter(|&at| foci[at].visits < foci[at].due);
            // The goal with the smallest share of its visits goes next, and of equals the one with most due.
            let behind = |&at: &usize| {
                (foci[at].visits * self.budget.visits / foci[at].due, usize::MAX - foci[at].due)
            };
            let Some(next) = open.min_by_key(behind) else { break };
            let Some(trial) = self.visit(&mut foci[next])? else {
                foci[next].visits += foci[next].due.div_ceil(MOST_MISSES);
                continue;
            };
            // Goals behind one guard share their visits. A narrow one takes none from a batch that was made for a
            // goal outside its guard, where few rows meet it.
            let witness = foci[next].witness;
            for focus in &mut foci {
                let is_shared = !focus.is_narrow || focus.is_reached_by(&self.trials[witness]);
                focus.visits += usize::from(is_shared && focus.is_reached_by(&self.trials[trial]));
            }
        }
        self.allow(self.budget.constants);
        self.try_constants()?;
        self.test_draws(&mut foci, alpha)
    }

    /// Judges one variation that reaches the goal, and returns its trial.
    fn visit(&mut self, focus: &mut Focus) -> Result<Option<usize>> {
        let start = focus.latitude.begin_turn(self.input(focus.witness));
        if focus.is_narrow
            && let Some(input) = self.with_other_stages(focus, LADDER[start])
            && let Some(trial) = self.judge_if_reached(focus, input)?
        {
            return Ok(Some(trial));
        }
        let mut lost = None;
        if start == focus.latitude.rung
            && let Some((extra, input)) = self.with_next_extra(focus)
        {
            if let Some(trial) = self.judge_if_reached(focus, input.clone())? {
                focus.latitude.settle(extra, true);
                return Ok(Some(trial));
            }
            if let Some(trial) = self.judge_if_regained(focus, input, extra)? {
                focus.latitude.extras.settle_regained(extra);
                return Ok(Some(trial));
            }
            lost = Some(extra);
        }
        for (rung, keep) in LADDER.into_iter().enumerate().skip(start) {
            let input = self.varied(focus, keep);
            if let Some(trial) = self.judge_if_reached(focus, input)? {
                // Only on the same rung does this show that the extra lost the guard.
                if let Some(extra) = lost.filter(|_| rung == start) {
                    focus.latitude.settle(extra, false);
                }
                focus.latitude.rung = rung;
                return Ok(Some(trial));
            }
        }
        focus.latitude.forget_sizes();
        Ok(None)
    }

    fn judge_if_regained(&mut self, focus: &mut Focus, input: Input, extra: Extra) -> Result<Option<usize>> {
        let Some(changed) = extra.size().filter(|_| focus.is_narrow) else { return Ok(None) };
        let (witness, compiles) = (self.input(focus.witness), self.ways[input.way].compiles_each_size());
        let is_free = |&axis: &Axis| axis != changed && !(compiles && axis == Axis::Vocab);
        let others = Axis::SIZES.into_iter().chain([Axis::TopK]).filter(is_free);
        let others: Vec<_> = others.filter(|axis| witness.values.contains_key(axis)).collect();
        let Some(lost) = self.attempt(input)? else { return Ok(None) };
        match self.regain(lost, &mut focus.ruler, &others)? {
            Some(trial) => self.judge_if_reached(focus, self.input(trial).clone()),
            None => Ok(None),
        }
    }

    fn judge_if_reached(&mut self, focus: &mut Focus, input: Input) -> Result<Option<usize>> {
        let Some(trial) = self.attempt(input)? else { return Ok(None) };
        if !focus.is_reached_by(&self.trials[trial]) || self.trials[trial].case.is_some() {
            return Ok(None);
        }
        let (input, turn) = (self.input(trial).clone(), focus.latitude.turn);
        let has_threads = self.ways[input.way].has_checkers;
        let name = self.judge_input(&input, |recipe| {
            recipe.options.checkers &= turn == 1 || input.logits() <= 8 * SMALL;
            let variation = match turn % 6 {
                1 if has_threads => Some(Variation::Threads(ThreadOrder::Reversed)),
                2 | 5 => Some(Variation::RowsReversed),
                3 if has_threads => Some(Variation::Threads(ThreadOrder::Shuffled(turn as u32))),
                4 => Some(Variation::AfterAnotherCall),
                _ => None,
            };
            recipe
                .variations
                .extend(variation.filter(|_| input.logits() <= if turn <= 6 { 32 * SMALL } else { TINY }));
        })?;
        self.spent += self.trials[trial].cost;
        self.trials[trial].case = Some(name);
        Ok(Some(trial))
    }
}
