//! Integer arithmetic.

use super::form::Form;
use super::halves::{self, Halves};
use crate::error::Result;
use crate::lanes::{self, Lanes};
use crate::program::{Action, Predicate, Value};
use crate::syntax::ast::Type;

pub fn arithmetic(form: &mut Form<'_>) -> Result<Action> {
    let ty = form.integer_type(&[16, 32, 64])?;
    let mnemonic = form.mnemonic;
    match mnemonic {
        "add" if ty == Type::Signed(32) && form.take("sat") => {
            lanewise!(form, |a: i32, b: i32| -> i32 { a.saturating_add(b) })
        }
        "sub" if ty == Type::Signed(32) && form.take("sat") => {
            lanewise!(form, |a: i32, b: i32| -> i32 { a.saturating_sub(b) })
        }
        "add" if ty.bits() == 64 => lanewise!(form, |a: Halves, b: Halves| -> Halves { halves::sum(a, b) }),
        "sub" if ty.bits() == 64 => {
            lanewise!(form, |a: Halves, b: Halves| -> Halves { halves::difference(a, b) })
        }
        "add" => lanewise!(form, |a: u32, b: u32| -> u32 { a.wrapping_add(b) }),
        "sub" => lanewise!(form, |a: u32, b: u32| -> u32 { a.wrapping_sub(b) }),
        "neg" => by_width!(form, ty, T, lanewise!(form, |a: T| -> T { a.wrapping_neg() })),
        "min" => by_integer!(form, ty, T, lanewise!(form, |a: T, b: T| -> T { a.min(b) })),
        "max" => by_integer!(form, ty, T, lanewise!(form, |a: T, b: T| -> T { a.max(b) })),
        "abs" if ty == Type::Signed(32) => lanewise!(form, |a: i32| -> i32 { a.wrapping_abs() }),
        "abs" => form.scalar(ty, &[ty], move |[a, ..]| ty.integer(a).unsigned_abs() as u64),
        "sad" => form.scalar(ty, &[ty; 3], move |[a, b, c, _]| {
            c.wrapping_add(ty.integer(a).abs_diff(ty.integer(b)) as u64)
        }),
        _ => divide(form, ty),
    }
}

/// PTX leaves division by zero unspecified. Here the quotient and the remainder are all ones.
fn divide(form: &mut Form<'_>, ty: Type) -> Result<Action> {
    let wants_quotient = form.mnemonic == "div";
    form.scalar(ty, &[ty; 2], move |[a, b, ..]| {
        let (a, b) = (ty.integer(a), ty.integer(b));
        match (b, ty.is_signed(), wants_quotient) {
            (0, ..) => u64::MAX,
            (_, true, true) => (a as i64).wrapping_div(b as i64) as u64,
            (_, true, false) => (a as i64).wrapping_rem(b as i64) as u64,
            (_, false, true) => a as u64 / b as u64,
            (_, false, false) => a as u64 % b as u64,
        }
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Low,
    High,
    Whole,
}

impl Part {
    fn of(self, ty: Type, a: u64, b: u64) -> u64 {
        let product = ty.integer(a).wrapping_mul(ty.integer(b));
        (if self == Self::High { product >> ty.bits() } else { product }) as u64
    }
}

/// `mul` and `mad`.
pub fn multiply(form: &mut Form<'_>) -> Result<Action> {
    let part = form.one_of(&[("lo", Part::Low), ("hi", Part::High), ("wide", Part::Whole)])?;
    let ty = form.integer_type(if part == Part::Whole { &[16, 32] } else { &[16, 32, 64] })?;
    let adds = form.mnemonic == "mad";
    match (part, ty, adds) {
        (Part::Low, _, false) if ty.bits() == 64 => halves::low_product(form),
        (Part::Low, _, false) => lanewise!(form, |a: u32, b: u32| -> u32 { a.wrapping_mul(b) }),
        (Part::Low, _, true) => {
            by_width!(
                form,
                ty,
                T,
                lanewise!(form, |a: T, b: T, c: T| -> T { a.wrapping_mul(b).wrapping_add(c) })
            )
        }
        (Part::High, Type::Unsigned(32), false) => halves::high_product::<false>(form),
        (Part::High, Type::Signed(32), false) => halves::high_product::<true>(form),
        (Part::High, Type::Unsigned(64), false) => {
            lanewise!(form, |a: u64, b: u64| -> u64 { ((u128::from(a) * u128::from(b)) >> 64) as u64 })
        }
        (Part::High, Type::Signed(64), false) => {
            lanewise!(form, |a: i64, b: i64| -> i64 { ((i128::from(a) * i128::from(b)) >> 64) as i64 })
        }
        (Part::Whole, Type::Unsigned(16), false) => {
            lanewise!(form, |a: u16, b: u16| -> u32 { u32::from(a) * u32::from(b) })
        }
        (Part::Whole, Type::Unsigned(32), false) => halves::wide_product::<false, false>(form),
        (Part::Whole, Type::Signed(32), false) => halves::wide_product::<true, false>(form),
        (Part::Whole, Type::Unsigned(32), true) => halves::wide_product::<false, true>(form),
        (Part::Whole, Type::Signed(32), true) => halves::wide_product::<true, true>(form),
        _ => {
            let result = if part == Part::Whole { Type::Bits(2 * ty.bits()) } else { ty };
            let inputs = &[ty, ty, result][..2 + usize::from(adds)];
            form.scalar(result, inputs, move |[a, b, c, _]| part.of(ty, a, b).wrapping_add(c))
        }
    }
}

/// `mul24` and `mad24`, whose high part is bits 16 to 47.
pub fn multiply_24(form: &mut Form<'_>) -> Result<Action> {
    let shift = form.one_of(&[("lo", 0), ("hi", 16)])?;
    let ty = form.integer_type(&[32])?;
    let factor = if ty.is_signed() { Type::Signed(24) } else { Type::Unsigned(24) };
    let inputs = &[ty; 3][..2 + usize::from(form.mnemonic == "mad24")];
    form.scalar(ty, inputs, move |[a, b, c, _]| {
        c.wrapping_add(((factor.integer(a) * factor.integer(b)) >> shift) as u64)
    })
}

/// `dp4a`: the dot product of four bytes with four bytes, added to a word.
pub fn dot_product(form: &mut Form<'_>) -> Result<Action> {
    let byte = |word: Type| if word.is_signed() { Type::Signed(8) } else { Type::Unsigned(8) };
    let (left, right) = (byte(form.integer_type(&[32])?), byte(form.integer_type(&[32])?));
    form.scalar(Type::B32, &[Type::B32; 3], move |[a, b, c, _]| {
        let products = [0, 8, 16, 24].map(|shift| left.integer(a >> shift) * right.integer(b >> shift));
        c.wrapping_add(products.iter().sum::<i128>() as u64)
    })
}

/// `add.cc`, `addc` and the other carry instructions. For a subtraction the flag is a borrow.
pub fn with_carry(form: &mut Form<'_>) -> Result<Action> {
    let (reads_flag, writes_flag) = (form.mnemonic.len() == 4, form.take("cc"));
    let subtracts = form.mnemonic.starts_with("sub");
    let part = match form.mnemonic {
        "mad" | "madc" => Some(form.one_of(&[("lo", Part::Low), ("hi", Part::High)])?),
        "mul" => return form.refuse(),
        _ => None,
    };
    let ty = form.integer_type(&[32, 64])?;
    let (output, a, b) = (form.output(ty)?, form.input(ty)?, form.input(ty)?);
    let c = if part.is_some() { form.input(ty)? } else { b };
    let unsigned = Type::Unsigned(ty.bits());
    Ok(Action::Compute(Box::new(move |registers, mask| {
        let (mut low, mut high, mut carries) = (Lanes::default(), Lanes::default(), 0);
        for lane in lanes::each(mask) {
            let [a, b, c] = [a, b, c].map(|input| registers.column::<u64>(input)(lane));
            let left = unsigned.integer(part.map_or(a, |part| part.of(ty, a, b)));
            let right = unsigned.integer(c)
                + i128::from(reads_flag && lanes::has(registers.test(Predicate::CARRY), lane));
            let total = if subtracts { left - right } else { left + right };
            (low[lane], high[lane]) = u64::split(total as u64);
            carries |= u32::from(total >> ty.bits() != 0) << lane;
        }
        registers.put::<u64>(output, &[low, high], mask);
        registers.set(Predicate::CARRY, carries, if writes_flag { mask } else { 0 });
    })))
}
