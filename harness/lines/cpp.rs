//! The statements of C++ and CUDA.

use tree_sitter::Node;

use super::outline::{Directive, Edit, Guard, Id, Kind, Role, Shape, Term, words};
use super::syntax::{Walker, blank, children, lines_of};

/// A macro with one of these in its name only checks or logs, unless it wraps a call of CUDA.
const REPORTING_MACROS: [&str; 8] = ["CHECK", "ICHECK", "DCHECK", "ASSERT", "ERROR", "THROW", "LOG", "WARN"];
const REPORTING_CALLS: [&str; 7] =
    ["assert", "static_assert", "throw", "printf", "fprintf", "abort", "__trap"];

/// Blanks what tree-sitter misparses and what generates no code: a `#pragma` between an `if` and its loop,
/// and attributes with arguments, which are often macros.
pub fn hide_from_grammar(text: &mut [u8]) {
    let is_pragma = |line: &[u8]| line.trim_ascii().starts_with(b"#pragma") && !line.ends_with(b"\\");
    text.split_mut(|&byte| byte == b'\n').filter(|line| is_pragma(line)).for_each(blank);
    for open in 0..text.len() {
        if text[open] != b'(' {
            continue;
        }
        let start = text[..open]
            .iter()
            .rposition(|&byte| !byte.is_ascii_alphanumeric() && byte != b'_')
            .map_or(0, |at| at + 1);
        let name = &text[start..open];
        let is_attribute = [&b"__align__"[..], b"__cluster_dims__", b"__maxnreg__"].contains(&name)
            || name.ends_with(b"LAUNCH_BOUNDS");
        let mut depth = 0;
        let mut closes = |&byte: &u8| {
            depth += i32::from(byte == b'(') - i32::from(byte == b')');
            depth == 0
        };
        if is_attribute
            && !text[..start].trim_ascii_end().ends_with(b"define")
            && let Some(length) = text[open..].iter().position(&mut closes)
        {
            blank(&mut text[start..=open + length]);
        }
    }
}

impl Walker<'_> {
    pub(super) fn cpp_statement(&mut self, node: Node) {
        let field = |name| node.child_by_field_name(name);
        let inside = |walker: &mut Self, skipped: Option<Node>| {
            children(node)
                .into_iter()
                .filter(|&one| Some(one) != skipped)
                .for_each(|one| walker.statement(one))
        };
        match node.kind() {
            "preproc_if" | "preproc_ifdef" | "preproc_elif" | "preproc_elifdef" | "preproc_else" => {
                self.directive(node, "")
            }
            "preproc_def" | "preproc_function_def" => self.define(node),
            "preproc_include" | "preproc_call" | "access_specifier" => self.declaration(node),
            "function_definition"
                if field("body").is_some_and(|body| body.kind() == "compound_statement") =>
            {
                self.cpp_function(node)
            }
            "template_declaration" => inside(self, field("parameters")),
            "declaration_list" | "field_declaration_list" => inside(self, None),
            "namespace_definition" | "linkage_specification" => {
                field("body").into_iter().for_each(|body| self.statement(body))
            }
            "ERROR" if self.function.is_none() => self.unparsed(node),
            _ if self.function.is_none()
                || node.parent().is_some_and(|up| up.kind() == "field_declaration_list") =>
            {
                self.declaration(node)
            }
            "compound_statement" => self.block(node),
            "labeled_statement" => inside(self, field("label")),
            "case_statement" => {
                let label =
                    field("value").map_or("default:".into(), |value| format!("case {}:", self.phrase(value)));
                let first = self.outline.statements.len();
                self.under(Some(Guard::Clause(label)), |walker| inside(walker, field("value")));
                // Record the label as a constant, so that the search tries it.
                if let Some(value) = field("value").filter(|_| first < self.outline.statements.len()) {
                    self.frozen(|walker| walker.scan(value, first));
                }
            }
            "if_statement" => self.cpp_if(node),
            "for_statement" | "while_statement" | "do_statement" | "for_range_loop" | "switch_statement" => {
                self.cpp_loop(node)
            }
            _ => {
                let id = self
                    .add_statement(node, if self.only_reports(node) { Role::Report } else { Role::Action });
                if !node.is_error() {
                    self.mark_in_cpp(node, id);
                }
                self.outline.statements[id].defines = self.declared(node);
                match self.is_constexpr(node) || node.is_error() {
                    true => self.frozen(|walker| walker.scan_inside(node, id)),
                    false => self.scan_inside(node, id),
                }
            }
        }
    }

    fn only_reports(&self, node: Node) -> bool {
        let mut names = words(self.source(node));
        let first = names.next().unwrap_or_default();
        let is_macro =
            first.split('_').any(|part| REPORTING_MACROS.contains(&part)) && !first.contains("CUDA");
        is_macro && node.kind() == "expression_statement"
            || REPORTING_CALLS.contains(&first)
            || first == "return" && names.next().is_some_and(|status| status.starts_with("cudaError"))
    }

    fn is_constexpr(&self, node: Node) -> bool {
        node.children(&mut node.walk()).any(|child| matches!(self.source(child), "constexpr" | "consteval"))
    }

    fn mark_in_cpp(&mut self, node: Node, statement: Id) {
        // If tree-sitter inserted a missing `;`, this may be the rest of a statement that a macro began.
        let mut before = node.prev_sibling().filter(|before| before.has_error());
        while let Some(last) =
            before.and_then(|before| before.child(before.child_count().checked_sub(1)? as _))
        {
            before = Some(last);
        }
        if before
            .is_some_and(|last| last.is_missing() && last.end_position().row == node.start_position().row)
        {
            return;
        }
        let is_listed = node.parent().is_some_and(|parent| {
            matches!(parent.kind(), "compound_statement" | "case_statement")
                || parent.kind().starts_with("preproc")
        });
        let (open, close) = if is_listed || node.kind() == "declaration" { ("", "") } else { ("{", "}") };
        self.mark(statement, node.byte_range(), |probe| {
            (format!("{open}samplegate_probes::at<{probe}>(); "), close)
        });
    }

    /// The identifier that a declarator declares.
    fn name_in(&self, mut node: Node) -> String {
        while let Some(inner) =
            node.child_by_field_name("declarator").or(node.child_by_field_name("name")).or(children(node)
                .pop()
                .filter(|_| matches!(node.kind(), "reference_declarator" | "parenthesized_declarator")))
        {
            node = inner;
        }
        self.source(node).into()
    }

    fn declared(&self, node: Node) -> Vec<String> {
        let assigned = children(node).into_iter().filter_map(|one| one.child_by_field_name("left"));
        let declarators: Vec<_> = node.children_by_field_name("declarator", &mut node.walk()).collect();
        let named = declarators.into_iter().chain(node.child_by_field_name("name"));
        named
            .chain(assigned.filter(|left| left.kind() == "identifier"))
            .map(|one| self.name_in(one))
            .collect()
    }

    fn declaration(&mut self, node: Node) {
        let id =
            self.add_statement(node, if self.only_reports(node) { Role::Report } else { Role::Declaration });
        self.outline.statements[id].defines = self.declared(node);
        self.frozen(|walker| walker.scan_inside(node, id));
    }

    /// A macro is one declaration, whose conditions get probes if its body parses.
    fn define(&mut self, node: Node) {
        let id = self.add_statement(node, Role::Declaration);
        let defines = self.declared(node);
        let is_for_preprocessor = self.text.lines().map(str::trim_start).any(|line| {
            (line.starts_with("#if") || line.starts_with("#elif"))
                && words(line).any(|word| defines == [word])
        });
        let body = node.child_by_field_name("value");
        let names = body.into_iter().flat_map(|body| words(self.source(body))).map(String::from).collect();
        let statement = &mut self.outline.statements[id];
        (statement.defines, statement.names, statement.lines) = (defines, names, lines_of(node).collect());
        let body = body.filter(|&body| !self.source(body).contains('#'));
        if let Some(tree) = body.and_then(|body| self.parse(Some(body.range()))) {
            let outer = (self.is_in_macro, self.is_frozen);
            (self.is_in_macro, self.is_frozen) = (true, is_for_preprocessor);
            self.scan_inside(tree.root_node(), id);
            (self.is_in_macro, self.is_frozen) = outer;
        }
    }

    /// `earlier` has the directives of the preceding branches.
    fn directive(&mut self, node: Node, earlier: &str) {
        let line = self.source(node).lines().next().unwrap_or_default().trim();
        let skipped = ["condition", "name", "alternative"].map(|name| node.child_by_field_name(name));
        let parts: Vec<_> =
            children(node).into_iter().filter(|&part| !skipped.contains(&Some(part))).collect();
        let is_include_guard = line.starts_with("#ifndef")
            && node.parent().is_some_and(|parent| parent.parent().is_none())
            && parts.first().is_some_and(|&first| self.declared(first) == self.declared(node));
        let (id, text) = (self.outline.directives.len(), format!("{earlier}{line}"));
        self.outline
            .directives
            .push(Directive { text: text.clone(), probes: self.next_probe..self.next_probe });
        let guard = (!is_include_guard).then_some(Guard::Compiled(id));
        self.under(guard, |walker| parts.into_iter().for_each(|part| walker.statement(part)));
        self.outline.directives[id].probes.end = self.next_probe;
        skipped[2].into_iter().for_each(|next| self.directive(next, &format!("{text} ")));
    }

    fn cpp_function(&mut self, node: Node) {
        let Some((declarator, body)) =
            node.child_by_field_name("declarator").zip(node.child_by_field_name("body"))
        else {
            return self.unparsed(node);
        };
        let template = node.parent().filter(|parent| parent.kind() == "template_declaration");
        let header = self.add_statement(template.unwrap_or(node), Role::Action);
        self.frozen(|walker| {
            let parameters = template.and_then(|template| template.child_by_field_name("parameters"));
            parameters.into_iter().for_each(|parameters| walker.scan(parameters, header));
            walker.scan_without(node, &["body"], header);
        });
        let name = self.name_in(declarator);
        self.outline.statements[header].names.remove(&name);
        let outer = std::mem::take(&mut self.is_frozen);
        self.add_function(header, name, self.is_constexpr(node), |walker| {
            let (entry, start) = (walker.add_statement(body, Role::Inert), body.start_byte() + 1);
            walker.mark(entry, start..body.end_byte() - 1, |probe| {
                (format!("samplegate_probes::at<{probe}>(); "), "")
            });
            walker.block(body);
        });
        self.is_frozen = outer;
    }

    /// The test of an `if (init; test)`, and its condition.
    fn tested<'t>(&mut self, clause: Node<'t>, statement: Id) -> (Node<'t>, Option<Id>) {
        let test = match clause.kind() {
            "condition_clause" => clause.child_by_field_name("value"),
            "parenthesized_expression" => children(clause).pop(),
            _ => None,
        };
        clause.child_by_field_name("initializer").into_iter().for_each(|init| self.scan(init, statement));
        let test = test.unwrap_or(clause);
        (test, self.condition(test, statement, Kind::Decision))
    }

    fn cpp_if(&mut self, node: Node) {
        let field = |name| node.child_by_field_name(name);
        let Some((clause, body)) = field("condition").zip(field("consequence")) else {
            return self.unparsed(node);
        };
        let id = self.add_statement(node, Role::Action);
        self.scan_without(node, &["condition", "consequence", "alternative"], id);
        let (test, condition) = match self.is_constexpr(node) {
            true => self.constexpr_condition(node, clause, id),
            false => self.tested(clause, id),
        };
        self.take_probe(node, id, condition);
        let (otherwise, leaves) = self.consequence(id, test, condition, body);
        if let Some(other) = field("alternative").and_then(|clause| children(clause).pop()) {
            self.alternative(other, Some(otherwise.clone()), condition);
        }
        self.guards.extend(leaves.then_some(otherwise));
    }

    /// The test of an `if constexpr` must stay a constant expression, so a copy is probed before the
    /// statement.
    fn constexpr_condition<'t>(
        &mut self,
        node: Node,
        clause: Node<'t>,
        statement: Id,
    ) -> (Node<'t>, Option<Id>) {
        self.frozen(|walker| walker.scan(clause, statement));
        if clause.child_by_field_name("initializer").is_some() || self.source(clause).contains("//") {
            return (clause, None);
        }
        let (probe, text) =
            (self.probe(), self.phrase(clause.child_by_field_name("value").unwrap_or(clause)));
        let before = format!("{{samplegate_probes::test<{probe}>(bool(({text}))); ");
        let edit = Edit { range: node.byte_range(), before, after: "}".into() };
        let root = Term { probe, text, shape: Shape::Opaque(Vec::new()) };
        (clause, Some(self.add_condition(clause, statement, Kind::Incidental, root, vec![edit])))
    }

    /// A statement with a condition reuses that probe. This also avoids inserting code between a `#pragma`
    /// and its loop.
    fn take_probe(&mut self, node: Node, statement: Id, condition: Option<Id>) {
        match condition {
            Some(id) => {
                self.outline.statements[statement].probe = Some(self.outline.conditions[id].root.probe)
            }
            None => self.mark_in_cpp(node, statement),
        }
    }

    fn cpp_loop(&mut self, node: Node) {
        let (id, clause) = (self.add_statement(node, Role::Action), node.child_by_field_name("condition"));
        self.scan_without(node, &["condition", "body"], id);
        let condition = match clause {
            Some(clause) if node.kind() == "switch_statement" => {
                self.scan_inside(clause, id);
                None
            }
            clause => clause.and_then(|clause| self.tested(clause, id).1),
        };
        let at_head = condition.filter(|_| node.kind() != "do_statement");
        self.take_probe(node, id, at_head);
        let body = node.child_by_field_name("body");
        self.under(at_head.map(|id| Guard::Outcome(id, true)), |walker| {
            body.into_iter().for_each(|body| walker.block(body))
        });
    }

    /// Returns whether it has scanned the node.
    pub(super) fn cpp_expression(&mut self, node: Node, statement: Id) -> bool {
        let field = |name| node.child_by_field_name(name);
        match node.kind() {
            "if_statement" if self.is_in_macro && self.is_constexpr(node) => {
                self.scan_without(node, &["condition"], statement)
            }
            "if_statement" | "while_statement" if self.is_in_macro => {
                field("condition").into_iter().for_each(|clause| _ = self.tested(clause, statement));
                self.scan_without(node, &["condition"], statement);
            }
            "declaration" if self.is_constexpr(node) => {
                self.frozen(|walker| walker.scan_inside(node, statement))
            }
            // A lambda's body, or a block that is a macro's argument.
            "compound_statement" if self.function.is_some() && !self.is_frozen && !self.is_in_macro => {
                let outer = std::mem::take(&mut self.is_in_condition);
                self.block(node);
                self.is_in_condition = outer;
            }
            "field_declaration_list" if !self.is_in_macro => {
                let name = node.parent().and_then(|class| class.child_by_field_name("name"));
                let name = name.map(|name| self.name_in(name));
                let outer = std::mem::replace(&mut self.class, name);
                self.statement(node);
                self.class = outer;
            }
            "conditional_expression" if field("consequence").is_some() => {
                let arms = [field("consequence"), field("alternative")];
                field("condition").into_iter().for_each(|test| self.choice(test, arms, statement));
            }
            "template_argument_list"
            | "sizeof_expression"
            | "decltype"
            | "static_assert_declaration"
            | "array_declarator"
            | "gnu_asm_expression"
            | "alias_declaration"
            | "type_definition" => self.frozen(|walker| walker.scan_inside(node, statement)),
            "ERROR" if !self.is_in_macro => self.frozen(|walker| walker.scan_inside(node, statement)),
            _ => return false,
        }
        true
    }
}
