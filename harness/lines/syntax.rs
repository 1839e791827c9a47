//! Walks a file's syntax tree to build its outline. This is the part that Python and C++ share.

use std::collections::BTreeSet;
use std::ops::{Range, RangeInclusive};

use tree_sitter::{Node, Parser, Tree};

use super::cpp;
use super::outline::{Edit, File, Function, Guard, Id, Kind, Language, Outline, Role, Statement};
use crate::digest::Hasher;

/// A file's probe ids start at a multiple of this, chosen by a hash of its path. So its instrumented text,
/// and with it the compile cache, does not depend on which other files are in the outline.
const PROBES_OF_FILE: u32 = 1 << 18;
const MOST_FILES: u32 = 1 << 13;
/// Syntax that is nested deeper is not followed, and counts as unparsed.
const DEEPEST: usize = 200;

pub struct Walker<'w> {
    pub outline: &'w mut Outline,
    pub language: Language,
    pub text: &'w str,
    pub guards: Vec<Guard>,
    pub function: Option<Id>,
    pub class: Option<String>,
    /// In a Triton kernel, which Python's tracing does not see.
    pub is_compiled: bool,
    /// In a constant expression or an unevaluated one, which gets no probes.
    pub is_frozen: bool,
    /// In a macro's body, which is one declaration.
    pub is_in_macro: bool,
    /// In an operand of a condition.
    pub is_in_condition: bool,
    pub next_probe: u32,
    /// Comments and docstrings.
    pub prose: Vec<Range<usize>>,
    depth: usize,
}

impl Outline {
    /// None for a file in another language, and when the outline is full.
    pub fn add(&mut self, path: &str, bytes: &[u8]) -> Option<Id> {
        let (language, text) = (Language::of(path)?, text_of(bytes));
        let start = u32::from_le_bytes(*Hasher::default().update(path).bytes().first_chunk()?) % MOST_FILES;
        let first_probe = (start..start + MOST_FILES)
            .map(|slot| slot % MOST_FILES * PROBES_OF_FILE)
            .find(|&first| self.files.iter().all(|file| file.first_probe != first))?;
        let (statements, conditions) = (self.statements.len(), self.conditions.len());
        let mut walker = Walker {
            outline: self,
            language,
            text: &text,
            guards: Vec::new(),
            function: None,
            class: None,
            is_compiled: false,
            is_frozen: false,
            is_in_macro: false,
            is_in_condition: false,
            next_probe: first_probe,
            prose: Vec::new(),
            depth: 0,
        };
        let tree = walker.parse(None)?;
        walker.note_comments(tree.root_node());
        walker.block(tree.root_node());
        let mut code = text.clone().into_bytes();
        walker.prose.iter().for_each(|range| blank(&mut code[range.clone()]));
        self.files.push(File {
            path: path.into(),
            language,
            code: String::from_utf8_lossy(&code).lines().map(|line| line.trim_end().into()).collect(),
            text,
            statements: statements..self.statements.len(),
            conditions: conditions..self.conditions.len(),
            first_probe,
        });
        Some(self.files.len() - 1)
    }
}

pub fn text_of(bytes: &[u8]) -> String {
    crate::text::decode(bytes).replace("\r\n", "\n")
}

pub fn blank(bytes: &mut [u8]) {
    bytes.iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
}

pub fn lines_of(node: Node) -> RangeInclusive<u32> {
    let (start, end) = (node.start_position(), node.end_position());
    // A preprocessor line ends after its line break.
    let last = if end.column == 0 && end.row > start.row { end.row - 1 } else { end.row };
    start.row as u32 + 1..=last as u32 + 1
}

/// The named children, without comments.
pub fn children(node: Node) -> Vec<Node> {
    node.named_children(&mut node.walk()).filter(|child| !child.is_extra() || child.is_error()).collect()
}

fn parse(language: Language, text: &str, only: Option<tree_sitter::Range>) -> Option<Tree> {
    let (mut parser, mut text) = (Parser::new(), text.as_bytes().to_vec());
    let grammar = match language {
        Language::Python => tree_sitter_python::LANGUAGE,
        Language::Cpp => {
            cpp::hide_from_grammar(&mut text);
            tree_sitter_cuda::LANGUAGE
        }
    };
    parser.set_language(&grammar.into()).ok()?;
    parser.set_included_ranges(only.as_slice()).ok()?;
    parser.parse(&text, None)
}

pub fn parse_cpp(text: &str) -> Tree {
    parse(Language::Cpp, text, None).expect("a parser with a grammar and no time limit gives a tree")
}

impl<'w> Walker<'w> {
    /// The whole file, or one range of it.
    pub fn parse(&self, only: Option<tree_sitter::Range>) -> Option<Tree> {
        parse(self.language, self.text, only)
    }

    fn note_comments(&mut self, root: Node) {
        let mut due = vec![root];
        while let Some(node) = due.pop() {
            self.prose.extend((node.kind() == "comment").then(|| node.byte_range()));
            due.extend(node.named_children(&mut node.walk()));
        }
    }

    pub fn source(&self, node: Node) -> &'w str {
        self.text.get(node.byte_range()).unwrap_or_default()
    }

    /// The node's text, with its whitespace collapsed.
    pub fn phrase(&self, node: Node) -> String {
        self.source(node).split_whitespace().collect::<Vec<_>>().join(" ")
    }

    pub fn probe(&mut self) -> u32 {
        self.next_probe += 1;
        self.next_probe - 1
    }

    pub fn add_statement(&mut self, node: Node, role: Role) -> Id {
        self.outline.statements.push(Statement {
            file: self.outline.files.len(),
            function: self.function,
            role,
            extent: lines_of(node),
            lines: if role == Role::Unparsed { lines_of(node).collect() } else { BTreeSet::new() },
            guards: self.guards.clone(),
            probe: None,
            marker: None,
            conditions: Vec::new(),
            names: BTreeSet::new(),
            defines: Vec::new(),
            constants: Vec::new(),
        });
        self.outline.statements.len() - 1
    }

    pub fn unparsed(&mut self, node: Node) {
        self.add_statement(node, Role::Unparsed);
    }

    /// Gives a statement a probe, whose text goes around `range`.
    pub fn mark(&mut self, statement: Id, range: Range<usize>, text: impl Fn(u32) -> (String, &'static str)) {
        let probe = self.probe();
        let (before, after) = text(probe);
        let statement = &mut self.outline.statements[statement];
        (statement.probe, statement.marker) =
            (Some(probe), Some(Edit { range, before, after: after.into() }));
    }

    /// Adds the function whose signature is `header`, and has `body` walk its statements.
    pub fn add_function(
        &mut self,
        header: Id,
        name: String,
        is_constexpr: bool,
        body: impl FnOnce(&mut Self),
    ) {
        let id = self.outline.functions.len();
        let class = self.class.take();
        self.outline.functions.push(Function {
            name,
            class: class.clone(),
            header,
            entry: None,
            is_constexpr,
        });
        self.outline.statements[header].role = Role::Header(id);
        let (outer, first) = (self.function.replace(id), self.outline.statements.len());
        self.under(Some(Guard::Entered(id)), body);
        (self.function, self.class) = (outer, class);
        let own = &self.outline.statements[first..];
        self.outline.functions[id].entry =
            own.iter().position(|one| one.probe.is_some()).map(|at| first + at);
        if own.iter().all(|one| matches!(one.role, Role::Report | Role::Inert)) {
            self.outline.statements[header].role = Role::Inert;
        }
    }

    pub fn under<T>(
        &mut self,
        guards: impl IntoIterator<Item = Guard>,
        walk: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let outer = self.guards.len();
        self.guards.extend(guards);
        let result = walk(self);
        self.guards.truncate(outer);
        result
    }

    /// The statements of a block, or the one statement that stands for a block.
    pub fn block(&mut self, node: Node) {
        let is_list = matches!(node.kind(), "module" | "block" | "translation_unit" | "compound_statement");
        let statements = if is_list || node.parent().is_none() { children(node) } else { vec![node] };
        // An `if` that exits early adds a guard to the rest of the block.
        self.under(None, |walker| statements.into_iter().for_each(|one| walker.statement(one)));
    }

    pub fn statement(&mut self, node: Node) {
        self.depth += 1;
        match self.language {
            _ if self.depth > DEEPEST => self.unparsed(node),
            Language::Python => self.python_statement(node),
            Language::Cpp => self.cpp_statement(node),
        }
        self.depth -= 1;
    }

    /// Walks one branch of an `if`. Returns whether it only raises or logs, and whether it exits the block.
    fn branch(&mut self, body: Node, guard: Option<Guard>) -> (bool, bool) {
        let first = self.outline.statements.len();
        self.under(guard, |walker| walker.block(body));
        let is_list = matches!(body.kind(), "block" | "compound_statement");
        let last = if is_list { children(body).pop() } else { Some(body) }.map_or("", |last| last.kind());
        let inside = &mut self.outline.statements[first..];
        // Straight-line code before a `raise` only builds its message.
        if matches!(last, "raise_statement" | "throw_statement")
            && inside.iter().all(|one| one.conditions.is_empty())
        {
            inside.iter_mut().for_each(|one| one.role = Role::Report);
        }
        let only_reports = !inside.is_empty() && inside.iter().all(|one| one.role == Role::Report);
        (only_reports, matches!(last, "return_statement" | "continue_statement" | "break_statement"))
    }

    /// Walks the branch that an `if` takes when `test` is true. `condition` is None if the test is a literal.
    /// Returns the guard of the `else`, and whether that also guards what follows the `if`.
    pub fn consequence(
        &mut self,
        statement: Id,
        test: Node,
        condition: Option<Id>,
        body: Node,
    ) -> (Guard, bool) {
        let clause = format!("if {}", self.phrase(test));
        let guard =
            |outcome| condition.map_or(Guard::Clause(clause.clone()), |id| Guard::Outcome(id, outcome));
        let (only_reports, leaves) = self.branch(body, Some(guard(true)));
        if only_reports {
            self.outline.statements[statement].role = Role::Report;
            condition.into_iter().for_each(|id| self.outline.conditions[id].kind = Kind::Incidental);
        }
        (guard(false), leaves && !only_reports)
    }

    pub fn alternative(&mut self, body: Node, guard: Option<Guard>, condition: Option<Id>) {
        if self.branch(body, guard).0 {
            condition.into_iter().for_each(|id| self.outline.conditions[id].kind = Kind::Incidental);
        }
    }

    /// Notes the tokens of part of a statement, and the conditions among them.
    pub fn scan(&mut self, node: Node, statement: Id) {
        if node.is_extra() && !node.is_error() {
            return;
        }
        self.depth += 1;
        let is_taken = match self.language {
            _ if self.depth > DEEPEST => {
                self.outline.statements[statement].lines.extend(lines_of(node));
                true
            }
            Language::Python => self.python_expression(node, statement),
            Language::Cpp => self.cpp_expression(node, statement),
        };
        if !is_taken && !self.is_frozen && self.is_boolean(node) {
            self.condition(node, statement, Kind::Value);
        } else if !is_taken {
            self.scan_inside(node, statement);
        }
        self.depth -= 1;
    }

    pub fn scan_inside(&mut self, node: Node, statement: Id) {
        let value = self.constant(node);
        let (text, owner) = (self.source(node), &mut self.outline.statements[statement]);
        owner.constants.extend(value);
        if node.child_count() == 0 && !node.is_missing() || value.is_some() || node.kind() == "string_content"
        {
            owner.lines.extend(lines_of(node));
            owner.names.extend(node.kind().ends_with("identifier").then(|| text.to_owned()));
        } else {
            let all: Vec<_> = node.children(&mut node.walk()).collect();
            all.into_iter().for_each(|child| self.scan(child, statement));
        }
    }

    /// Scans every child except those in these fields.
    pub fn scan_without(&mut self, node: Node, fields: &[&str], statement: Id) {
        let all: Vec<_> = node.children(&mut node.walk()).collect();
        for (index, child) in all.into_iter().enumerate() {
            if node.field_name_for_child(index as u32).is_none_or(|field| !fields.contains(&field)) {
                self.scan(child, statement);
            }
        }
    }

    pub fn frozen(&mut self, walk: impl FnOnce(&mut Self)) {
        let outer = std::mem::replace(&mut self.is_frozen, true);
        walk(self);
        self.is_frozen = outer;
    }

    /// The value of a numeric literal, or of a product, power or shift of two literals.
    fn constant(&self, node: Node) -> Option<f64> {
        if let ("binary_expression" | "binary_operator", &[left, right]) = (node.kind(), &children(node)[..])
        {
            let literal = |side: Node| self.constant(Some(side).filter(|side| side.child_count() == 0)?);
            let (left, right) = (literal(left)?, literal(right)?);
            return match self.source(node.child_by_field_name("operator")?) {
                "<<" => Some(left * libm::exp2(right)),
                "**" => Some(libm::pow(left, right)),
                "*" => Some(left * right),
                _ => None,
            };
        }
        let is_number = matches!(node.kind(), "number_literal" | "integer" | "float");
        let digits = is_number.then(|| self.source(node).to_lowercase().replace(['_', '\''], ""))?;
        match digits.strip_prefix("0x") {
            Some(hex) => {
                u64::from_str_radix(hex.trim_end_matches(['u', 'l']), 16).ok().map(|value| value as f64)
            }
            None => digits.trim_end_matches(['u', 'l', 'f']).parse().ok(),
        }
    }
}
