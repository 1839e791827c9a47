//! How far a call was from a goal: the approach level and branch distance of search-based testing.

use std::collections::HashMap;

use samplegate_ptx::{Reading, Readings};

use crate::lines::{Goal, Guard, Id, Operator, Role, Shape, Survey, Term};

/// A term that was tested costs less than this, so that getting as far as to test it is progress.
const UNTESTED: f64 = 2.0;
/// More than the guards inside any one function add up to.
pub const UNCALLED: f64 = 1e3;
/// How far up callers and definitions are followed.
const DEPTH: usize = 3;
/// The reductions that are false only if every element is, and those that are true only if every element is.
const UNANIMOUS: [[&str; 3]; 2] =
    [["any", "__any_sync", "__syncthreads_or"], ["all", "__all_sync", "__syncthreads_and"]];

/// The outcome that a term must have, in some element of a tensor or thread of a kernel, or in every one.
#[derive(Clone, Copy)]
struct Demand {
    outcome: bool,
    of_every: bool,
}

impl Demand {
    fn of_some(outcome: bool) -> Self {
        Self { outcome, of_every: false }
    }
}

/// A comparison that must come out otherwise, and the operands that came closest.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Miss {
    pub probe: u32,
    pub operands: [f64; 2],
    /// What must hold between them.
    pub wanted: Operator,
}

#[derive(Clone, Default)]
pub struct Distance {
    /// 0 where the goal was reached.
    pub value: f64,
    /// The outermost first.
    pub misses: Vec<Miss>,
}

impl Distance {
    fn of(value: f64) -> Self {
        Self { value, misses: Vec::new() }
    }

    fn plus(mut self, other: Self) -> Self {
        self.value += other.value;
        self.misses.extend(other.misses);
        self
    }
}

/// The least distance, with the misses of all, since any of them may be the one that can be mended.
fn nearest(choices: impl Iterator<Item = Distance>) -> Option<Distance> {
    let mut choices: Vec<_> = choices.collect();
    choices.sort_by(|a, b| a.value.total_cmp(&b.value));
    choices.into_iter().reduce(|best, other| best.plus(Distance { value: 0.0, ..other }))
}

/// From 0 to 1, and rising at every scale.
fn squashed(gap: f64) -> f64 {
    1.0 - 1.0 / (1.0 + libm::log1p(gap * 1e6) / 8.0)
}

/// Measures for one goal. It keeps what it has looked up in the survey, which no call changes.
pub struct Ruler<'r> {
    survey: &'r Survey,
    goal: Goal,
    hints: HashMap<u32, Vec<Id>>,
}

impl<'r> Ruler<'r> {
    pub fn new(survey: &'r Survey, goal: Goal) -> Self {
        Self { survey, goal, hints: HashMap::new() }
    }

    pub fn goal(&self) -> Goal {
        self.goal
    }

    pub fn measure(&mut self, readings: &Readings) -> Distance {
        let survey = self.survey;
        match self.goal {
            Goal::Statement(id) => self.statement(id, readings, DEPTH),
            Goal::Outcome(id, outcome) => self.outcome(id, outcome, readings),
            Goal::Edge(id, probe, outcome) => {
                let (condition, wanted) = edge(survey, id, probe, outcome);
                let numbers =
                    |outcome| readings.of(probe, outcome).filter(|&operands| Reading::are_numbers(operands));
                let Some(operands @ [left, right]) = numbers(outcome) else {
                    let opposite = numbers(!outcome).map(|operands @ [left, right]| Distance {
                        value: 1.0 + squashed((left - right).abs()),
                        misses: vec![Miss { probe, operands, wanted }],
                    });
                    return opposite
                        .unwrap_or(Distance::of(UNTESTED))
                        .plus(self.outcome(id, condition, readings));
                };
                let step = if left.fract() == 0.0 && right.fract() == 0.0 { 1.0 } else { 1e-3 * right.abs() };
                let gap =
                    (left - right).abs() - if wanted.admits_equality() && step == 1.0 { 0.0 } else { step };
                let own = Distance { value: squashed(gap), misses: vec![Miss { probe, operands, wanted }] };
                // A comparison that is false decides a conjunction alone, so the other terms may come out either way.
                let context = if condition { self.outcome(id, true, readings) } else { Distance::default() };
                context.plus(if gap > 0.0 { own } else { Distance::default() })
            }
        }
    }

    fn statement(&mut self, id: Id, readings: &Readings, depth: usize) -> Distance {
        let statement = &self.survey.outline.statements[id];
        match (statement.role, statement.probe) {
            (Role::Header(function), _) => self.entry(function, readings, depth),
            (Role::Declaration, _) => {
                let users = if depth > 0 { self.survey.users(id) } else { Vec::new() };
                nearest(users.into_iter().map(|user| self.statement(user, readings, depth - 1)))
                    .unwrap_or_default()
            }
            (_, Some(probe)) if readings.has(probe) => Distance::default(),
            (_, probe) => Distance::of(if probe.is_some() { 0.5 } else { 0.0 }).plus(self.guards(
                &statement.guards,
                readings,
                depth,
            )),
        }
    }

    fn guards(&mut self, guards: &[Guard], readings: &Readings, depth: usize) -> Distance {
        let each = |guard: &Guard| match *guard {
            Guard::Entered(function) => self.entry(function, readings, depth),
            Guard::Outcome(id, outcome) => self.term(
                id,
                &self.survey.outline.conditions[id].root,
                Demand::of_some(outcome),
                readings,
                DEPTH,
            ),
            Guard::Compiled(_) | Guard::Clause(_) => Distance::default(),
        };
        guards.iter().map(each).fold(Distance::default(), Distance::plus)
    }

    fn entry(&mut self, function: Id, readings: &Readings, depth: usize) -> Distance {
        let (survey, outline) = (self.survey, &self.survey.outline);
        let probe = outline.functions[function].entry.and_then(|entry| outline.statements[entry].probe);
        if probe.is_some_and(|probe| readings.has(probe)) {
            return Distance::default();
        }
        let callers = if depth > 0 { survey.callers(function) } else { Vec::new() };
        let probed = callers.into_iter().filter(|caller| survey.probed_statements.contains(caller));
        // A statement that ran and did not call it only shares its name.
        let distances =
            probed.map(|caller| self.statement(caller, readings, depth - 1)).filter(|one| one.value > 0.0);
        Distance::of(UNCALLED).plus(nearest(distances).unwrap_or(Distance::of(UNCALLED * (depth + 1) as f64)))
    }

    fn outcome(&mut self, id: Id, outcome: bool, readings: &Readings) -> Distance {
        let condition = &self.survey.outline.conditions[id];
        let own = self.term(id, &condition.root, Demand::of_some(outcome), readings, DEPTH);
        if readings.has(condition.root.probe) {
            return own;
        }
        self.statement(condition.statement, readings, DEPTH)
            .plus(self.guards(&condition.guards, readings, DEPTH))
            .plus(own)
    }

    fn term(
        &mut self,
        condition: Id,
        term: &Term,
        Demand { outcome, of_every }: Demand,
        readings: &Readings,
        depth: usize,
    ) -> Distance {
        let opposite = readings.of(term.probe, !outcome);
        if readings.of(term.probe, outcome).is_some() && !(of_every && opposite.is_some()) {
            return Distance::default();
        }
        // Threads may each have met a part of it, and none the whole.
        let floor = Distance::of(0.01);
        let mut inner =
            |term: &Term, outcome| self.term(condition, term, Demand { outcome, of_every }, readings, depth);
        match (&term.shape, opposite) {
            (Shape::All(terms) | Shape::Any(terms), _) if matches!(term.shape, Shape::All(_)) == outcome => {
                terms.iter().map(|term| inner(term, outcome)).fold(floor, Distance::plus)
            }
            (Shape::All(terms) | Shape::Any(terms), _) => {
                floor.plus(nearest(terms.iter().map(|term| inner(term, outcome))).unwrap_or_default())
            }
            (Shape::Not(term), _) => floor.plus(inner(term, !outcome)),
            (_, None) => Distance::of(UNTESTED),
            (Shape::Comparison(operator), Some(operands)) if Reading::are_numbers(operands) => Distance {
                value: 1.0 + squashed((operands[0] - operands[1]).abs()),
                misses: vec![Miss { probe: term.probe, operands, wanted: operator.given(outcome) }],
            },
            _ => {
                let survey = self.survey;
                let hints =
                    self.hints.entry(term.probe).or_insert_with(|| survey.hints(condition, term)).clone();
                let hinted = hints.into_iter().filter(|_| depth > 0);
                let each = |id: Id| {
                    let of_every =
                        of_every || [condition, id].iter().any(|&one| is_unanimous(survey, one, outcome));
                    self.term(
                        id,
                        &survey.outline.conditions[id].root,
                        Demand { outcome, of_every },
                        readings,
                        depth - 1,
                    )
                };
                let sum = hinted.map(each).fold(Distance::default(), Distance::plus);
                Distance { value: 1.0 + sum.value / (1.0 + sum.value), ..sum }
            }
        }
    }
}

/// Whether the condition's statement has a reduction that needs this outcome of every element, as `(k < 9).all()` does.
fn is_unanimous(survey: &Survey, condition: Id, outcome: bool) -> bool {
    let names = &survey.outline.statements[survey.outline.conditions[condition].statement].names;
    UNANIMOUS[usize::from(outcome)].iter().any(|&name| names.contains(name))
}

/// The outcome of the whole condition that this outcome of a comparison works towards, and the comparison's relation.
fn edge(survey: &Survey, condition: Id, probe: u32, outcome: bool) -> (bool, Operator) {
    fn find(term: &Term, probe: u32, outcome: bool) -> Option<(bool, Operator)> {
        match &term.shape {
            Shape::Comparison(operator) if term.probe == probe => Some((outcome, operator.given(outcome))),
            Shape::All(terms) | Shape::Any(terms) => terms.iter().find_map(|term| find(term, probe, outcome)),
            Shape::Not(term) => find(term, probe, outcome).map(|(whole, relation)| (!whole, relation)),
            _ => None,
        }
    }
    find(&survey.outline.conditions[condition].root, probe, outcome)
        .expect("an edge is of one of its comparisons")
}
