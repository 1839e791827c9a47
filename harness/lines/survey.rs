//! The coverage goals that a patch implies, and the probes needed to observe them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::diff::Change;
use super::outline::{Guard, Id, Kind, Language, Outline, Role, Shape, Term, words};
use super::switches::Scope;
use crate::tree::{Tree, changed_paths};

/// How many levels of callers, and of a declaration's users, are followed.
pub const DEPTH: usize = 4;
/// The most references followed for one name. A more common name says little about the call graph.
const MOST_MENTIONS: usize = 24;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// The lines that differ from the other tree must run.
    Gate,
    /// Every line is a goal, and none is required.
    Audit,
    /// Run on the baseline: a condition that the candidate removed points to inputs that it may now get
    /// wrong.
    DroppedGuards,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Goal {
    Statement(Id),
    Outcome(Id, bool),
    /// A boundary value: this comparison of this condition has this outcome, with its operands as close as
    /// they can be.
    Edge(Id, u32, bool),
}

/// A changed line, and what must be reached for it to count as run.
pub struct Demand {
    pub file: Id,
    pub line: u32,
    pub is_place: bool,
    pub goals: Vec<Goal>,
}

pub struct Survey {
    pub purpose: Purpose,
    pub outline: Outline,
    pub scope: Scope,
    pub demands: Vec<Demand>,
    /// Each goal, and whether a demand requires it. The search tries the others too.
    pub goals: BTreeMap<Goal, bool>,
    /// Each numeric constant that the patch adds or removes, with a nearby statement.
    pub constants: Vec<(f64, Id)>,
    pub probed_statements: BTreeSet<Id>,
    pub probed_conditions: BTreeSet<Id>,
    /// Each name that a switched-off file uses, and its switch.
    pub named_when_off: HashMap<String, String>,
    mentions: HashMap<String, Vec<Id>>,
    definitions: HashMap<String, Vec<Id>>,
}

impl Survey {
    /// `tree` is the tree that will run, and `ran` lists its files that are known to be loaded.
    pub fn new(purpose: Purpose, tree: &Tree, other: &Tree, scope: Scope, ran: &BTreeSet<String>) -> Self {
        let is_ours = |path: &str| scope.is_sampling_code(path);
        let subjects: Vec<String> = match purpose {
            Purpose::Audit => ran.iter().filter(|path| is_ours(path)).cloned().collect(),
            _ => changed_paths(other, tree)
                .into_iter()
                .filter(|path| is_ours(path) || ran.contains(path) || scope.switch_of_file(path).is_some())
                .collect(),
        };
        let mut outline = Outline::default();
        for path in subjects.iter().chain(ran).collect::<BTreeSet<_>>() {
            tree.get(path).and_then(|bytes| outline.add(path, bytes));
        }
        let (mut mentions, mut definitions) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for (id, statement) in outline.statements.iter().enumerate() {
            if matches!(statement.role, Role::Action | Role::Declaration | Role::Header(_)) {
                statement.names.iter().for_each(|name| mentions.entry(name.clone()).or_default().push(id));
                statement
                    .defines
                    .iter()
                    .for_each(|name| definitions.entry(name.clone()).or_default().push(id));
            }
        }
        let mut named_when_off = HashMap::new();
        for (path, bytes) in tree.iter().rev() {
            if let Some(switch) = scope.switch_of_file(path) {
                let text = String::from_utf8_lossy(bytes);
                named_when_off.extend(
                    words(&text)
                        .collect::<BTreeSet<_>>()
                        .into_iter()
                        .map(|word| (word.into(), switch.into())),
                );
            }
        }
        let mut survey = Self {
            purpose,
            outline,
            scope,
            demands: Vec::new(),
            goals: BTreeMap::new(),
            constants: Vec::new(),
            probed_statements: BTreeSet::new(),
            probed_conditions: BTreeSet::new(),
            named_when_off,
            mentions,
            definitions,
        };
        for file in 0..survey.outline.files.len() {
            let path = survey.outline.files[file].path.clone();
            if subjects.contains(&path) {
                let mut before = Outline::default();
                other
                    .get(&path)
                    .filter(|_| purpose != Purpose::Audit)
                    .and_then(|bytes| before.add(&path, bytes));
                survey.add_demands(file, &before);
            }
        }
        let mut depths = HashMap::new();
        for goal in survey.goals.keys().copied().collect::<Vec<_>>() {
            match goal {
                Goal::Statement(id) => survey.probe_statement(id, DEPTH, &mut depths),
                Goal::Outcome(id, _) | Goal::Edge(id, ..) => survey.probe_condition(id, DEPTH, &mut depths),
            }
        }
        survey
    }

    /// `before` holds the other tree's file, if there is one.
    fn add_demands(&mut self, file: Id, before: &Outline) {
        let new = &self.outline.files[file];
        let change =
            before.files.first().map_or_else(|| Change::of_new(new), |old| Change::between(before, old, new));
        let known: BTreeSet<_> = before.conditions.iter().map(|old| &old.root.text).collect();
        let is_known = |id: Id| known.contains(&self.outline.conditions[id].root.text);
        let changed: Vec<_> = (new.conditions.clone())
            .filter(|&id| change.changed.range(self.outline.conditions[id].lines.clone()).next().is_some())
            .collect();
        if self.purpose == Purpose::DroppedGuards {
            let is_decision = |outline: &Outline, id: Id| outline.conditions[id].kind == Kind::Decision;
            let count =
                |outline, ids: std::ops::Range<Id>| ids.filter(|&id| is_decision(outline, id)).count();
            if count(&self.outline, new.conditions.clone()) > count(before, 0..before.conditions.len()) {
                let dropped: Vec<_> = changed
                    .into_iter()
                    .filter(|&id| is_decision(&self.outline, id) && !is_known(id))
                    .collect();
                dropped.into_iter().for_each(|id| self.wish_for(id));
            }
            return;
        }
        let is_due = |id: Id| {
            let condition = &self.outline.conditions[id];
            self.outline.statements[condition.statement].role != Role::Report
                && (condition.kind == Kind::Decision || condition.kind == Kind::Value && !is_known(id))
        };
        let mut demands = Vec::new();
        for &line in change.changed.union(&change.places) {
            let mut goals: Vec<_> = self.owners(file, line).into_iter().map(Goal::Statement).collect();
            let on_line =
                changed.iter().filter(|&&id| self.outline.conditions[id].lines.contains(&line) && is_due(id));
            goals.extend(on_line.flat_map(|&id| [true, false].map(|outcome| Goal::Outcome(id, outcome))));
            demands.push(Demand { file, line, is_place: change.places.contains(&line), goals });
        }
        let is_binding = self.purpose == Purpose::Gate
            && self.scope.switch_of_file(&self.outline.files[file].path).is_none();
        self.goals.extend(demands.iter().flat_map(|demand| &demand.goals).map(|&goal| (goal, is_binding)));
        changed.into_iter().for_each(|id| self.wish_for(id));

        let statements: BTreeSet<_> = (demands.iter().flat_map(|demand| &demand.goals))
            .filter_map(|goal| if let Goal::Statement(id) = goal { Some(*id) } else { None })
            .filter(|&id| self.outline.statements[id].role != Role::Report)
            .collect();
        self.demands.extend(demands);
        if self.purpose == Purpose::Gate {
            // A changed constant changes the conditions that use it.
            let users = statements.iter().flat_map(|&id| self.users(id));
            let conditions: Vec<_> =
                users.flat_map(|user| self.outline.statements[user].conditions.clone()).collect();
            conditions.into_iter().for_each(|id| self.wish_for(id));
            self.add_constants(&statements, before, &change);
        }
    }

    fn wish_for(&mut self, condition: Id) {
        let leaves = self.outline.conditions[condition].root.leaves();
        let compared = leaves.into_iter().filter(|leaf| matches!(leaf.shape, Shape::Comparison(_)));
        let edges =
            compared.flat_map(|leaf| [true, false].map(|outcome| Goal::Edge(condition, leaf.probe, outcome)));
        for goal in [true, false].map(|outcome| Goal::Outcome(condition, outcome)).into_iter().chain(edges) {
            self.goals.entry(goal).or_default();
        }
    }

    fn add_constants(&mut self, statements: &BTreeSet<Id>, before: &Outline, change: &Change) {
        let is_removed = |lines: &BTreeSet<u32>| !lines.is_disjoint(&change.removed);
        let removed =
            before.statements.iter().filter(|old| old.role != Role::Report && is_removed(&old.lines));
        let old: Vec<f64> = removed.flat_map(|old| old.constants.iter().copied()).collect();
        let new: Vec<_> = (statements.iter())
            .flat_map(|&id| self.outline.statements[id].constants.iter().map(move |&value| (value, id)))
            .collect();
        let gone = old.iter().filter(|&&value| new.iter().all(|(kept, _)| *kept != value));
        let gone = gone.filter_map(|&value| Some((value, *statements.first()?)));
        for (value, id) in new.iter().copied().filter(|(value, _)| !old.contains(value)).chain(gone) {
            if self.constants.iter().all(|(known, _)| *known != value) {
                self.constants.push((value, id));
            }
        }
    }

    /// The statements that a line belongs to. `else` and `#pragma` belong to the next, and a brace to what it closes.
    fn owners(&self, file: Id, line: u32) -> Vec<Id> {
        let (file, statements) = (&self.outline.files[file], &self.outline.statements);
        let around = || file.statements.clone().filter(|&id| statements[id].extent.contains(&line));
        let own: Vec<_> = around().filter(|&id| statements[id].lines.contains(&line)).collect();
        let Some(outer) = around().rfind(|&id| statements[id].role != Role::Inert).filter(|_| own.is_empty())
        else {
            return own;
        };
        let leads = words(&file.code[line as usize - 1]).next().is_some_and(|word| word != "endif");
        let is_next = |&id: &Id| {
            *statements[id].extent.start() > line
                && statements[outer].extent.contains(statements[id].extent.start())
        };
        vec![file.statements.clone().find(is_next).filter(|_| leads).unwrap_or(outer)]
    }

    /// The statements that mention `name`, those in `file` first.
    fn mentions_of(&self, name: &str, file: Id, counts: impl Fn(Id) -> bool) -> Vec<Id> {
        let (statements, files) = (&self.outline.statements, &self.outline.files);
        let is_alike = |id: Id| files[statements[id].file].language == files[file].language;
        let mut found: Vec<_> = self
            .mentions
            .get(name)
            .into_iter()
            .flatten()
            .copied()
            .filter(|&id| is_alike(id) && counts(id))
            .collect();
        found.sort_by_key(|&id| {
            (statements[id].file != file, !self.scope.is_sampling_code(&files[statements[id].file].path))
        });
        found.truncate(MOST_MENTIONS);
        found
    }

    /// The statements that name a function.
    pub fn callers(&self, function: Id) -> Vec<Id> {
        let (called, statements) = (&self.outline.functions[function], &self.outline.statements);
        self.mentions_of(called.called_as(), statements[called.header].file, |id| {
            statements[id].function != Some(function)
        })
    }

    /// The statements that refer to a declaration or to a global variable.
    pub fn users(&self, statement: Id) -> Vec<Id> {
        let declaration = &self.outline.statements[statement];
        let names = declaration
            .defines
            .iter()
            .filter(|_| declaration.function.is_none() || declaration.role == Role::Declaration);
        names.flat_map(|name| self.mentions_of(name, declaration.file, |id| id != statement)).collect()
    }

    /// The statements that a term's value depends on: assignments to its names, and the bodies of the
    /// functions that it calls.
    pub fn sources(&self, condition: Id, term: &Term) -> Vec<Id> {
        let (statements, own) = (&self.outline.statements, self.outline.conditions[condition].statement);
        let is_visible = |&id: &Id| {
            let (definition, user) = (&statements[id], &statements[own]);
            id != own
                && definition.file == user.file
                && (definition.function.is_none() || definition.function == user.function)
        };
        let mut found = Vec::new();
        for word in words(&term.text) {
            found.extend(self.definitions.get(word).into_iter().flatten().copied().filter(is_visible));
            let file = self.outline.files[statements[own].file].statements.clone();
            let is_called = |id: &Id| {
                statements[*id].function.is_some_and(|one| self.outline.functions[one].name == word)
            };
            found.extend(file.filter(is_called).take(MOST_MENTIONS));
        }
        found
    }

    /// The conditions that an opaque term may be made of.
    pub fn hints(&self, condition: Id, term: &Term) -> Vec<Id> {
        let Shape::Opaque(inside) = &term.shape else { return Vec::new() };
        let sources = self.sources(condition, term).into_iter();
        inside
            .iter()
            .copied()
            .chain(sources.flat_map(|id| self.outline.statements[id].conditions.clone()))
            .collect()
    }

    /// Reduces C++ instrumentation to the probes least likely to break the build: conditions, their terms,
    /// and function entries. A statement then counts as run if its guards held. Returns whether anything
    /// changed.
    pub fn coarsen(&mut self) -> bool {
        let Outline { files, statements, conditions, .. } = &mut self.outline;
        let mut has_changed = false;
        for file in files.iter().filter(|file| file.language == Language::Cpp) {
            has_changed |= self.probed_statements.range(file.statements.clone()).next().is_some();
            for statement in
                statements[file.statements.clone()].iter_mut().filter(|one| one.role != Role::Inert)
            {
                statement.probe.take_if(|_| statement.marker.take().is_some());
            }
            for condition in &mut conditions[file.conditions.clone()] {
                condition.edits.retain(|edit| !edit.before.contains("::left<"));
            }
        }
        has_changed
    }

    pub fn statement_of(&self, goal: Goal) -> Id {
        match goal {
            Goal::Statement(id) => id,
            Goal::Outcome(id, _) | Goal::Edge(id, ..) => self.outline.conditions[id].statement,
        }
    }

    /// `depths` records how far each statement's callers have been followed already.
    fn probe_statement(&mut self, id: Id, depth: usize, depths: &mut HashMap<Id, usize>) {
        if depths.get(&id).is_some_and(|&done| done >= depth) {
            return;
        }
        depths.insert(id, depth);
        self.probed_statements.insert(id);
        let statement = &self.outline.statements[id];
        let mut guards = statement.guards.clone();
        guards.extend(if let Role::Header(function) = statement.role {
            Some(Guard::Entered(function))
        } else {
            None
        });
        let shared = statement
            .conditions
            .iter()
            .filter(|&&one| Some(self.outline.conditions[one].root.probe) == statement.probe);
        self.probed_conditions.extend(shared);
        self.probe_guards(&guards, depth, depths);
        if depth > 0 {
            self.users(id).into_iter().for_each(|user| self.probe_statement(user, depth - 1, depths));
        }
    }

    fn probe_guards(&mut self, guards: &[Guard], depth: usize, depths: &mut HashMap<Id, usize>) {
        for guard in guards {
            match *guard {
                Guard::Outcome(condition, _) => self.probe_condition(condition, depth, depths),
                Guard::Entered(function) => {
                    let entry = self.outline.functions[function].entry;
                    entry.into_iter().for_each(|entry| self.probe_statement(entry, depth, depths));
                    let callers = if depth > 0 { self.callers(function) } else { Vec::new() };
                    callers.into_iter().for_each(|caller| self.probe_statement(caller, depth - 1, depths));
                }
                Guard::Compiled(_) | Guard::Clause(_) => {}
            }
        }
    }

    fn probe_condition(&mut self, id: Id, depth: usize, depths: &mut HashMap<Id, usize>) {
        let condition = &self.outline.conditions[id];
        let hints: Vec<_> =
            condition.root.leaves().into_iter().flat_map(|leaf| self.hints(id, leaf)).collect();
        let (statement, guards) = (condition.statement, condition.guards.clone());
        self.probed_conditions.extend(hints.into_iter().chain([id]));
        self.probe_statement(statement, depth, depths);
        self.probe_guards(&guards, depth, depths);
    }
}
