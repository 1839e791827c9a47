//! The statements of Python, including Triton kernels.

use tree_sitter::Node;

use super::outline::{Guard, Id, Kind, Role, words};
use super::syntax::{Walker, children, lines_of};

/// The first or last name of a call that only logs or asserts.
const LOGGERS: [&str; 6] = ["logger", "_logger", "log", "logging", "warnings", "print"];
const ASSERTIONS: [&str; 4] = ["device_assert", "static_assert", "device_print", "static_print"];

impl Walker<'_> {
    pub(super) fn python_statement(&mut self, node: Node) {
        let field = |name| node.child_by_field_name(name);
        match node.kind() {
            "decorated_definition" | "function_definition" | "class_definition" => self.definition(node),
            "if_statement" => self.python_if(node),
            "while_statement" | "for_statement" | "with_statement" | "match_statement" => {
                let id = self.traced(node);
                let test = field("condition").and_then(|test| self.condition(test, id, Kind::Decision));
                self.scan_without(node, &["condition", "body", "alternative"], id);
                self.take_probe_of(id, test);
                let guard = match node.kind() {
                    "for_statement" => Some(Guard::Clause(self.header_text(node))),
                    _ => test.map(|test| Guard::Outcome(test, true)),
                };
                self.under(guard, |walker| field("body").into_iter().for_each(|body| walker.block(body)));
                field("alternative").into_iter().for_each(|clause| self.statement(clause));
            }
            "try_statement" => children(node).into_iter().for_each(|part| self.block(part)),
            "except_clause" | "except_group_clause" | "case_clause" | "else_clause" | "finally_clause" => {
                let guard = Guard::Clause(self.header_text(node));
                self.under(Some(guard), |walker| {
                    children(node).pop().into_iter().for_each(|body| walker.block(body))
                });
            }
            "ERROR" => self.unparsed(node),
            _ => self.simple(node),
        }
    }

    /// The text of a compound statement up to its body.
    fn header_text(&self, node: Node) -> String {
        let body = children(node).into_iter().find(|child| child.kind() == "block");
        let text = &self.text[node.start_byte()..body.unwrap_or(node).start_byte()];
        text.split('#').next().unwrap_or(text).split_whitespace().collect::<Vec<_>>().join(" ")
    }

    /// Adds a statement whose probe the worker fires when `sys.settrace` reports one of its lines.
    fn traced(&mut self, node: Node) -> Id {
        let id = self.add_statement(node, Role::Action);
        self.outline.statements[id].probe = (!self.is_compiled).then(|| self.probe());
        id
    }

    fn take_probe_of(&mut self, statement: Id, condition: Option<Id>) {
        if let Some(condition) = condition.filter(|_| self.is_compiled) {
            self.outline.statements[statement].probe = Some(self.outline.conditions[condition].root.probe);
        }
    }

    fn definition(&mut self, whole: Node) {
        let node = whole.child_by_field_name("definition").unwrap_or(whole);
        let (Some(name), Some(body)) = (node.child_by_field_name("name"), node.child_by_field_name("body"))
        else {
            return self.unparsed(whole);
        };
        let (id, name) = (self.traced(whole), self.source(name).to_owned());
        self.frozen(|walker| {
            walker.scan_without(whole, &["definition", "body"], id);
            walker.scan_without(node, &["body"], id);
        });
        let names = &mut self.outline.statements[id].names;
        names.remove(&name);
        let (is_kernel, is_constexpr) = (names.contains("jit"), names.contains("constexpr_function"));
        if node.kind() == "class_definition" {
            let outer = self.class.replace(name);
            self.block(body);
            self.class = outer;
        } else {
            let outer = std::mem::replace(&mut self.is_compiled, is_kernel);
            self.add_function(id, name, is_constexpr, |walker| walker.block(body));
            self.is_compiled = outer;
        }
    }

    fn python_if(&mut self, node: Node) {
        let clauses: Vec<_> = node.children_by_field_name("alternative", &mut node.walk()).collect();
        let (outer, mut lasting, mut all_leave, mut last) = (self.guards.len(), 0, true, None);
        for clause in [node].into_iter().chain(clauses) {
            let field = |name| clause.child_by_field_name(name);
            if let (Some(test), Some(body)) = (field("condition"), field("consequence")) {
                let id = self.traced(clause);
                last = self.condition(test, id, Kind::Decision);
                self.scan_without(clause, &["condition", "consequence", "alternative"], id);
                self.take_probe_of(id, last);
                let (otherwise, leaves) = self.consequence(id, test, last, body);
                self.guards.push(otherwise);
                all_leave &= leaves;
                lasting += usize::from(all_leave);
            } else if let Some(body) = field("body") {
                self.alternative(body, None, last);
            }
        }
        self.guards.truncate(outer + lasting);
    }

    fn simple(&mut self, node: Node) {
        let inner = children(node).into_iter().next().filter(|_| node.kind() == "expression_statement");
        let field = |name| inner.and_then(|inner| inner.child_by_field_name(name));
        let callee: Vec<_> =
            field("function").map_or(Vec::new(), |function| words(self.source(function)).collect());
        let role = match (node.kind(), inner.map_or("", |inner| inner.kind())) {
            (_, "string" | "concatenated_string") => return self.prose.push(node.byte_range()),
            ("import_statement" | "import_from_statement", _) => Role::Import,
            ("raise_statement" | "assert_statement", _) => Role::Report,
            _ if callee.first().is_some_and(|word| LOGGERS.contains(word))
                || callee.last().is_some_and(|word| ASSERTIONS.contains(word)) =>
            {
                Role::Report
            }
            ("pass_statement" | "global_statement" | "nonlocal_statement" | "future_import_statement", _)
            | (_, "ellipsis") => Role::Inert,
            (_, "assignment") if field("right").is_none() && self.class.is_none() => Role::Inert,
            _ => Role::Action,
        };
        let id = self.add_statement(node, role);
        // Tracing cannot tell apart the statements of one line.
        let shares_line =
            !self.text[..node.start_byte()].rsplit('\n').next().unwrap_or_default().trim().is_empty();
        if role != Role::Inert && (self.is_compiled || shares_line) {
            let start = node.start_byte();
            self.mark(id, start..node.end_byte(), |probe| (format!("_probes.at({probe}); "), ""));
        } else if role != Role::Inert {
            self.outline.statements[id].probe = Some(self.probe());
        }
        self.scan_inside(node, id);
        let target = field("left").map(|left| left.child_by_field_name("attribute").unwrap_or(left));
        let name =
            target.filter(|target| target.kind() == "identifier").map(|target| self.source(target).into());
        let statement = &mut self.outline.statements[id];
        statement.defines.extend(name);
        statement.lines.extend(lines_of(node));
    }

    /// Returns whether it has scanned the node.
    pub(super) fn python_expression(&mut self, node: Node, statement: Id) -> bool {
        let is_where = || {
            let function = node.parent().and_then(|call| call.child_by_field_name("function"));
            function.is_some_and(|function| words(self.source(function)).last() == Some("where"))
        };
        match (node.kind(), &children(node)[..]) {
            ("conditional_expression", &[chosen, test, other]) => {
                self.choice(test, [Some(chosen), Some(other)], statement)
            }
            ("if_clause", &[test]) => _ = self.condition(test, statement, Kind::Decision),
            ("argument_list", &[test, chosen, other])
                if is_where() && !matches!(test.kind(), "keyword_argument" | "list_splat") =>
            {
                self.condition(test, statement, Kind::Decision);
                [chosen, other].into_iter().for_each(|arm| self.scan(arm, statement));
            }
            ("string" | "type", _) => self.frozen(|walker| walker.scan_inside(node, statement)),
            _ => return false,
        }
        true
    }
}
