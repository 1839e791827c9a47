//! PTX as it is written.

use super::Position;

/// A `.entry` or a `.func`.
#[derive(Debug)]
pub struct Function<'a> {
    pub results: Vec<Variable<'a>>,
    pub params: Vec<Variable<'a>>,
    /// Such as `.maxntid 256, 1, 1`.
    pub directives: Vec<Directive<'a>>,
    pub body: Vec<Statement<'a>>,
}

#[derive(Debug)]
pub struct Directive<'a> {
    pub name: &'a str,
    pub values: Vec<u32>,
    pub line: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StateSpace {
    Register,
    Global,
    Const,
    Shared,
    Local,
    Param,
}

#[derive(Clone, Debug)]
pub struct Variable<'a> {
    pub name: &'a str,
    pub space: StateSpace,
    pub element: Type,
    /// `None` for `name[]`.
    pub elements: Option<u32>,
    pub align: u32,
    /// `%r<8>` declares `%r0` to `%r7`.
    pub family: Option<u32>,
    pub initializer: Option<Position>,
    pub line: u32,
}

impl Variable<'_> {
    pub fn bytes(&self) -> u64 {
        u64::from(self.elements.unwrap_or(0)) * u64::from(self.element.bytes())
    }
}

#[derive(Debug)]
pub enum Statement<'a> {
    OpenScope,
    CloseScope,
    Declare(Variable<'a>),
    Label(&'a str),
    BranchTargets { name: &'a str, labels: Vec<&'a str> },
    Loc { at: SourcePoint, inlined_at: Option<SourcePoint> },
    Instruction(Instruction<'a>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SourcePoint {
    pub file: u32,
    pub line: u32,
    pub column: u32,
}

#[derive(Debug)]
pub struct Instruction<'a> {
    pub guard: Option<Operand<'a>>,
    /// With its modifiers and types.
    pub opcode: &'a str,
    pub operands: Vec<Operand<'a>>,
    pub line: u32,
}

#[derive(Debug)]
pub enum Operand<'a> {
    Literal(Literal),
    /// `name` or `name+4`
    Name(&'a str, i64),
    /// `!p`
    Not(&'a str),
    /// `[base+4]`
    Address(Option<&'a str>, i64),
    /// `{a, b}`, `a|b`, or a call's `(a, b)`
    List(Vec<Operand<'a>>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Literal {
    Integer(i64),
    Single(f32),
    Double(f64),
}

impl Literal {
    /// Its bits as a value of type `ty`.
    pub fn bits(self, ty: Type) -> u64 {
        match (self, ty) {
            (Self::Integer(value), Type::F32) => (value as f32).to_bits().into(),
            (Self::Integer(value), Type::F64) => (value as f64).to_bits(),
            (Self::Integer(value), _) => value as u64,
            (Self::Single(value), Type::F64) => f64::from(value).to_bits(),
            (Self::Single(value), _) => value.to_bits().into(),
            (Self::Double(value), _) if ty.bits() == 32 => (value as f32).to_bits().into(),
            (Self::Double(value), _) => value.to_bits(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Pred,
    Bits(u32),
    Unsigned(u32),
    Signed(u32),
    F16,
    F16x2,
    Bf16,
    Bf16x2,
    F32,
    F32x2,
    F64,
}

impl Type {
    pub const B32: Self = Self::Bits(32);
    pub const B64: Self = Self::Bits(64);

    /// From its name, without the dot.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "pred" => Self::Pred,
            "f16" => Self::F16,
            "f16x2" => Self::F16x2,
            "bf16" => Self::Bf16,
            "bf16x2" => Self::Bf16x2,
            "f32" => Self::F32,
            "f32x2" => Self::F32x2,
            "f64" => Self::F64,
            _ => {
                let (kind, bits) = name.split_at_checked(1)?;
                let bits = 8 << ["8", "16", "32", "64"].iter().position(|&known| known == bits)?;
                match kind {
                    "b" => Self::Bits(bits),
                    "u" => Self::Unsigned(bits),
                    "s" => Self::Signed(bits),
                    _ => return None,
                }
            }
        })
    }

    pub fn bits(self) -> u32 {
        match self {
            Self::Pred => 1,
            Self::Bits(bits) | Self::Unsigned(bits) | Self::Signed(bits) => bits,
            Self::F16 | Self::Bf16 => 16,
            Self::F16x2 | Self::Bf16x2 | Self::F32 => 32,
            Self::F32x2 | Self::F64 => 64,
        }
    }

    pub fn bytes(self) -> u32 {
        self.bits().div_ceil(8)
    }

    pub fn is_integer(self) -> bool {
        matches!(self, Self::Bits(_) | Self::Unsigned(_) | Self::Signed(_))
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Self::Signed(_))
    }

    /// The integer in the low bits of `raw`.
    pub fn integer(self, raw: u64) -> i128 {
        let unused = 64 - self.bits();
        if self.is_signed() {
            ((raw << unused) as i64 >> unused).into()
        } else {
            (raw << unused >> unused).into()
        }
    }

    /// The integer of this type that is nearest to `value`.
    pub fn saturate(self, value: i128) -> i128 {
        let max = (1 << (self.bits() - u32::from(self.is_signed()))) - 1;
        value.clamp(if self.is_signed() { -max - 1 } else { 0 }, max)
    }
}
