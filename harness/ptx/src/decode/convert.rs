//! `cvt`

use super::form::Form;
use super::lanewise::{compute, scalar};
use super::scalar_float::Finish;
use crate::error::Result;
use crate::lanes::Lanes;
use crate::link::Argument;
use crate::numeric::{Format, Rounding, exact};
use crate::program::{Action, Bf16, F16, F32, F64, Slot};
use crate::syntax::ast::Type;

type Single = F32<false>;

pub fn convert(form: &mut Form<'_>) -> Result<Action> {
    let (to, from) = (form.ty()?, form.ty()?);
    if to == Type::Pred || from == Type::Pred {
        return form.refuse();
    }
    match (Format::of(to), Format::of(from)) {
        (_, Some(format)) if format.bits() != from.bits() => form.refuse(),
        (None, None) => integer_to_integer(form, to, from),
        (None, Some(format)) => float_to_integer(form, to, from, format),
        (Some(format), None) if format.bits() == to.bits() => integer_to_float(form, to, from, format),
        (Some(target), Some(source)) => float_to_float(form, [to, from], [target, source]),
        (Some(_), None) => form.refuse(),
    }
}

fn integer_rounding(form: &mut Form<'_>) -> Option<Rounding> {
    form.choose(&[
        ("rni", Rounding::Nearest),
        ("rzi", Rounding::Zero),
        ("rmi", Rounding::Down),
        ("rpi", Rounding::Up),
    ])
}

/// Whether both registers are no wider than their types, as a vector loop needs.
fn fits(form: &Form<'_>, to: Type, from: Type) -> bool {
    let fits = |(argument, ty): (&Argument, Type)| !form.is_wide(argument) || ty.bits() == 64;
    form.operation.arguments.iter().zip([to, from]).all(fits)
}

/// The scalar fallback, for registers of any width.
fn generally(
    form: &mut Form<'_>,
    to: Type,
    from: Type,
    function: impl Fn(u64) -> u64 + Send + Sync + 'static,
) -> Result<Action> {
    let (output, input) = (form.operand()?, form.operand()?);
    let (output, input) = (form.destination(output, to)?, form.source(input, from)?);
    Ok(scalar(output, vec![input], Box::new(move |[a, ..]| function(a))))
}

/// The result is sign- or zero-extended, by its type, to fill its register.
fn integer_to_integer(form: &mut Form<'_>, to: Type, from: Type) -> Result<Action> {
    if form.take("sat") {
        return generally(form, to, from, move |a| to.saturate(from.integer(a)) as u64);
    }
    let (output, input) = (form.operand()?, form.operand()?);
    let (output, input) = (form.destination(output, to)?, form.source(input, from)?);
    let is_wide = output.high != Slot::SINK;
    let kept = if to.bits() <= from.bits() { to } else { from };
    let register_bits = if is_wide { 64 } else { 32 };
    let extends_twice = kept.is_signed() && !to.is_signed() && to.bits() < register_bits;
    Ok(match kept {
        _ if extends_twice => {
            scalar(output, vec![input], Box::new(move |[a, ..]| to.integer(from.integer(a) as u64) as u64))
        }
        _ if kept.bits() == register_bits => form.copy(&[[output.low, input.low], [output.high, input.high]]),
        Type::Unsigned(32) => {
            let action = form.copy(&[[output.low, input.low], [output.high, Slot::ZERO]]);
            // The extension bits are part of the value and not padding, so they inherit its taint.
            form.flow = None;
            action
        }
        _ => {
            let (unused, signed) = (32 - kept.bits(), kept.is_signed());
            let ones = if signed { u32::MAX } else { u32::MAX >> unused };
            compute(
                #[inline(always)]
                move |registers, mask| {
                    let input = registers.read(input.low);
                    let low = Lanes::from_fn(|lane| ((input[lane] << unused) as i32 >> unused) as u32 & ones);
                    registers.write(output.low, &low, mask);
                    if is_wide {
                        let high = Lanes::from_fn(|lane| (low[lane] as i32 >> 31) as u32);
                        registers.write(output.high, &high, mask);
                    }
                },
            )
        }
    })
}

fn integer_to_float(form: &mut Form<'_>, to: Type, from: Type, format: Format) -> Result<Action> {
    let Some(rounding) = form.rounding() else { return form.refuse() };
    let finish =
        Finish { rounding, sat: form.take("sat"), ..Finish::plain(to == Type::F32 && form.take("ftz")) };
    match (to, from) {
        _ if !finish.is_plain() || !fits(form, to, from) => {}
        (Type::F32, Type::Signed(32)) => return lanewise!(form, |a: i32| -> Single { a as f32 }),
        (Type::F32, Type::Unsigned(32)) => return lanewise!(form, |a: u32| -> Single { a as f32 }),
        (Type::F32, Type::Unsigned(64)) => return lanewise!(form, |a: u64| -> Single { a as f32 }),
        (Type::F64, Type::Signed(32)) => return lanewise!(form, |a: i32| -> F64 { a.into() }),
        (Type::F64, Type::Unsigned(32)) => return lanewise!(form, |a: u32| -> F64 { a.into() }),
        (Type::F64, Type::Signed(64)) => return lanewise!(form, |a: u64| -> F64 { a as i64 as f64 }),
        (Type::F64, Type::Unsigned(64)) => return lanewise!(form, |a: u64| -> F64 { a as f64 }),
        _ => {}
    }
    generally(form, to, from, move |a| {
        let a = from.integer(a);
        finish.write(
            format,
            if to == Type::F64 { exact::integer_to_double(a, rounding) } else { exact::integer(a) },
        )
    })
}

/// Out of range clamps. NaN gives 0, or the top bit alone where either type has 64 bits.
fn float_to_integer(form: &mut Form<'_>, to: Type, from: Type, format: Format) -> Result<Action> {
    let Some(rounding) = integer_rounding(form) else { return form.refuse() };
    let ftz = from == Type::F32 && form.take("ftz");
    form.take("sat");
    let nan = if from == Type::F64 || to.bits() == 64 { to.integer(1 << (to.bits() - 1)) as u64 } else { 0 };
    if from == Type::F32 && fits(form, to, from) {
        let limits = [to.saturate(i128::MAX) as u64, -to.saturate(i128::MIN) as u64];
        return by_flush!(
            form,
            ftz,
            T,
            by_type!(form, to.bits(), U in [64 => u64, _ => u32], {
                lanewise!(form, |a: T| -> U {
                    (if a.is_nan() { nan } else { clamped(rounding.to_integer(a.into()), limits) }) as U
                })
            })
        );
    }
    generally(form, to, from, move |a| match Finish::plain(ftz).read(format, a) {
        x if x.is_nan() => nan,
        x => to.saturate(rounding.to_integer(x) as i128) as u64,
    })
}

/// Clamps an integral value's magnitude to the limit for its sign. Rust's `as` would not vectorise.
#[inline(always)]
fn clamped(whole: f64, [positive, negative]: [u64; 2]) -> u64 {
    let bits = whole.to_bits();
    let exponent = bits >> 52 & 0x7FF;
    let magnitude = (bits << 11 | 1 << 63) >> (1086_u64.wrapping_sub(exponent) & 63);
    let magnitude = if exponent > 1086 {
        u64::MAX
    } else if exponent < 1023 {
        0
    } else {
        magnitude
    };
    if whole < 0.0 { magnitude.min(negative).wrapping_neg() } else { magnitude.min(positive) }
}

fn float_to_float(
    form: &mut Form<'_>,
    [to, from]: [Type; 2],
    [target, source]: [Format; 2],
) -> Result<Action> {
    let whole = if to == from { integer_rounding(form) } else { None };
    let rounding = form.rounding().unwrap_or(Rounding::Nearest);
    let (ftz, sat, relu, stays_finite) =
        (form.take("ftz"), form.take("sat"), form.take("relu"), form.take("satfinite"));
    let is_bare = whole.is_none() && rounding == Rounding::Nearest && !sat && !relu && !stays_finite;
    match (to, from) {
        _ if !fits(form, to, from) => {}
        (Type::F32, Type::F16) if is_bare => return lanewise!(form, |a: F16| -> Single { a }),
        (Type::F32, Type::Bf16) if is_bare => {
            return by_flush!(form, ftz, T, lanewise!(form, |a: Bf16| -> T { a }));
        }
        (Type::Bf16, Type::F32) if is_bare && !ftz => return lanewise!(form, |a: Single| -> Bf16 { a }),
        (Type::F64, Type::F32) if is_bare => {
            return by_flush!(form, ftz, T, lanewise!(form, |a: T| -> F64 { a.into() }));
        }
        (Type::F32, Type::F64) if is_bare => {
            return by_flush!(form, ftz, T, lanewise!(form, |a: F64| -> T { a as f32 }));
        }
        (Type::F32, Type::F32) if !relu && !stays_finite => {
            return by_flush!(
                form,
                ftz,
                T,
                match (whole, sat) {
                    (None, true) => lanewise!(form, |a: T| -> T { if a > 0.0 { a.min(1.0) } else { 0.0 } }),
                    (Some(whole), false) =>
                        lanewise!(form, |a: T| -> T { whole.to_integer(a.into()) as f32 }),
                    _ => form.elementwise(to, 1, Finish { sat, ..Finish::plain(ftz) }, move |[a, ..]| {
                        whole.map_or(a, |whole| whole.to_integer(a))
                    }),
                }
            );
        }
        _ => {}
    }
    // `.ftz` applies only to the side that is `f32`.
    let reading = Finish::plain(ftz && source == Format::F32);
    let writing = Finish { rounding, ftz: ftz && target == Format::F32, sat, relu };
    let largest = if stays_finite { target.value(target.infinity() - 1) } else { f64::INFINITY };
    let convert = move |bits| {
        let x = reading.read(source, bits);
        writing.write(target, whole.map_or(x, |whole| whole.to_integer(x)).clamp(-largest, largest))
    };
    match (to, from) {
        _ if to.bits() == target.bits() => generally(form, to, from, convert),
        (Type::F16x2 | Type::Bf16x2, Type::F32) => {
            form.scalar(to, &[from; 2], move |[upper, lower, ..]| convert(upper) << 16 | convert(lower))
        }
        _ => form.refuse(),
    }
}
