//! `atom` and `red`.

use super::access::{ORDERS, SCOPES, cache_policy};
use super::form::Form;
use super::movement::SPACES;

use crate::error::Result;
use crate::numeric::{Format, Rounding, canonical, exact, flush};
use crate::program::{Action, Atomic, Pair, Scope, Semantics, Slot, Update};
use crate::report::AccessKind;
use crate::syntax::ast::Type;

/// Computes the new value from the old one and the two operands, each sign- or zero-extended by its type.
type Integer = fn(i128, i128, i128) -> i128;

const INTEGER_UPDATES: [(&str, Integer); 7] = [
    ("and", |old, a, _| old & a),
    ("or", |old, a, _| old | a),
    ("xor", |old, a, _| old ^ a),
    ("min", |old, a, _| old.min(a)),
    ("max", |old, a, _| old.max(a)),
    ("inc", |old, a, _| if old >= a { 0 } else { old + 1 }),
    ("dec", |old, a, _| if old == 0 || old > a { a } else { old - 1 }),
];

pub fn atomic(form: &mut Form<'_>) -> Result<Action> {
    let (space, ty) = (form.choose(&SPACES), form.ty()?);
    let order = form.choose(&ORDERS).unwrap_or_default();
    let scope = form.choose(&SCOPES).unwrap_or(Scope::Device);
    let (compares, is_exchange) = (form.take("cas"), form.take("exch"));
    let is_integer_sum = ty.is_integer() && form.take("add");
    let update = match ty {
        _ if ty.bits() < 16 || ty == Type::F32x2 => return form.refuse(),
        _ if compares => integer(ty, |old, expected, new| if old == expected { new } else { old }),
        _ if is_exchange => integer(ty, |_, new, _| new),
        _ if is_integer_sum => integer(ty, |old, a, _| old + a),
        _ if ty.is_integer() => integer(ty, form.one_of(&INTEGER_UPDATES)?),
        _ => float_sum(form, ty)?,
    };
    let result =
        if form.mnemonic == "atom" { form.output(ty)? } else { Pair { low: Slot::SINK, high: Slot::SINK } };
    let (address, first) = (form.address(space)?, form.input(ty)?);
    let operands = [first, if compares { form.input(ty)? } else { first }];
    cache_policy(form)?;
    let site = form.site(AccessKind::Atomic, Some(Semantics { order, scope }))?;
    let bytes = ty.bytes() as usize;
    Ok(Action::Atomic(Box::new(Atomic {
        site,
        address,
        bytes,
        result,
        operands,
        update,
        is_integer_sum,
        is_exchange,
    })))
}

fn integer(ty: Type, update: Integer) -> Update {
    Box::new(move |old, [a, b], _| update(ty.integer(old), ty.integer(a), ty.integer(b)) as u64)
}

/// On `f32` in global memory, and only there, subnormals are flushed.
fn float_sum(form: &mut Form<'_>, ty: Type) -> Result<Update> {
    form.require("add")?;
    form.take("noftz");
    if ty == Type::F32 {
        return Ok(Box::new(|old, [addend, _], is_global| {
            let tidy = |x| if is_global { flush(x) } else { x };
            canonical(tidy(tidy(f32::from_bits(old as u32)) + tidy(f32::from_bits(addend as u32)))).into()
        }));
    }
    let format = Format::of(ty).expect("the type is a float");
    Ok(Box::new(move |old, [addend, _], _| {
        let element = |shift| {
            let [a, b] = [old, addend].map(|bits| format.value(bits >> shift));
            format.nearest(if ty == Type::F64 { a + b } else { exact::sum(a, b, Rounding::Nearest) }) << shift
        };
        (0..ty.bits()).step_by(format.bits() as usize).map(element).sum()
    }))
}
