//! Selection by a predicate, and the classes of floats.

use super::form::Form;
use super::lanewise::compute;
use crate::error::Result;
use crate::lanes::{Lanes, ballot};
use crate::numeric::Format;
use crate::program::{Action, Flow, Probe};
use crate::syntax::ast::Type;

/// `selp`
pub fn select(form: &mut Form<'_>) -> Result<Action> {
    let ty = form.ty()?;
    let (output, a, b, choice) =
        (form.output(ty)?, form.input(ty)?, form.input(ty)?, form.input_predicate()?);
    let halves = [[output.low, a.low, b.low], [output.high, a.high, b.high]];
    let cells = halves.iter().take(ty.bits().div_ceil(32) as usize).map(|slots| slots.map(Into::into));
    form.flow = Some(Flow::Select(choice, cells.collect()));
    form.probe = Probe::Select(choice);
    let wide = ty.bits() == 64;
    Ok(compute(
        #[inline(always)]
        move |registers, mask| {
            let choice = registers.test(choice);
            registers.write(
                output.low,
                &Lanes::select(choice, registers.read(a.low), registers.read(b.low)),
                mask,
            );
            if wide {
                registers.write(
                    output.high,
                    &Lanes::select(choice, registers.read(a.high), registers.read(b.high)),
                    mask,
                );
            }
        },
    ))
}

/// `testp`, for which zero is normal.
pub fn classify(form: &mut Form<'_>) -> Result<Action> {
    let (ty, least_normal) = form
        .one_of(&[("f32", (Type::F32, f32::MIN_POSITIVE.into())), ("f64", (Type::F64, f64::MIN_POSITIVE))])?;
    let test = form.one_of::<fn(f64, bool) -> bool>(&[
        ("finite", |x, _| x.is_finite()),
        ("infinite", |x, _| x.is_infinite()),
        ("number", |x, _| !x.is_nan()),
        ("notanumber", |x, _| x.is_nan()),
        ("normal", |x, subnormal| x.is_finite() && !subnormal),
        ("subnormal", |_, subnormal| subnormal),
    ])?;
    let (output, input) = (form.output_predicate()?, form.input(ty)?);
    let format = Format::of(ty).expect("the type is a float");
    Ok(Action::Compute(Box::new(move |registers, mask| {
        let result = ballot(|lane| {
            let x = format.value(registers.column::<u64>(input)(lane));
            test(x, x != 0.0 && x.abs() < least_normal)
        });
        registers.set(output, result, mask);
    })))
}
