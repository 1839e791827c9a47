//! A language-independent model of the statements and conditions of source files.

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
    /// Its lines, including those of nested statements.
    pub extent: RangeInclusive<u32>,
    /// The lines that hold its own tokens.
    pub lines: BTreeSet<u32>,
    /// Its path condition: what must hold for it to run, the outermost first.
    pub guards: Vec<Guard>,
    /// Fires when it runs. Without a probe, it counts as run if its guards held.
    pub probe: Option<u32>,
    /// The edit that inserts the probe. None if the probe is its condition's, or Python's tracing fires it.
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
    /// It generates no code itself: a constant, a type or a macro.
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
    /// A guard that no probe observes, with its text: a `case`, an `except`, or a loop over items.
    Clause(String),
}

pub struct Function {
    pub name: String,
    /// The class that it is a method of.
    pub class: Option<String>,
    pub header: Id,
    /// The statement whose probe fires on entry.
    pub entry: Option<Id>,
    /// It may be evaluated at compile time, when no probe fires.
    pub is_constexpr: bool,
}

impl Function {
    /// The name that appears at call sites: the class's, for a special method such as `__init__`.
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
    /// Guards in addition to its statement's, as in an arm of a `?:`.
    pub guards: Vec<Guard>,
    pub root: Term,
    pub edits: Vec<Edit>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// It chooses between branches, or between values as `where` does.
    Decision,
    /// It is stored as a value: a flag or a mask.
    Value,
    /// One outcome is enough: it is nested in another, is a compile-time constant, or only guards an error.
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
    /// `in` is treated as equality with the nearest member.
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
