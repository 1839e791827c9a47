//! Splits a condition into its terms, and gives each a probe.

use tree_sitter::Node;

use super::outline::{Condition, Edit, Guard, Id, Kind, Language, Operator, Shape, Term};
use super::syntax::{Walker, children, lines_of};

enum Parts<'t> {
    Parenthesised(Node<'t>),
    /// A conjunction (true) or a disjunction (false), and its two sides.
    Joined(bool, [Node<'t>; 2]),
    Not(Node<'t>),
    /// Python's may be a chain, with one more operand than operators.
    Comparison(Vec<Node<'t>>, Vec<Operator>),
    Opaque,
}

impl Walker<'_> {
    fn parts<'t>(&self, node: Node<'t>) -> Parts<'t> {
        let operator = node.child_by_field_name("operator").map_or("", |token| self.source(token));
        match (node.kind(), operator, &children(node)[..]) {
            _ if node.has_error() => Parts::Opaque,
            ("parenthesized_expression", _, &[inner]) => Parts::Parenthesised(inner),
            ("not_operator", _, &[inner]) | ("unary_expression", "!" | "not", &[inner]) => Parts::Not(inner),
            ("unary_operator", "~", &[inner]) if self.is_boolean(inner) => Parts::Not(inner),
            ("boolean_operator" | "binary_expression", "and" | "&&" | "or" | "||", &[left, right]) => {
                Parts::Joined(matches!(operator, "and" | "&&"), [left, right])
            }
            // A Python probe returns its argument unchanged, so it is enough that one side is a boolean mask.
            ("binary_operator", "&" | "|", &[left, right])
                if self.is_boolean(right) || self.is_boolean(left) =>
            {
                Parts::Joined(operator == "&", [left, right])
            }
            ("binary_expression", "&" | "|", &[left, right])
                if self.is_boolean(right) && self.is_boolean(left) =>
            {
                Parts::Joined(operator == "&", [left, right])
            }
            ("binary_expression", _, &[left, right]) if !self.may_be_template(node, left) => {
                Operator::of(operator)
                    .map_or(Parts::Opaque, |operator| Parts::Comparison(vec![left, right], vec![operator]))
            }
            ("comparison_operator", _, operands) => {
                let tokens = node.children_by_field_name("operators", &mut node.walk()).collect::<Vec<_>>();
                let operators: Option<Vec<_>> =
                    tokens.iter().map(|token| Operator::of(token.kind())).collect();
                operators
                    .filter(|operators| operators.len() + 1 == operands.len())
                    .map_or(Parts::Opaque, |operators| Parts::Comparison(operands.to_vec(), operators))
            }
            _ => Parts::Opaque,
        }
    }

    /// Without types, `f<N>(x)` may parse as the comparison `a < b > c`. That shape is assumed to be a
    /// template.
    fn may_be_template(&self, node: Node, left: Node) -> bool {
        let is_angle = |one: Node| {
            one.child_by_field_name("operator").is_some_and(|token| matches!(self.source(token), "<" | ">"))
        };
        let is_listed = node.parent().is_some_and(|parent| parent.kind() == "comma_expression");
        is_angle(node) && (is_angle(left) || is_listed || node.parent().is_some_and(is_angle))
    }

    /// Whether it is a comparison, or a logical expression that contains one.
    pub fn is_boolean(&self, node: Node) -> bool {
        match self.parts(node) {
            Parts::Parenthesised(inner) | Parts::Not(inner) => self.is_boolean(inner),
            Parts::Joined(_, [left, right]) => self.is_boolean(right) || self.is_boolean(left),
            Parts::Comparison(..) => true,
            Parts::Opaque => false,
        }
    }

    /// Adds a condition. None for a literal, as in `while (true)`, and for what cannot be instrumented.
    pub fn condition(&mut self, node: Node, statement: Id, kind: Kind) -> Option<Id> {
        let is_literal = matches!(
            self.source(node).trim_matches(['(', ')']),
            "true" | "false" | "True" | "False" | "0" | "1"
        );
        if is_literal || self.is_frozen || node.has_error() || node.kind() == "declaration" {
            self.scan_inside(node, statement);
            return None;
        }
        let (is_inside, mut edits) = (std::mem::replace(&mut self.is_in_condition, true), Vec::new());
        let root = self.term(node, statement, &mut edits);
        self.is_in_condition = is_inside;
        self.outline.statements[statement].lines.extend(lines_of(node));
        Some(self.add_condition(
            node,
            statement,
            if is_inside { Kind::Incidental } else { kind },
            root,
            edits,
        ))
    }

    pub fn add_condition(
        &mut self,
        node: Node,
        statement: Id,
        kind: Kind,
        root: Term,
        edits: Vec<Edit>,
    ) -> Id {
        let (id, owner) = (self.outline.conditions.len(), &mut self.outline.statements[statement]);
        owner.conditions.push(id);
        let guards = self.guards.get(owner.guards.len()..).unwrap_or_default().to_vec();
        self.outline.conditions.push(Condition {
            statement,
            kind,
            lines: lines_of(node),
            guards,
            root,
            edits,
        });
        id
    }

    /// `test ? chosen : other`.
    pub fn choice(&mut self, test: Node, arms: [Option<Node>; 2], statement: Id) {
        let condition = self.condition(test, statement, Kind::Decision);
        for (arm, outcome) in arms.into_iter().zip([true, false]) {
            let guard = condition.map(|id| Guard::Outcome(id, outcome));
            self.under(guard, |walker| arm.into_iter().for_each(|arm| walker.scan(arm, statement)));
        }
    }

    /// Of two edits of the same range, the one pushed first wraps the other.
    fn term(&mut self, node: Node, statement: Id, edits: &mut Vec<Edit>) -> Term {
        let parts = self.parts(node);
        if let Parts::Parenthesised(inner) = parts {
            return self.term(inner, statement, edits);
        }
        let (probe, text) = (self.probe(), self.phrase(node));
        let is_recorded = self.language == Language::Python
            && matches!(&parts, Parts::Comparison(_, operators) if operators.len() == 1);
        let before = match self.language {
            Language::Python => format!("_probes.test({probe}, ("),
            Language::Cpp => format!("samplegate_probes::test<{probe}>(bool(("),
        };
        let after = if self.language == Language::Python { "))" } else { ")))" };
        edits.extend((!is_recorded).then(|| Edit { range: node.byte_range(), before, after: after.into() }));
        let shape = match parts {
            Parts::Joined(all, sides) => {
                let terms = sides.map(|side| self.term(side, statement, edits)).into();
                if all { Shape::All(terms) } else { Shape::Any(terms) }
            }
            Parts::Not(inner) => Shape::Not(Box::new(self.term(inner, statement, edits))),
            Parts::Comparison(operands, operators) => {
                let shape = self.comparison(node, probe, &operands, &operators, edits);
                operands.into_iter().for_each(|operand| self.scan(operand, statement));
                shape
            }
            Parts::Opaque | Parts::Parenthesised(_) => {
                let first = self.outline.conditions.len();
                self.scan(node, statement);
                Shape::Opaque((first..self.outline.conditions.len()).collect())
            }
        };
        Term { probe, text, shape }
    }

    fn comparison(
        &mut self,
        node: Node,
        probe: u32,
        operands: &[Node],
        operators: &[Operator],
        edits: &mut Vec<Edit>,
    ) -> Shape {
        let mut wrap = |node: Node, before: String, after: &str| {
            edits.push(Edit { range: node.byte_range(), before, after: after.into() })
        };
        if self.language == Language::Cpp {
            // A literal 0 may be a null pointer constant, which it no longer is after passing through a
            // function.
            if !matches!(self.source(operands[0]), "0" | "NULL") {
                wrap(operands[0], format!("samplegate_probes::left<{probe}>(("), "))");
            }
            return Shape::Comparison(operators[0]);
        }
        // Each operand of a chain gets a probe id, and each comparison uses that of its left operand.
        let first = if operators.len() == 1 { probe } else { self.probe() };
        self.next_probe += operators.len() as u32;
        wrap(node, format!("_probes.compared({first}, {}, ", operators.len()), ")");
        for (id, &operand) in (first..).zip(operands) {
            wrap(operand, format!("_probes.operand({id}, ("), "))");
        }
        let link = |((probe, &operator), pair): ((u32, &Operator), &[Node])| Term {
            probe,
            text: self.text[pair[0].start_byte()..pair[1].end_byte()].into(),
            shape: Shape::Comparison(operator),
        };
        match operators {
            &[operator] => Shape::Comparison(operator),
            _ => Shape::All((first..).zip(operators).zip(operands.windows(2)).map(link).collect()),
        }
    }
}
