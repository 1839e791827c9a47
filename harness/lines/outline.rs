//! The statements and conditions of some source files, in terms that do not depend on their language.

use std::collections::BTreeSet;
use std::ops::{Range, RangeInclusive};

/// An index into one of the outline's lists.
pub type Id = usize;

#[derive(Default)]
pub struct Outline {
    pub files: Vec<File>,
    pub statements: Vec<Statement>,
    pub conditions: Vec<Condition>,
    pub functions: Vec<Function>,
    pub directives: Vec<Directive>,
}

impl Outline {
    /// The function that a statement is in, or is the signature of.
    pub fn function_of(&self, statement: Id) -> Option<&Function> {
        let Statement { role, function, .. } = self.statements[statement];
        Some(&self.functions[if let Role::Header(own) = role { own } else { function? }])
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    Python,
    Cpp,
}

impl Language {
    pub fn of(path: &str) -> Option<Self> {
        match path.rsplit_once('.')?.1 {
            "py" => Some(Self::Python),
            "cu" | "cuh" | "h" | "hpp" | "hh" | "c" | "cc" | "cpp" | "cxx" | "inl" | "inc" => Some(Self::Cpp),
            _ => None,
        }
    }
}

pub struct File {
    pub path: String,
    pub language: Language,
    pub text: String,
    /// Each line without its comments and docstrings.
    pub code: Vec<String>,
    pub statements: Range<Id>,
    pub conditions: Range<Id>,
    /// Its probes are numbered from here.
    pub first_probe: u32,
}

pub struct Statement {
    pub file: Id,
    pub function: Option<Id>,
    pub role: Role,
    /// With the statements inside it.
    pub extent: RangeInclusive<u32>,
    /// Those that hold its own tokens.
    pub lines: BTreeSet<u32>,
    /// What must hold for it to run, the outermost first.
    pub guards: Vec<Guard>,
    /// Fires when it runs. With none, it has run if its guards held.
    pub probe: Option<u32>,
    /// None where the probe is its condition's, or where Python's tracing sees it.
    pub marker: Option<Edit>,
    pub conditions: Vec<Id>,
    pub names: BTreeSet<String>,
    /// The names that it declares or assigns.
    pub defines: Vec<String>,
    pub constants: Vec<f64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Action,
    Import,
    /// The signature of this function.
    Header(Id),
    /// It makes no code of its own: a constant, a type or a macro.
    Declaration,
    /// It only raises, asserts or logs, or leads only to that.
    Report,
    /// It does nothing, as `pass`.
    Inert,
    Unparsed,
}

#[derive(Clone, PartialEq)]
pub enum Guard {
    Entered(Id),
    Outcome(Id, bool),
    Compiled(Id),
    /// One that no probe can see: a `case`, an `except`, or a loop over items. It has the text.
    Clause(String),
}

pub struct Function {
    pub name: String,
    /// The class that it is a method of.
    pub class: Option<String>,
    pub header: Id,
    /// Fires when it is called.
    pub entry: Option<Id>,
    /// The compiler may evaluate it, and then no probe fires.
    pub is_constexpr: bool,
}

impl Function {
    /// What its callers call it.
    pub fn called_as(&self) -> &str {
        self.class.as_deref().filter(|_| self.name.starts_with("__")).unwrap_or(&self.name)
    }
}

/// One branch of an `#if`.
pub struct Directive {
    pub text: String,
    pub probes: Range<u32>,
}

pub struct Condition {
    pub statement: Id,
    pub kind: Kind,
    pub lines: RangeInclusive<u32>,
    /// Beyond those of its statement: it may lie in an arm of another.
    pub guards: Vec<Guard>,
    pub root: Term,
    pub edits: Vec<Edit>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// It chooses between branches, or between values as `where` does.
    Decision,
    /// It is kept as a value: a flag or a mask.
    Value,
    /// One outcome is enough: it is part of another, is known to the compiler, or only leads to an error.
    Incidental,
}

pub struct Term {
    pub probe: u32,
    pub text: String,
    pub shape: Shape,
}

pub enum Shape {
    All(Vec<Term>),
    Any(Vec<Term>),
    Not(Box<Term>),
    Comparison(Operator),
    /// Anything else, with the conditions inside it.
    Opaque(Vec<Id>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Less,
    AtMost,
    Equal,
    Unequal,
    AtLeast,
    Greater,
}

impl Operator {
    /// `in` compares with the nearest member.
    pub(super) fn of(token: &str) -> Option<Self> {
        Some(match token {
            "<" => Self::Less,
            "<=" => Self::AtMost,
            "==" | "in" => Self::Equal,
            "!=" | "not in" => Self::Unequal,
            ">=" => Self::AtLeast,
            ">" => Self::Greater,
            _ => return None,
        })
    }

    /// The relation that holds between the operands when the comparison has this outcome.
    pub fn given(self, outcome: bool) -> Self {
        match self {
            _ if outcome => self,
            Self::Less => Self::AtLeast,
            Self::AtMost => Self::Greater,
            Self::Equal => Self::Unequal,
            Self::Unequal => Self::Equal,
            Self::AtLeast => Self::Less,
            Self::Greater => Self::AtMost,
        }
    }

    /// With the operands exchanged.
    pub fn mirrored(self) -> Self {
        match self {
            Self::Less => Self::Greater,
            Self::AtMost => Self::AtLeast,
            Self::AtLeast => Self::AtMost,
            Self::Greater => Self::Less,
            Self::Equal | Self::Unequal => self,
        }
    }

    pub fn admits_equality(self) -> bool {
        matches!(self, Self::AtMost | Self::Equal | Self::AtLeast)
    }
}

impl Term {
    /// Its comparisons and opaque terms.
    pub fn leaves(&self) -> Vec<&Self> {
        match &self.shape {
            Shape::All(terms) | Shape::Any(terms) => terms.iter().flat_map(Self::leaves).collect(),
            Shape::Not(term) => term.leaves(),
            Shape::Comparison(_) | Shape::Opaque(_) => vec![self],
        }
    }
}

/// Text to put around a range of a file's bytes.
#[derive(Clone)]
pub struct Edit {
    pub range: Range<usize>,
    pub before: String,
    pub after: String,
}

/// The identifiers of a piece of code.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}
