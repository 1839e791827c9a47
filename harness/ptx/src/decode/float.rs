//! Floating-point arithmetic.

use super::form::Form;
use super::scalar_float::Finish;
use crate::error::Result;
use crate::numeric::{Format, Rounding, approximate, exact, max, max_double, min, min_double};
use crate::program::{Action, F32x2, F64};
use crate::syntax::ast::Type;

pub fn arithmetic(form: &mut Form<'_>) -> Result<Action> {
    let ty = form.ty()?;
    let divides = matches!(form.mnemonic, "div" | "rcp" | "sqrt");
    let is_fast = divides && form.take("approx");
    form.is_approximate = is_fast || form.mnemonic == "div" && form.take("full");
    let rounding = if form.is_approximate { None } else { form.rounding() };
    let finish = Finish {
        rounding: rounding.unwrap_or(Rounding::Nearest),
        ftz: (ty != Type::F64 || is_fast) && form.take("ftz"),
        sat: !divides && ty != Type::F64 && form.take("sat"),
        relu: form.mnemonic == "fma" && ty.bits() < 64 && ty != Type::F32 && form.take("relu"),
    };
    match (ty, form.mnemonic) {
        (Type::F32, "add" | "sub" | "fma")
            if let Some(half) = form.choose(&[("f16", Format::F16), ("bf16", Format::Bf16)]) =>
        {
            mixed(form, half, finish)
        }
        (Type::F64, "rcp") if is_fast => {
            form.elementwise(ty, 1, finish, |[a, ..]| upper_word(1.0 / upper_word(a)))
        }
        (Type::F64, _) if !form.is_approximate => double(form, finish),
        (Type::F32, "div") if is_fast => {
            by_flush!(form, finish.ftz, T, lanewise!(form, |a: T, b: T| -> T { approximate::divide(a, b) }))
        }
        (Type::F32, _) if finish.is_plain() => single(form, finish.ftz),
        // libdevice's expf rounds this way.
        (Type::F32, "fma" | "mad") if !finish.sat => by_flush!(form, finish.ftz, T, {
            let rounding = finish.rounding;
            lanewise!(form, |a: T, b: T, c: T| -> T {
                rounding.to_single(exact::sum(f64::from(a) * f64::from(b), c.into(), rounding))
            })
        }),
        (Type::F32x2, _) if finish == Finish::plain(false) => packed(form),
        (_, _) if ty == Type::F32 || !divides => any_format(form, ty, finish),
        _ => form.refuse(),
    }
}

/// Mixed precision, from sm_100: the last input and the result are f32, and the other inputs are 16-bit.
fn mixed(form: &mut Form<'_>, half: Format, finish: Finish) -> Result<Action> {
    let (narrow, single) = (Type::Bits(16), Format::F32);
    let sum = move |a: f64, b: f64| finish.write(single, exact::sum(a, b, finish.rounding));
    match form.mnemonic {
        "add" => form
            .scalar(Type::F32, &[narrow, Type::F32], move |[a, c, ..]| sum(half.value(a), single.value(c))),
        "sub" => form
            .scalar(Type::F32, &[narrow, Type::F32], move |[a, c, ..]| sum(half.value(a), -single.value(c))),
        _ => form.scalar(Type::F32, &[narrow, narrow, Type::F32], move |[a, b, c, _]| {
            sum(half.value(a) * half.value(b), single.value(c))
        }),
    }
}

/// The approximate instructions on doubles read and write only the upper 32 bits.
fn upper_word(x: f64) -> f64 {
    if x.is_nan() { x } else { f64::from_bits(x.to_bits() >> 32 << 32) }
}

fn single(form: &mut Form<'_>, ftz: bool) -> Result<Action> {
    by_flush!(
        form,
        ftz,
        T,
        match form.mnemonic {
            "add" => lanewise!(form, |a: T, b: T| -> T { a + b }),
            "sub" => lanewise!(form, |a: T, b: T| -> T { a - b }),
            "mul" => lanewise!(form, |a: T, b: T| -> T { a * b }),
            "div" => lanewise!(form, |a: T, b: T| -> T { a / b }),
            "rcp" => lanewise!(form, |a: T| -> T { 1.0 / a }),
            "sqrt" => lanewise!(form, |a: T| -> T { a.sqrt() }),
            _ => lanewise!(form, |a: T, b: T, c: T| -> T { a.mul_add(b, c) }),
        }
    )
}

fn packed(form: &mut Form<'_>) -> Result<Action> {
    type T = F32x2<false>;
    match form.mnemonic {
        "add" => lanewise!(form, |a: T, b: T| -> T { [a[0] + b[0], a[1] + b[1]] }),
        "sub" => lanewise!(form, |a: T, b: T| -> T { [a[0] - b[0], a[1] - b[1]] }),
        "mul" => lanewise!(form, |a: T, b: T| -> T { [a[0] * b[0], a[1] * b[1]] }),
        "fma" => {
            lanewise!(form, |a: T, b: T, c: T| -> T { [a[0].mul_add(b[0], c[0]), a[1].mul_add(b[1], c[1])] })
        }
        _ => form.refuse(),
    }
}

fn double(form: &mut Form<'_>, finish: Finish) -> Result<Action> {
    let rounding = finish.rounding;
    match (form.mnemonic, rounding) {
        ("add", Rounding::Nearest) => lanewise!(form, |a: F64, b: F64| -> F64 { a + b }),
        ("sub", Rounding::Nearest) => lanewise!(form, |a: F64, b: F64| -> F64 { a - b }),
        ("mul", Rounding::Nearest) => lanewise!(form, |a: F64, b: F64| -> F64 { a * b }),
        ("div", Rounding::Nearest) => lanewise!(form, |a: F64, b: F64| -> F64 { a / b }),
        ("rcp", Rounding::Nearest) => lanewise!(form, |a: F64| -> F64 { 1.0 / a }),
        ("sqrt", Rounding::Nearest) => lanewise!(form, |a: F64| -> F64 { a.sqrt() }),
        (_, Rounding::Nearest) => lanewise!(form, |a: F64, b: F64, c: F64| -> F64 { a.mul_add(b, c) }),
        ("add", _) => {
            form.elementwise(Type::F64, 2, finish, move |[a, b, _]| exact::sum_of_doubles(a, b, rounding))
        }
        ("sub", _) => {
            form.elementwise(Type::F64, 2, finish, move |[a, b, _]| exact::sum_of_doubles(a, -b, rounding))
        }
        ("mul", _) => {
            form.elementwise(Type::F64, 2, finish, move |[a, b, _]| exact::product_of_doubles(a, b, rounding))
        }
        _ => form.refuse(),
    }
}

/// f64 has over twice the precision of these formats, so double rounding of a quotient or a root is harmless.
fn any_format(form: &mut Form<'_>, ty: Type, finish: Finish) -> Result<Action> {
    let rounding = finish.rounding;
    match form.mnemonic {
        "add" => form.elementwise(ty, 2, finish, move |[a, b, _]| exact::sum(a, b, rounding)),
        "sub" => form.elementwise(ty, 2, finish, move |[a, b, _]| exact::sum(a, -b, rounding)),
        "mul" => form.elementwise(ty, 2, finish, |[a, b, _]| a * b),
        "div" => form.elementwise(ty, 2, finish, |[a, b, _]| a / b),
        "rcp" => form.elementwise(ty, 1, finish, |[a, ..]| 1.0 / a),
        "sqrt" => form.elementwise(ty, 1, finish, |[a, ..]| a.sqrt()),
        _ => form.elementwise(ty, 3, finish, move |[a, b, c]| exact::sum(a * b, c, rounding)),
    }
}

/// `min` and `max`. From sm_100, `f32` may have a third input.
pub fn extremum(form: &mut Form<'_>) -> Result<Action> {
    let ty = form.ty()?;
    let (ftz, keeps_nan) = (ty != Type::F64 && form.take("ftz"), ty != Type::F64 && form.take("NaN"));
    let arity = if ty == Type::F32 && form.operation.arguments.len() == 4 { 3 } else { 2 };
    let is_min = form.mnemonic == "min";
    if ty == Type::F32 && !keeps_nan {
        return by_flush!(
            form,
            ftz,
            T,
            match (is_min, arity) {
                (true, 2) => lanewise!(form, |a: T, b: T| -> T { min(a, b) }),
                (false, 2) => lanewise!(form, |a: T, b: T| -> T { max(a, b) }),
                (true, _) => lanewise!(form, |a: T, b: T, c: T| -> T { min(min(a, b), c) }),
                (false, _) => lanewise!(form, |a: T, b: T, c: T| -> T { max(max(a, b), c) }),
            }
        );
    }
    form.elementwise(ty, arity, Finish::plain(ftz), move |inputs| {
        inputs[1..arity].iter().fold(inputs[0], |a, &b| match is_min {
            _ if keeps_nan && (a.is_nan() || b.is_nan()) => f64::NAN,
            true => min_double(a, b),
            false => max_double(a, b),
        })
    })
}

/// `neg` and `abs`.
pub fn sign(form: &mut Form<'_>) -> Result<Action> {
    let ty = form.ty()?;
    let ftz = ty != Type::F64 && form.take("ftz");
    match (ty, form.mnemonic) {
        (Type::F32, "neg") => by_flush!(form, ftz, T, lanewise!(form, |a: T| -> T { -a })),
        (Type::F32, _) => by_flush!(form, ftz, T, lanewise!(form, |a: T| -> T { a.abs() })),
        (Type::F64, "neg") => lanewise!(form, |a: F64| -> F64 { -a }),
        (Type::F64, _) => lanewise!(form, |a: F64| -> F64 { a.abs() }),
        (_, "neg") => form.elementwise(ty, 1, Finish::plain(ftz), |[a, ..]| -a),
        (_, _) => form.elementwise(ty, 1, Finish::plain(ftz), |[a, ..]| a.abs()),
    }
}

/// The sign comes from the first input: the reverse of C.
pub fn copy_sign(form: &mut Form<'_>) -> Result<Action> {
    let ty = form.one_of(&[("f32", Type::F32), ("f64", Type::F64)])?;
    by_width!(
        form,
        ty,
        T,
        lanewise!(form, |sign: T, value: T| -> T { value & T::MAX >> 1 | sign & !(T::MAX >> 1) })
    )
}

pub fn transcendental(form: &mut Form<'_>) -> Result<Action> {
    form.require("approx")?;
    form.is_approximate = true;
    let (ty, ftz) = (form.ty()?, form.take("ftz"));
    let function: fn(f64) -> f64 = match (form.mnemonic, ty) {
        ("ex2", Type::F32) => {
            return by_flush!(form, ftz, T, lanewise!(form, |a: T| -> T { approximate::exp2(a) }));
        }
        ("lg2", Type::F32) => {
            return by_flush!(form, ftz, T, lanewise!(form, |a: T| -> T { approximate::log2(a) }));
        }
        ("rsqrt", Type::F64) if ftz => |a| upper_word(1.0 / upper_word(a).sqrt()),
        ("rsqrt", Type::F32 | Type::F64) => |a| 1.0 / a.sqrt(),
        ("sin", Type::F32) => libm::sin,
        ("cos", Type::F32) => libm::cos,
        ("ex2", _) if ty.bits() < 64 => libm::exp2,
        ("tanh", _) if ty.bits() < 64 => libm::tanh,
        _ => return form.refuse(),
    };
    form.elementwise(ty, 1, Finish::plain(ftz), move |[a, ..]| function(a))
}
