//! Floating-point instructions that round to nearest, against Rust's arithmetic and the `half` crate.

use std::cmp::Ordering::{Equal, Greater, Less};

use half::{bf16, f16};
use proptest::prelude::*;

use crate::support::{check, check_one, evaluate, triples};

pub fn single(bits: u64) -> f32 {
    f32::from_bits(bits as u32)
}

/// With the card's NaN.
pub fn bits(x: f32) -> u64 {
    if x.is_nan() { 0x7FFF_FFFF } else { x.to_bits().into() }
}

pub fn double_bits(x: f64) -> u64 {
    if x.is_nan() { 0xFFF8 << 48 } else { x.to_bits() }
}

fn flush(x: f32) -> f32 {
    if x.is_subnormal() { 0_f32.copysign(x) } else { x }
}

/// Each word is a single: of any class, or of a modest size so that sums cancel and round.
pub fn singles() -> Vec<[u64; 3]> {
    let halves = (-9..9).prop_map(|halves| halves as f32 / 2.0);
    let word = || {
        prop_oneof![proptest::num::f32::ANY, -200_f32..200.0, halves.clone()]
            .prop_map(|x| u64::from(x.to_bits()))
    };
    triples((word(), word()).prop_map(|(high, low)| high << 32 | low))
}

pub fn doubles() -> Vec<[u64; 3]> {
    let near_singles = (proptest::num::f32::ANY, 0.5..2.0).prop_map(|(x, scale)| f64::from(x) * scale);
    triples(prop_oneof![proptest::num::f64::ANY, -200.0..200.0, near_singles].prop_map(f64::to_bits))
}

macro_rules! operations {
    ($T:ty) => {{
        let table: [(&str, usize, fn($T, $T, $T) -> $T); 9] = [
            ("add.rn", 2, |a, b, _| a + b),
            ("sub", 2, |a, b, _| a - b),
            ("mul", 2, |a, b, _| a * b),
            ("fma.rn", 3, <$T>::mul_add),
            ("neg", 1, |a, _, _| -a),
            ("abs", 1, |a, _, _| a.abs()),
            ("div.rn", 2, |a, b, _| a / b),
            ("rcp.rn", 1, |a, _, _| a.recip()),
            ("sqrt.rn", 1, |a, _, _| a.sqrt()),
        ];
        table
    }};
}

fn instruction(opcode: &str, arity: usize, n: u32) -> String {
    format!(
        "{opcode} d{n}{}",
        ["a", "b", "c"][..arity].iter().map(|name| format!(", {name}{n}")).collect::<String>()
    )
}

#[test]
fn single_arithmetic_is_rusts() {
    let inputs = singles();
    for (op, arity, f) in operations!(f32) {
        check(&instruction(&format!("{op}.f32"), arity, 32), &inputs, |a, b, c| {
            bits(f(single(a), single(b), single(c)))
        });
        check(&instruction(&format!("{op}.ftz.f32"), arity, 32), &inputs, |a, b, c| {
            bits(flush(f(flush(single(a)), flush(single(b)), flush(single(c)))))
        });
    }
    for (op, arity, f) in &operations!(f32)[..4] {
        let one = |a, b, c| f(single(a), single(b), single(c));
        let both = |a, b, c| bits(one(a >> 32, b >> 32, c >> 32)) << 32 | bits(one(a, b, c));
        check(&instruction(&format!("{op}.f32x2"), *arity, 64), &inputs, both);
        let saturated = |a, b, c| Some(one(a, b, c)).filter(|&x| x > 0.0).map_or(0, |x| bits(x.min(1.0)));
        check(&instruction(&format!("{op}.sat.f32"), *arity, 32), &inputs, saturated);
    }
    check("copysign.f32 d32, a32, b32", &inputs, |a, b, _| single(b).copysign(single(a)).to_bits().into());
}

#[test]
fn double_arithmetic_is_rusts() {
    let inputs = doubles();
    for (op, arity, f) in operations!(f64) {
        check(&instruction(&format!("{op}.f64"), arity, 64), &inputs, |a, b, c| {
            double_bits(f(f64::from_bits(a), f64::from_bits(b), f64::from_bits(c)))
        });
    }
}

macro_rules! halves {
    ($test:ident, $ty:literal, $T:ty) => {
        #[test]
        fn $test() {
            let value = |bits: u64| <$T>::from_bits(bits as u16).to_f32();
            let narrow = |x: f32| if x.is_nan() { 0x7FFF } else { u64::from(<$T>::from_f32(x).to_bits()) };
            let every: Vec<_> = (0..1 << 16).map(|bits| [bits; 3]).collect();
            check(&format!("cvt.f32.{} d32, a16", $ty), &every, |a, _, _| bits(value(a)));
            // Midway between neighbours, and a little to each side.
            let ties = (0..0x7F80).map(|bits| (value(bits) / 2.0 + value(bits + 1) / 2.0).to_bits());
            let mut inputs = singles();
            inputs.extend(
                ties.flat_map(|tie| [tie.saturating_sub(1), tie, tie + 1]).map(|bits| [bits.into(); 3]),
            );
            check(&format!("cvt.rn.{}.f32 d16, a32", $ty), &inputs, |a, _, _| narrow(single(a)));
            check(&format!("cvt.rn.{}x2.f32 d32, a32, b32", $ty), &inputs, |a, b, _| {
                narrow(single(a)) << 16 | narrow(single(b))
            });

            // A single has over twice the digits, so rounding its sum or product again is harmless.
            let inputs = triples(any::<u64>());
            for (op, arity, f) in operations!(f32).into_iter().take(6).filter(|(_, arity, _)| *arity < 3) {
                let one = |a, b| narrow(f(value(a), value(b), 0.0));
                check(&instruction(&format!("{op}.{}", $ty), arity, 16), &inputs, |a, b, _| one(a, b));
                check(&instruction(&format!("{op}.{}x2", $ty), arity, 32), &inputs, |a, b, _| {
                    one(a >> 16, b >> 16) << 16 | one(a, b)
                });
            }
            check(&format!("setp.ge.{} p, a16, b16", $ty), &inputs, |a, b, _| (value(a) >= value(b)).into());
            check(&format!("setp.ltu.{}x2 _|p, a32, b32", $ty), &inputs, |a, b, _| {
                value(a >> 16).partial_cmp(&value(b >> 16)).is_none_or(|order| order == Less).into()
            });
            check(&format!("sub.rn.f32.{} d32, a16, c32", $ty), &inputs, |a, _, c| {
                bits(value(a) - single(c))
            });
            let mixed = format!("fma.rn.f32.{} d32, a16, b16, c32", $ty);
            check(&mixed, &inputs, |a, b, c| bits(value(a).mul_add(value(b), single(c))));
            let short = format!("shr.s32 a32, a32, 12; cvt.rn.{}.s32 d16, a32", $ty);
            check(&short, &inputs, |a, _, _| narrow((a as i32 >> 12) as f32));
        }
    };
}

halves!(f16_is_the_half_crates, "f16", f16);
halves!(bf16_is_the_half_crates, "bf16", bf16);

#[test]
fn a_half_fma_rounds_once() {
    // 1.5 × (1 + 2⁻¹⁰) is a tie, which the least subnormal breaks. A single would lose it.
    check_one("fma.rn.f16 d16, 0x3E00, 0x3C01, 0x8001", 0x3E01);
    check_one("fma.rn.f16 d16, 0x3E00, 0x3C01, 0", 0x3E02);
    check_one("fma.rn.relu.f16 d16, 0xBC00, 0x3C00, 0", 0);
    check_one("cvt.rn.satfinite.f16.f32 d16, 0f7F800000", 0x7BFF);
}

#[test]
fn comparisons_know_which_are_unordered() {
    let (singles, doubles) = (singles(), doubles());
    let relations: [(&str, &[_]); 7] = [
        ("eq", &[Equal]),
        ("ne", &[Less, Greater]),
        ("lt", &[Less]),
        ("le", &[Less, Equal]),
        ("gt", &[Greater]),
        ("ge", &[Greater, Equal]),
        ("num", &[Less, Equal, Greater]),
    ];
    let unordered = relations.map(|(name, orders)| {
        if name == "num" { ("nan".into(), &[][..], true) } else { (format!("{name}u"), orders, true) }
    });
    for (name, orders, with_nan) in
        relations.map(|(name, orders)| (name.to_owned(), orders, false)).into_iter().chain(unordered)
    {
        let holds =
            |a: f64, b: f64| a.partial_cmp(&b).map_or(with_nan, |order| orders.contains(&order)).into();
        check(&format!("setp.{name}.f32 p, a32, b32"), &singles, |a, b, _| {
            holds(single(a).into(), single(b).into())
        });
        check(&format!("setp.{name}.ftz.f32 p, a32, b32"), &singles, |a, b, _| {
            holds(flush(single(a)).into(), flush(single(b)).into())
        });
        check(&format!("setp.{name}.f64 p, a64, b64"), &doubles, |a, b, _| {
            holds(f64::from_bits(a), f64::from_bits(b))
        });
    }
    check("testp.finite.f32 p, a32", &singles, |a, _, _| single(a).is_finite().into());
    check("testp.subnormal.f64 p, a64", &doubles, |a, _, _| f64::from_bits(a).is_subnormal().into());
    check("testp.normal.f32 p, a32", &singles, |a, _, _| (single(a).is_normal() || single(a) == 0.0).into());
}

#[test]
fn extrema_ignore_nan_and_order_the_zeros() {
    let inputs = singles();
    fn numbers(operands: &[u64]) -> impl Iterator<Item = f32> {
        operands.iter().map(|&x| single(x)).filter(|x| !x.is_nan())
    }
    let least = |operands: &[u64]| bits(numbers(operands).min_by(f32::total_cmp).unwrap_or(f32::NAN));
    let most = |operands: &[u64]| bits(numbers(operands).max_by(f32::total_cmp).unwrap_or(f32::NAN));
    check("min.f32 d32, a32, b32", &inputs, |a, b, _| least(&[a, b]));
    check("max.f32 d32, a32, b32", &inputs, |a, b, _| most(&[a, b]));
    check("min.f32 d32, a32, b32, c32", &inputs, |a, b, c| least(&[a, b, c]));
    check("max.f32 d32, a32, b32, c32", &inputs, |a, b, c| most(&[a, b, c]));
    check("max.NaN.f32 d32, a32, b32", &inputs, |a, b, _| {
        if numbers(&[a, b]).count() < 2 { bits(f32::NAN) } else { most(&[a, b]) }
    });
    check_one("min.f64 d64, 0d0000000000000000, 0d8000000000000000", 1 << 63);
}

#[test]
fn approximations_are_within_an_ulp() {
    let inputs = singles();
    let check_against = |op: &str, f: fn(f64) -> f64| {
        for (&[a, ..], got) in inputs.iter().zip(evaluate(&format!("{op}.approx.f32 d32, a32"), &inputs)) {
            let expected = f(single(a).into()) as f32;
            let slack = u64::from(expected.is_finite() && expected.fract() != 0.0);
            assert!(got.abs_diff(bits(expected)) <= slack, "{op} of {} gave {}", single(a), single(got));
        }
    };
    check_against("ex2", f64::exp2);
    check_against("lg2", f64::log2);
    check_against("sin", f64::sin);
    check_against("cos", f64::cos);
    check_against("tanh", f64::tanh);
    check_against("rsqrt", |x| x.sqrt().recip());
    check_one("ex2.approx.ftz.f32 d32, -130.0", 0);
    check_one("lg2.approx.ftz.f32 d32, 0f00000001", bits(f32::NEG_INFINITY));
    check_one("div.approx.f32 d32, 0f7F000000, 0f7F000000", 0);
    check_one("div.full.f32 d32, 0f7F000000, 0f7F000000", bits(1.0));
    check_one("rcp.approx.ftz.f64 d64, 3.0", 0x3FD5_5555 << 32);
}
