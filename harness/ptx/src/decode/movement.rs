//! Moves between registers, and addresses from one space to another.

use super::bits::predicate_logic;
use super::form::Form;
use super::lanewise::compute;
use crate::error::Result;
use crate::lanes::{Lanes, ballot};
use crate::link::Argument;
use crate::program::{Action, Flow, Pair, Slot, window};
use crate::report::Space;
use crate::syntax::ast::Type;

/// Constant memory is a part of global memory here.
pub const SPACES: [(&str, Space); 9] = [
    ("global", Space::Global),
    ("const", Space::Global),
    ("shared", Space::Shared),
    ("shared::cta", Space::Shared),
    ("shared::cluster", Space::Shared),
    ("local", Space::Local),
    ("param", Space::Param),
    ("param::entry", Space::Param),
    ("param::func", Space::Param),
];

pub fn mov(form: &mut Form<'_>) -> Result<Action> {
    match (form.ty()?, &form.operation.arguments[..]) {
        (Type::Pred, _) => predicate_logic(form),
        (ty, [_, Argument::Special(special)]) => {
            let output = form.output(ty)?;
            form.operand()?;
            Ok(Action::Special(output, *special))
        }
        (ty, [Argument::List(_), _]) => unpack(form, ty),
        (ty, [_, Argument::List(_)]) => pack(form, ty),
        (ty, _) => {
            let (to, from) = (form.output(ty)?, form.input(ty)?);
            Ok(form.copy(&[[to.low, from.low], [to.high, from.high]]))
        }
    }
}

/// The type of each of `parts` equal parts.
fn part_of(form: &Form<'_>, whole: Type, parts: usize) -> Result<Type> {
    match (whole.bits(), parts) {
        (16.., 1 | 2) | (32.., 4) => Ok(Type::Bits(whole.bits() / parts as u32)),
        _ => form.malformed("has the wrong number of parts"),
    }
}

/// `mov.b64 d, {low, high}`
fn pack(form: &mut Form<'_>, ty: Type) -> Result<Action> {
    let (output, parts) = (form.output(ty)?, form.operand_list()?);
    let part = part_of(form, ty, parts.len())?;
    let parts: Vec<Pair> = parts.iter().map(|argument| form.source(argument, part)).collect::<Result<_>>()?;
    form.may_discard_inputs = true;
    Ok(match parts[..] {
        [only] => form.copy(&[[output.low, only.low], [output.high, only.high]]),
        [low, high] if part == Type::B32 => form.copy(&[[output.low, low.low], [output.high, high.low]]),
        _ => compute(
            #[inline(always)]
            move |registers, mask| {
                let (bits, mut halves) = (part.bits() as usize, [Lanes::splat(0); 2]);
                for (index, part) in parts.iter().enumerate() {
                    let (part, half) = (registers.read(part.low), &mut halves[index * bits / 32 % 2]);
                    *half = Lanes::from_fn(|lane| {
                        half[lane] | (part[lane] & !(u32::MAX << bits)) << (index * bits % 32)
                    });
                }
                registers.put::<u64>(output, &halves, mask);
            },
        ),
    })
}

/// `mov.b64 {low, high}, a`
fn unpack(form: &mut Form<'_>, ty: Type) -> Result<Action> {
    let parts = form.operand_list()?;
    let part = part_of(form, ty, parts.len())?;
    let parts: Vec<Pair> =
        parts.iter().map(|argument| form.destination(argument, part)).collect::<Result<_>>()?;
    let input = form.input(ty)?;
    let bits = part.bits() as usize;
    let half = move |index: usize| if index * bits < 32 { input.low } else { input.high };
    Ok(match parts[..] {
        [only] => form.copy(&[[only.low, input.low], [only.high, input.high]]),
        [low, high] if part == Type::B32 => form.copy(&[[low.low, input.low], [high.low, input.high]]),
        _ => {
            let cells = parts.iter().enumerate().map(|(index, part)| [part.low.into(), half(index).into()]);
            form.flow = Some(Flow::Copy(cells.collect()));
            compute(
                #[inline(always)]
                move |registers, mask| {
                    for (index, part) in parts.iter().enumerate() {
                        let half = registers.read(half(index));
                        registers.write(
                            part.low,
                            &Lanes::from_fn(|lane| half[lane] >> (index * bits % 32)),
                            mask,
                        );
                    }
                },
            )
        }
    })
}

/// `cvta` and `cvta.to`, which only change the high word.
pub fn convert_address(form: &mut Form<'_>) -> Result<Action> {
    let (to_space, space) = (form.take("to"), form.one_of(&SPACES)?);
    form.require("u64")?;
    let (output, input) = (form.output(Type::B64)?, form.input(Type::B64)?);
    let high = match window::of(space) {
        None => input.high,
        Some(_) if to_space => Slot::ZERO,
        Some(window) => form.literal(window),
    };
    Ok(form.copy(&[[output.low, input.low], [output.high, high]]))
}

/// `mapa`: the same shared address in another block of the cluster.
pub fn map_address(form: &mut Form<'_>) -> Result<Action> {
    form.take("shared::cluster");
    let ty = form.integer_type(&[32, 64])?;
    by_width!(
        form,
        ty,
        T,
        lanewise!(form, |address: T, rank: u32| -> T {
            let block = rank.saturating_add(1).min(u32::MAX >> window::RANK_SHIFT) << window::RANK_SHIFT;
            address & !T::from(!window::OFFSET_MASK) | T::from(block)
        })
    )
}

/// `isspacep`. Constant memory cannot be told from global memory, so it is left out.
pub fn is_space(form: &mut Form<'_>) -> Result<Action> {
    let space =
        form.one_of(&[("global", Space::Global), ("shared", Space::Shared), ("local", Space::Local)])?;
    let (output, address) = (form.output_predicate()?, form.input(Type::B64)?);
    Ok(Action::Compute(Box::new(move |registers, mask| {
        let high = registers.read(address.high);
        registers.set(output, ballot(|lane| window::space(high[lane]) == space), mask);
    })))
}
