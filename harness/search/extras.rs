//! Changes to a whole batch that a guard may or may not allow. Each is tried alone, to learn which.

use std::collections::BTreeMap;

use super::axis::Axis::{self, *};
use super::budget::{CHEAP, MOST_LOGITS, SMALL};
use super::focus::Focus;
use super::input::{Input, MIXES, Variety};
use super::trials::Search;
use super::vary::{LADDER, narrowed};
use crate::cases::specialised::SHARED_SIZES;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Extra {
    /// Enough rows for many shapes and settings in one call.
    MoreRows,
    /// A size a little over the witness's, so that the last tile or group of rows is partial.
    Ragged(Axis),
    /// Any size that the guard's comparisons allow.
    Resized(Axis),
    /// Rows so long, or so many, that an 8-bit or a 16-bit index overflows.
    LongRows,
    ManyRows,
    ManyDraws,
    /// Some rows have filters off, or are greedy.
    Mixed,
    /// One slot has the witness's settings, and the others have ordinary ones.
    OneSlot,
    /// For work that is shared between rows which look alike.
    SameLogits,
    NearCopies,
    OtherRoute,
    /// An optional part of the contract, for a sampler that takes it.
    Extended(Axis),
}

use Extra::*;

impl Extra {
    /// The size that it changes.
    pub fn size(self) -> Option<Axis> {
        match self {
            Ragged(axis) | Resized(axis) => Some(axis),
            MoreRows | ManyRows => Some(Rows),
            LongRows => Some(Vocab),
            _ => None,
        }
    }
}

/// A large input gets few visits, so the likeliest to matter come first.
#[rustfmt::skip]
const ORDER: [Extra; 22] = [
    MoreRows, Ragged(Vocab), Ragged(Rows), Mixed, Resized(Padding), Resized(Vocab), Resized(Rows), SameLogits, LongRows,
    ManyDraws, OneSlot, Resized(Multiprocessors), NearCopies, Mixed, ManyRows, Resized(Draws), OtherRoute, Resized(Vocab),
    Resized(Rows), Extended(Half), Extended(Repetition), Extended(Logprobs),
];
/// Once these have kept the guard true, later visits have them too, with this chance in ten.
const LASTING: [(Extra, usize); 4] =
    [(MoreRows, 8), (Ragged(Vocab), 4), (Ragged(Rows), 4), (Resized(Padding), 2)];
const USUAL_ROWS: usize = 24;
const LONG_ROWS: [usize; 4] = [70_001, 151_936, 40_003, 262_147];
const MANY_ROWS: [usize; 3] = [261, 131, 1030];

#[derive(Default)]
pub(super) struct Extras {
    next: usize,
    /// How often each kept the guard true, and how often it did not.
    outcomes: BTreeMap<Extra, (usize, usize)>,
}

impl Extras {
    pub fn settle(&mut self, extra: Extra, kept_guard: bool) {
        let (kept, lost) = self.outcomes.entry(extra).or_default();
        *if kept_guard { kept } else { lost } += 1;
        self.next += 1;
    }

    /// It kept the guard only with another change, so it is tried again but never lasts.
    pub fn settle_regained(&mut self, extra: Extra) {
        self.outcomes.entry(extra).or_default().1 += 1;
        self.settle(extra, true);
    }

    /// After a turn in which nothing reached the goal.
    pub fn forget(&mut self) {
        self.outcomes.values_mut().for_each(|(kept, _)| *kept = 0);
        self.next += 1;
    }

    fn count(&self, extra: Extra) -> (usize, usize) {
        self.outcomes.get(&extra).copied().unwrap_or_default()
    }
}

impl Search<'_> {
    /// A variation on the present rung, with the next extra that applies and has not mostly lost the guard.
    pub(super) fn with_next_extra(&mut self, focus: &mut Focus) -> Option<(Extra, Input)> {
        for _ in ORDER {
            let extra = ORDER[focus.latitude.extras.next % ORDER.len()];
            let (kept, lost) = focus.latitude.extras.count(extra);
            let is_open = lost < 2 * kept + 2 && (extra != MoreRows || kept == 0);
            if is_open && let Some(input) = self.with_extra(focus, extra) {
                return Some((extra, input));
            }
            focus.latitude.extras.next += 1;
        }
        None
    }

    pub(super) fn with_proven_sizes(&mut self, focus: &Focus) -> Input {
        let mut input = self.input(focus.witness).clone();
        for (extra, tenths) in LASTING {
            let (kept, lost) = focus.latitude.extras.count(extra);
            if kept > 0 && lost == 0 && self.dice.below(10) < tenths {
                input = self.resized(&input, focus, extra).unwrap_or(input);
            }
        }
        input
    }

    fn with_extra(&mut self, focus: &Focus, extra: Extra) -> Option<Input> {
        if matches!(extra, Extended(axis) if !self.ways[self.input(focus.witness).way].takes(axis)) {
            return None;
        }
        let mut sized = self.with_proven_sizes(focus);
        match extra {
            Extended(axis) => {
                sized = sized.with(axis, axis.within(axis.usual(sized.vocab()), &mut self.dice))
            }
            MoreRows | Ragged(_) | Resized(_) | LongRows | ManyRows | ManyDraws => {
                sized = self.resized(&sized, focus, extra)?;
            }
            OtherRoute => {
                let others: Vec<_> = self.useful_ways.iter().filter(|&&way| way != sized.way).collect();
                sized.way = **others.get(self.dice.below(others.len().max(1)))?;
            }
            _ if sized.rows() == 1 => return None,
            _ => {}
        }
        let mut input = self.with_other_rows(sized, focus, LADDER[focus.latitude.rung]);
        let (dice, (times, _)) = (&mut self.dice, focus.latitude.extras.count(extra));
        match extra {
            Mixed => {
                input = match dice.below(MIXES.len() + 1) {
                    mix if mix < MIXES.len() => input.with_some_off(MIXES[mix]),
                    _ => Input { odd: [(Temperature, 0.0)].into(), ..input },
                };
                input.is_last_odd = dice.below(2) == 0;
            }
            OneSlot => {
                let slot = [input.rows() - 1, 0, dice.below(input.rows())][times.min(2)];
                input.values.insert(Slot, slot as f64);
            }
            SameLogits => {
                let odd = |axis: Axis| (axis, axis.within(axis.usual(input.vocab()), dice));
                (input.odd, input.variety) = (Axis::FILTERS.map(odd).into(), Variety::SameLogits);
            }
            NearCopies => input.variety = Variety::NearCopies,
            _ => {}
        }
        Some(input)
    }

    /// None where the guard's comparisons or the budget rule the change out.
    fn resized(&mut self, input: &Input, focus: &Focus, extra: Extra) -> Option<Input> {
        let (witness, way) = (self.input(focus.witness).clone(), &self.ways[input.way]);
        let (times, compiles) = (focus.latitude.extras.count(extra).0, way.compiles_each_size());
        let bounds = |axis: Axis| focus.bounds.get(&axis).copied().unwrap_or(axis.limits());
        let with_rows = |input: Input, rows: usize| match witness.values.contains_key(&Rows) {
            true => input,
            false => input.with(Rows, rows.clamp(1, input.rows()) as f64),
        };
        let (dice, mut most_logits) = (&mut self.dice, (2 * SMALL).max(witness.logits() * 9 / 4));
        let (axis, value) = match extra {
            MoreRows => (Rows, USUAL_ROWS.min(SMALL / input.vocab()).max(input.rows()) as f64),
            Ragged(axis) => {
                let size = if axis == Vocab { input.vocab() } else { input.rows() } as f64;
                // A sampler that compiles for each size gets one more, and only if the guard is on the size.
                let step = match axis {
                    Vocab if compiles && !(focus.is_narrow && focus.bounds.contains_key(&Vocab)) => {
                        return None;
                    }
                    Vocab if compiles && input.vocab() != witness.vocab() => return None,
                    Vocab if compiles || times == 0 => 3.0,
                    Vocab => [1.0, 2.0, 7.0, 33.0, 127.0, 259.0][dice.below(6)],
                    _ => 1.0 + dice.below(3).min(times) as f64,
                };
                (axis, if size + step <= bounds(axis).1 { size + step } else { size - step })
            }
            Resized(axis) => {
                let usual = axis.usual(input.vocab());
                let value = match (focus.bounds.get(&axis), axis) {
                    (Some(&bounds), _) => axis.within(narrowed(bounds, usual, witness.values[&axis]), dice),
                    (None, Rows) => [1.0, 70.0, 2.0, 33.0, 8.0][times % 5],
                    (None, Vocab) if compiles => SHARED_SIZES[2 - times % 2 * 2] as f64,
                    (None, Vocab) => {
                        [SHARED_SIZES[2], 33 + dice.below(3000), 2 + dice.below(60)][times % 3] as f64
                    }
                    (None, Draws) => [1.0, 257.0, 3.0][times % 3],
                    _ => axis.within(usual, dice),
                };
                (axis, value)
            }
            LongRows => (Vocab, LONG_ROWS[times % LONG_ROWS.len()].max(input.vocab()) as f64),
            ManyRows => (Rows, MANY_ROWS[times % MANY_ROWS.len()].max(input.rows()) as f64),
            ManyDraws => {
                (Draws, with_rows(input.clone(), 8).draws_within(CHEAP, way).max(input.draws(way)) as f64)
            }
            _ => return None,
        };
        let (low, high) = bounds(axis);
        let mut changed = input.with(axis, value.clamp(low, high));
        if matches!(extra, LongRows | ManyRows) {
            most_logits = most_logits.max(10 * SMALL);
        }
        changed = match extra {
            LongRows => with_rows(changed, 4),
            ManyDraws => with_rows(changed, 8),
            Resized(Vocab) => with_rows(changed.clone(), (2 * SMALL / changed.vocab()).max(3)),
            _ => changed,
        };
        let keeps_counts = (witness.values.iter())
            .all(|(&other, &count)| !other.counts_tokens() || (count as usize) < changed.vocab());
        let sizes =
            |input: &Input| (input.logits(), input.draws(way), input.values.get(&Multiprocessors).copied());
        let is_compiled = extra == Ragged(Vocab) || !self.compiles_for(way, changed.vocab());
        let fits = changed.logits() <= most_logits.min(MOST_LOGITS)
            && changed.cost(way) <= (4 * CHEAP).max(3 * witness.cost(way));
        (way.takes(axis) && sizes(&changed) != sizes(input) && keeps_counts && is_compiled && fits)
            .then_some(changed)
    }
}
