//! Logic, shifts and bit fields.

use super::form::Form;
use super::halves::{self, Halves};
use crate::error::Result;
use crate::program::{Action, Flow, Predicate};
use crate::syntax::ast::Type;

macro_rules! bitwise {
    ($form:expr, $ty:expr, $operator:tt) => {
        match $ty.bits() {
            64 => lanewise!($form, |a: Halves, b: Halves| -> Halves { [a[0] $operator b[0], a[1] $operator b[1]] }),
            _ => lanewise!($form, |a: u32, b: u32| -> u32 { a $operator b }),
        }
    };
}

pub fn logic(form: &mut Form<'_>) -> Result<Action> {
    if form.take("pred") {
        return predicate_logic(form);
    }
    let ty = form.integer_type(&[16, 32, 64])?;
    form.may_discard_inputs = form.mnemonic != "xor";
    match form.mnemonic {
        "and" => bitwise!(form, ty, &),
        "or" => bitwise!(form, ty, |),
        "xor" => bitwise!(form, ty, ^),
        "not" => by_width!(form, ty, T, lanewise!(form, |a: T| -> T { !a })),
        "cnot" => form.scalar(ty, &[ty], move |[a, ..]| u64::from(ty.integer(a) == 0)),
        _ if ty.bits() == 32 => {
            lanewise!(form, |a: u32, b: u32, c: u32, table: u32| -> u32 { look_up(table, a, b, c) })
        }
        _ => form.refuse(),
    }
}

/// `lop3`: bit `4a + 2b + c` of the table is the result.
#[inline(always)]
fn look_up(table: u32, a: u32, b: u32, c: u32) -> u32 {
    let mut result = 0;
    for row in 0..8 {
        let literal = |value: u32, bit: u32| if row & bit == 0 { !value } else { value };
        result |= literal(a, 4) & literal(b, 2) & literal(c, 1) & (table >> row & 1).wrapping_neg();
    }
    result
}

/// Also `mov.pred`.
pub fn predicate_logic(form: &mut Form<'_>) -> Result<Action> {
    let (output, a) = (form.output_predicate()?, form.input_predicate()?);
    let b = match form.mnemonic {
        "and" | "or" | "xor" => form.input_predicate()?,
        "not" => Predicate::TRUE,
        "mov" => Predicate::TRUE.negated_if(true),
        _ => return form.refuse(),
    };
    let mut settle = |negate| {
        form.flow = Some(Flow::Settle {
            output: output.into(),
            inputs: [a.negated_if(negate), b.negated_if(negate)],
        });
    };
    Ok(Action::Compute(match form.mnemonic {
        "and" => {
            settle(true);
            Box::new(move |registers, mask| {
                registers.set(output, registers.test(a) & registers.test(b), mask)
            })
        }
        "or" => {
            settle(false);
            Box::new(move |registers, mask| {
                registers.set(output, registers.test(a) | registers.test(b), mask)
            })
        }
        _ => Box::new(move |registers, mask| {
            registers.set(output, registers.test(a) ^ registers.test(b), mask)
        }),
    }))
}

/// `unbounded_shl` and `unbounded_shr`, in a form that stays free of branches, and so vectorises.
pub trait Shift: Sized {
    fn left(self, by: u32) -> Self;
    fn right(self, by: u32) -> Self;
}

macro_rules! shifts {
    ($($integer:ty),*) => {$(
        impl Shift for $integer {
            #[inline(always)]
            fn left(self, by: u32) -> Self {
                self.wrapping_shl(by) & Self::from(by < Self::BITS).wrapping_neg()
            }

            #[inline(always)]
            fn right(self, by: u32) -> Self {
                let keeps_sign = Self::MIN != 0;
                self >> by.min(Self::BITS - 1) & Self::from(keeps_sign | (by < Self::BITS)).wrapping_neg()
            }
        }
    )*};
}

shifts!(u16, i16, u32, i32, u64, i64);

/// An amount beyond the width shifts everything out.
pub fn shift(form: &mut Form<'_>) -> Result<Action> {
    let ty = form.integer_type(&[16, 32, 64])?;
    match form.mnemonic {
        "shl" if ty.bits() == 64 => lanewise!(form, |a: Halves, by: u32| -> Halves { halves::left(a, by) }),
        "shl" => lanewise!(form, |a: u32, by: u32| -> u32 { a.left(by) }),
        "shr" if ty.bits() == 64 && !ty.is_signed() => {
            lanewise!(form, |a: Halves, by: u32| -> Halves { halves::right(a, by) })
        }
        "shr" => by_integer!(form, ty, T, lanewise!(form, |a: T, by: u32| -> T { a.right(by) })),
        _ if ty == Type::B32 => {
            let left = form.one_of(&[("l", true), ("r", false)])?;
            let wrap = form.one_of(&[("wrap", 31), ("clamp", u32::MAX)])?;
            form.may_discard_inputs = true;
            lanewise!(form, |low: u32, high: u32, by: u32| -> u32 {
                let by = (by & wrap).min(32);
                let right = if left { 32 - by } else { by };
                low.right(right) | high.left(32 - right)
            })
        }
        _ => form.refuse(),
    }
}

pub fn count(form: &mut Form<'_>) -> Result<Action> {
    let ty = form.integer_type(&[32, 64])?;
    match form.mnemonic {
        "popc" => by_width!(form, ty, T, lanewise!(form, |a: T| -> u32 { a.count_ones() })),
        "clz" => by_width!(form, ty, T, lanewise!(form, |a: T| -> u32 { a.leading_zeros() })),
        "brev" => by_width!(form, ty, T, lanewise!(form, |a: T| -> T { a.reverse_bits() })),
        _ => {
            let as_shift = form.take("shiftamt");
            form.scalar(Type::B32, &[ty], move |[a, ..]| {
                let value = ty.integer(a);
                let top = (if value < 0 { !value } else { value }).checked_ilog2();
                top.map_or(u32::MAX, |top| if as_shift { ty.bits() - 1 - top } else { top }).into()
            })
        }
    }
}

/// `fns`: the nth set bit from a base, upwards or downwards. The 0th is the base itself, if it is set.
pub fn nth_set_bit(form: &mut Form<'_>) -> Result<Action> {
    form.require("b32")?;
    form.scalar(Type::B32, &[Type::B32; 3], |[mask, base, nth, _]| {
        let (base, nth) = (base % 32, nth as i32);
        let (is_set, skipped) =
            (|bit: &u64| mask >> bit & 1 == 1, nth.unsigned_abs().saturating_sub(1) as usize);
        let found = match nth.signum() {
            0 => Some(base).filter(is_set),
            1 => (base..32).filter(is_set).nth(skipped),
            _ => (0..=base).rev().filter(is_set).nth(skipped),
        };
        found.unwrap_or(u64::MAX)
    })
}

#[inline(always)]
fn low_bits(count: u32) -> u32 {
    !u32::MAX.left(count)
}

pub fn field(form: &mut Form<'_>) -> Result<Action> {
    let ty = form.integer_type(&[32, 64])?;
    match (form.mnemonic, ty) {
        ("bfe", Type::Unsigned(32)) => {
            lanewise!(form, |a: u32, at: u32, len: u32| -> u32 { a.right(at & 0xFF) & low_bits(len & 0xFF) })
        }
        ("bfe", Type::Signed(32)) => lanewise!(form, |a: i32, at: u32, len: u32| -> i32 {
            let unused = 32_u32.saturating_sub(len & 0xFF);
            a.right(at & 0xFF).left(unused).right(unused)
        }),
        ("bfe", _) => form.scalar(ty, &[ty, Type::B32, Type::B32], move |[a, at, len, _]| {
            let unused = 64_u32.saturating_sub(len as u32 & 0xFF);
            let field = (ty.integer(a).unbounded_shr(at as u32 & 0xFF) as u64).unbounded_shl(unused);
            ty.integer(field).unbounded_shr(unused) as u64
        }),
        ("bfi", _) => {
            form.may_discard_inputs = true;
            form.scalar(ty, &[ty, ty, Type::B32, Type::B32], |[field, into, at, len]| {
                let place = (!u64::MAX.unbounded_shl(len as u32 & 0xFF)).unbounded_shl(at as u32 & 0xFF);
                into & !place | field.unbounded_shl(at as u32 & 0xFF) & place
            })
        }
        ("bmsk", Type::B32) => {
            let wrap = form.one_of(&[("wrap", 31), ("clamp", u32::MAX)])?;
            lanewise!(form, |at: u32, len: u32| -> u32 { low_bits(len & wrap).left(at & wrap) })
        }
        ("szext", Type::Signed(32) | Type::Unsigned(32)) => {
            let wrap = form.one_of(&[("wrap", 31), ("clamp", u32::MAX)])?;
            form.scalar(ty, &[ty; 2], move |[a, len, ..]| {
                let unused = 32_u32.saturating_sub(len as u32 & wrap);
                (ty.integer(a << unused) >> unused) as u64
            })
        }
        _ => form.refuse(),
    }
}

pub fn permute(form: &mut Form<'_>) -> Result<Action> {
    /// Each mode is four selectors of the default mode, picked by the low two bits of the operand.
    const MODES: [(&str, [u32; 4]); 6] = [
        ("f4e", [0x3210, 0x4321, 0x5432, 0x6543]),
        ("b4e", [0x5670, 0x6701, 0x7012, 0x0123]),
        ("rc8", [0x0000, 0x1111, 0x2222, 0x3333]),
        ("ecl", [0x3210, 0x3211, 0x3222, 0x3333]),
        ("ecr", [0x0000, 0x1110, 0x2210, 0x3210]),
        ("rc16", [0x1010, 0x3232, 0x1010, 0x3232]),
    ];
    form.require("b32")?;
    form.may_discard_inputs = true;
    match form.choose(&MODES) {
        None => lanewise!(form, |a: u32, b: u32, selector: u32| -> u32 { pick_bytes(a, b, selector) }),
        Some(selectors) => form.scalar(Type::B32, &[Type::B32; 3], move |[a, b, c, _]| {
            pick_bytes(a as u32, b as u32, selectors[c as usize % 4]).into()
        }),
    }
}

/// Each nibble selects one of eight bytes. If its top bit is set, the byte's sign is replicated.
#[inline(always)]
fn pick_bytes(a: u32, b: u32, selector: u32) -> u32 {
    let mut result = 0;
    for place in 0..4 {
        let nibble = selector >> (4 * place);
        let byte = (if nibble & 4 == 0 { a } else { b }) >> (8 * (nibble & 3)) & 0xFF;
        result |= (if nibble & 8 == 0 { byte } else { (byte >> 7) * 0xFF }) << (8 * place);
    }
    result
}
