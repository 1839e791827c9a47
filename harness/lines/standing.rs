//! Whether a coverage goal was reached, and if not, what blocked it.

use std::cell::RefCell;
use std::collections::HashMap;

use super::outline::{Guard, Id, Language, Role, Shape, Term};
use super::seen::Seen;
use super::survey::{DEPTH, Goal, Survey};
use super::switches::INPUT_TYPE;

/// Longer conditions are cut short in a message.
const LONGEST_QUOTE: usize = 160;

const FOR_OTHER_CALLERS: &str =
    "it is outside the sampling folders, and the sampler never calls it in that way";

#[derive(Clone, Debug, PartialEq)]
pub enum Standing {
    /// Reached by the call with this number.
    Ran(usize),
    NotSamplerCode(&'static str),
    SwitchedOff(String),
    Unreached(String),
}

use Standing::{NotSamplerCode, Ran, SwitchedOff, Unreached};

pub struct Standings<'s> {
    survey: &'s Survey,
    seen: &'s Seen,
    /// A cache, by statement and depth.
    known: RefCell<HashMap<(Id, usize), Standing>>,
}

fn quoted(code: &str) -> String {
    let start: String = code.chars().take(LONGEST_QUOTE).collect();
    format!("`{start}{}`", if start.len() < code.len() { "…" } else { "" })
}

impl<'s> Standings<'s> {
    pub fn new(survey: &'s Survey, seen: &'s Seen) -> Self {
        Self { survey, seen, known: RefCell::default() }
    }

    pub fn of(&self, goal: Goal) -> Standing {
        match goal {
            Goal::Statement(id) => self.statement(id, DEPTH),
            Goal::Outcome(id, outcome) => {
                let statement = self.survey.outline.conditions[id].statement;
                self.within_file(statement, self.outcome(id, outcome, DEPTH))
            }
            Goal::Edge(id, ..) => self.statement(self.survey.outline.conditions[id].statement, DEPTH),
        }
    }

    /// The status of a line outside any statement, such as a namespace's.
    pub fn of_file(&self, file: Id) -> Standing {
        let path = &self.survey.outline.files[file].path;
        match self.seen.any_of(0..u32::MAX).filter(|_| self.seen.files.contains(path)) {
            Some(call) => Ran(call),
            None => match self.survey.scope.switch_of_file(path) {
                Some(switch) => SwitchedOff(switch.into()),
                None => Unreached("the sampler never loaded this file".into()),
            },
        }
    }

    fn path(&self, statement: Id) -> &str {
        &self.survey.outline.files[self.survey.outline.statements[statement].file].path
    }

    fn within_file(&self, statement: Id, standing: Standing) -> Standing {
        match (standing, self.survey.scope.switch_of_file(self.path(statement))) {
            (Unreached(_), Some(switch)) => SwitchedOff(switch.into()),
            (standing, _) => standing,
        }
    }

    fn statement(&self, id: Id, depth: usize) -> Standing {
        if let Some(known) = self.known.borrow().get(&(id, depth)) {
            return known.clone();
        }
        let standing = self.within_file(id, self.work_out(id, depth));
        self.known.borrow_mut().insert((id, depth), standing.clone());
        standing
    }

    fn work_out(&self, id: Id, depth: usize) -> Standing {
        let statement = &self.survey.outline.statements[id];
        let guarded = |otherwise| self.blocked(&statement.guards, depth).unwrap_or(otherwise);
        let own = match (statement.role, statement.probe) {
            (Role::Report, _) => return NotSamplerCode("it only raises, asserts or logs"),
            (Role::Inert, _) => return NotSamplerCode("it does nothing"),
            (Role::Unparsed, _) => return Unreached("samplegate cannot parse this line".into()),
            (Role::Header(function), _) => match self.entry(function, depth) {
                Ran(call) => Ran(call),
                otherwise => guarded(otherwise),
            },
            (Role::Declaration, _) => self.of_file(statement.file),
            (_, Some(probe)) => self.seen.fired(probe).map_or_else(|| guarded(self.never_ran(id)), Ran),
            (_, None) => guarded(self.of_file(statement.file)),
        };
        // A constant that only unreached code uses has had no effect.
        let users =
            if matches!(own, Ran(_)) { self.standings_of(self.survey.users(id), depth) } else { Vec::new() };
        let ran = users.iter().find(|(_, standing)| matches!(standing, Ran(_)));
        ran.map(|(_, standing)| standing.clone()).or_else(|| self.hindrance(id, &users)).unwrap_or(own)
    }

    fn never_ran(&self, id: Id) -> Standing {
        let statement = &self.survey.outline.statements[id];
        let clause = statement.guards.iter().rev().find_map(|guard| match guard {
            Guard::Clause(text) => Some(text),
            _ => None,
        });
        match (self.of_file(statement.file), clause) {
            (Ran(_), _)
                if !self.survey.scope.is_sampling_code(self.path(id))
                    && clause.is_some_and(|text| text.starts_with("except")) =>
            {
                NotSamplerCode(FOR_OTHER_CALLERS)
            }
            (Ran(_), Some(text)) => Unreached(format!("{} was never entered", quoted(text))),
            (Ran(_), None) => Unreached("it never ran".into()),
            (unloaded, _) => unloaded,
        }
    }

    fn standings_of(&self, statements: Vec<Id>, depth: usize) -> Vec<(Id, Standing)> {
        let probed =
            statements.into_iter().filter(|id| depth > 0 && self.survey.probed_statements.contains(id));
        probed.map(|id| (id, self.statement(id, depth - 1))).collect()
    }

    /// What blocked the statements that refer to `subject`. Unreached references from the rest of the server
    /// are ignored.
    fn hindrance(&self, subject: Id, others: &[(Id, Standing)]) -> Option<Standing> {
        let is_ours = |id: Id| self.survey.scope.is_sampling_code(self.path(id));
        // A match in another Python package, such as `softmax`, is usually an unrelated function.
        let package = |id: Id| {
            self.path(id).split_once('/').filter(|_| self.path(id).ends_with(".py")).map(|(top, _)| top)
        };
        let is_of_package = |id: Id| is_ours(subject) || package(id) == package(subject);
        let unreached = others.iter().find(|(id, standing)| {
            matches!(standing, Unreached(_))
                && (is_ours(*id) && is_of_package(*id) || self.path(*id) == self.path(subject))
        });
        let off = || others.iter().find(|(_, standing)| matches!(standing, SwitchedOff(_)));
        unreached.or_else(off).map(|(_, standing)| standing.clone())
    }

    /// The outermost guard that never held.
    fn blocked(&self, guards: &[Guard], depth: usize) -> Option<Standing> {
        guards.iter().find_map(|guard| {
            let standing = match guard {
                Guard::Entered(function) => self.entry(*function, depth),
                Guard::Outcome(condition, outcome) => self.evaluated(*condition, *outcome)?,
                Guard::Clause(text) => {
                    SwitchedOff(format!("{}: {}", self.survey.scope.switch_in(text)?, quoted(text)))
                }
                Guard::Compiled(id) => {
                    let directive = &self.survey.outline.directives[*id];
                    match self.seen.any_of(directive.probes.clone()) {
                        Some(call) => Ran(call),
                        None if directive.text == "#if 0" => Unreached("`#if 0` is never compiled".into()),
                        None => SwitchedOff(format!("another build: {}", quoted(&directive.text))),
                    }
                }
            };
            Some(standing).filter(|standing| !matches!(standing, Ran(_)))
        })
    }

    fn entry(&self, id: Id, depth: usize) -> Standing {
        let (survey, function) = (self.survey, &self.survey.outline.functions[id]);
        let probe = function.entry.and_then(|entry| survey.outline.statements[entry].probe);
        if let Some(call) = probe.and_then(|probe| self.seen.fired(probe)) {
            return Ran(call);
        }
        let name =
            function.class.iter().chain([&function.name]).map(String::as_str).collect::<Vec<_>>().join(".");
        if let Some(switch) = survey.scope.switch_in(&name) {
            return SwitchedOff(format!("{switch}: {}", quoted(&name)));
        }
        let callers = self.standings_of(survey.callers(id), depth);
        let constant =
            callers.iter().find(|(_, standing)| function.is_constexpr && matches!(standing, Ran(_)));
        if let Some(standing) =
            constant.map(|(_, ran)| ran.clone()).or_else(|| self.hindrance(function.header, &callers))
        {
            return standing;
        }
        let is_named_by_sampler = callers.iter().any(|(_, standing)| matches!(standing, Ran(_)));
        match survey.named_when_off.get(function.called_as()).filter(|_| !is_named_by_sampler) {
            _ if function.name.starts_with("test_") => NotSamplerCode("it is a test"),
            _ if !survey.scope.is_sampling_code(self.path(function.header)) => {
                NotSamplerCode("it is outside the sampling folders, and the sampler never calls it")
            }
            Some(switch) => SwitchedOff(switch.clone()),
            None => Unreached(format!("nothing called {}", quoted(&name))),
        }
    }

    /// None if the condition was never tested.
    fn evaluated(&self, id: Id, outcome: bool) -> Option<Standing> {
        let root = &self.survey.outline.conditions[id].root;
        self.seen.fired(root.probe)?;
        Some(match (self.seen.first(root.probe, outcome), self.prevented(id, root, outcome, DEPTH)) {
            (Some(call), _) => Ran(call),
            (None, Some(switch)) => SwitchedOff(switch),
            (None, None) if self.is_for_other_callers(id) => NotSamplerCode(FOR_OTHER_CALLERS),
            (None, None) => Unreached(format!("{} was never {outcome}", quoted(&root.text))),
        })
    }

    /// Whether a condition is in code shared with the rest of the server and compares no numbers. Its outcome
    /// then depends on the caller, and not on the input.
    fn is_for_other_callers(&self, id: Id) -> bool {
        let (survey, conditions) = (self.survey, &self.survey.outline.conditions);
        let hints = conditions[id].root.leaves().into_iter().flat_map(|leaf| survey.hints(id, leaf));
        let mut leaves = hints.chain([id]).flat_map(|one| conditions[one].root.leaves());
        !survey.scope.is_sampling_code(self.path(conditions[id].statement))
            && leaves.all(|leaf| !self.seen.has_had_numbers(leaf.probe))
    }

    fn outcome(&self, id: Id, outcome: bool, depth: usize) -> Standing {
        let (outline, condition) = (&self.survey.outline, &self.survey.outline.conditions[id]);
        self.evaluated(id, outcome).unwrap_or_else(|| match self.statement(condition.statement, depth) {
            Ran(call) => self.blocked(&condition.guards, depth).unwrap_or_else(|| {
                match outline.files[outline.statements[condition.statement].file].language {
                    // It was evaluated at compile time.
                    Language::Cpp => Ran(call),
                    Language::Python => {
                        Unreached(format!("{} was never tested", quoted(&condition.root.text)))
                    }
                }
            }),
            standing => standing,
        })
    }

    /// The switch that makes this outcome impossible, whatever the input.
    fn prevented(&self, condition: Id, term: &Term, outcome: bool, depth: usize) -> Option<String> {
        let inner = |term| self.prevented(condition, term, outcome, depth);
        match &term.shape {
            Shape::All(terms) | Shape::Any(terms) if matches!(term.shape, Shape::All(_)) == outcome => {
                terms.iter().find_map(inner)
            }
            Shape::All(terms) | Shape::Any(terms) => {
                terms.iter().map(inner).collect::<Option<Vec<_>>>()?.pop()
            }
            Shape::Not(term) => self.prevented(condition, term, !outcome, depth),
            _ if let Some(switch) =
                self.survey.scope.switch_of_comparison(&term.text).filter(|_| outcome) =>
            {
                self.seen
                    .first(term.probe, true)
                    .is_none()
                    .then(|| format!("{switch}: {}", quoted(&term.text)))
            }
            _ if !self.seen.is_stuck_at(term.probe, !outcome) => None,
            _ => {
                let own = self
                    .survey
                    .scope
                    .switch_in(&term.text)
                    .map(|name| format!("{name}: {}", quoted(&term.text)));
                own.or_else(|| {
                    self.survey
                        .sources(condition, term)
                        .into_iter()
                        .find_map(|id| self.sets(id, outcome, depth))
                })
            }
        }
    }

    /// The switch that a statement takes its value from.
    fn sets(&self, id: Id, outcome: bool, depth: usize) -> Option<String> {
        let (outline, statement) = (&self.survey.outline, &self.survey.outline.statements[id]);
        let is_logic =
            |&&id: &&Id| matches!(outline.conditions[id].root.shape, Shape::All(_) | Shape::Any(_));
        if let Some(&logic) = statement.conditions.iter().rfind(is_logic) {
            return self.prevented(logic, &outline.conditions[logic].root, outcome, depth.checked_sub(1)?);
        }
        let lines = statement
            .lines
            .iter()
            .filter_map(|&line| outline.files[statement.file].code.get(line as usize - 1));
        let code = lines.map(|line| line.trim()).collect::<Vec<_>>().join(" ");
        // A dtype appears wherever a tensor is made, and does not determine the tensor's values.
        let switch = self.survey.scope.switch_in(&code).filter(|&switch| switch != INPUT_TYPE)?;
        Some(format!("{switch}: {}", quoted(&code)))
    }
}
