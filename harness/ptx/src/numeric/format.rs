//! The binary formats, and rounding into them.

use super::{canonical_double, half_to_single};
use crate::syntax::ast::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    /// Ties to even.
    Nearest,
    Zero,
    Down,
    Up,
}

impl Rounding {
    /// Whether an inexact value of this sign moves away from zero.
    #[inline(always)]
    pub fn is_outward(self, negative: bool) -> bool {
        self == if negative { Self::Down } else { Self::Up }
    }

    #[inline(always)]
    pub fn to_integer(self, x: f64) -> f64 {
        match self {
            Self::Nearest => x.round_ties_even(),
            Self::Zero => x.trunc(),
            Self::Down => x.floor(),
            Self::Up => x.ceil(),
        }
    }

    /// `x` as an `f32`, under a directed rounding, without a branch.
    #[inline(always)]
    pub fn to_single(self, x: f64) -> f32 {
        let nearest = x as f32;
        let (got, wanted) = (f64::from(nearest).abs(), x.abs());
        let outward = self.is_outward(x < 0.0);
        let step = i32::from(outward & (got < wanted)) - i32::from(!outward & (got > wanted));
        f32::from_bits(nearest.to_bits().wrapping_add_signed(step))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    F16,
    Bf16,
    F32,
    F64,
}

impl Format {
    /// The format of a type's elements.
    pub fn of(ty: Type) -> Option<Self> {
        Some(match ty {
            Type::F16 | Type::F16x2 => Self::F16,
            Type::Bf16 | Type::Bf16x2 => Self::Bf16,
            Type::F32 | Type::F32x2 => Self::F32,
            Type::F64 => Self::F64,
            _ => return None,
        })
    }

    pub fn bits(self) -> u32 {
        match self {
            Self::F16 | Self::Bf16 => 16,
            Self::F32 => 32,
            Self::F64 => 64,
        }
    }

    fn fraction_bits(self) -> u32 {
        match self {
            Self::F16 => 10,
            Self::Bf16 => 7,
            Self::F32 => 23,
            Self::F64 => 52,
        }
    }

    pub fn sign(self) -> u64 {
        1 << (self.bits() - 1)
    }

    pub fn infinity(self) -> u64 {
        self.sign() - (1 << self.fraction_bits())
    }

    /// `.ftz`, on bits.
    pub fn flush(self, bits: u64) -> u64 {
        if bits & self.infinity() == 0 { bits & self.sign() } else { bits }
    }

    /// The value in the low bits of `bits`.
    pub fn value(self, bits: u64) -> f64 {
        match self {
            Self::F16 => half_to_single(bits as u32).into(),
            Self::Bf16 => f32::from_bits((bits as u32) << 16).into(),
            Self::F32 => f32::from_bits(bits as u32).into(),
            Self::F64 => f64::from_bits(bits),
        }
    }

    /// The position of a value among all those of the format, with both zeros at 0.
    pub fn rank(self, bits: u64) -> i64 {
        let magnitude = (bits & (self.sign() - 1)) as i64;
        if bits & self.sign() == 0 { magnitude } else { -magnitude }
    }

    pub fn nearest(self, x: f64) -> u64 {
        self.round(x, Rounding::Nearest)
    }

    /// The bits of `x` in this format.
    pub fn round(self, x: f64, rounding: Rounding) -> u64 {
        if self == Self::F64 {
            return canonical_double(x);
        }
        if x.is_nan() {
            return self.sign() - 1;
        }
        let sign = if x.is_sign_negative() { self.sign() } else { 0 };
        if x.is_infinite() {
            return sign | self.infinity();
        }
        let fraction = self.fraction_bits();
        let least_exponent = 2 - (1 << (self.bits() - fraction - 2));
        let exponent = ((x.to_bits() >> 52 & 0x7FF) as i32 - 1023).max(least_exponent);
        // Scaled so that the last place is 1. A carry out of the significand bumps the exponent, as it should.
        let significand = rounding.to_integer(libm::scalbn(x, fraction as i32 - exponent)).abs() as u64;
        let magnitude = (((exponent - least_exponent) as u64) << fraction) + significand;
        let may_overflow = rounding == Rounding::Nearest || rounding.is_outward(sign != 0);
        sign | magnitude.min(self.infinity() - u64::from(!may_overflow))
    }
}
