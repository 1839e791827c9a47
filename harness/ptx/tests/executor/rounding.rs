//! Directed rounding, against exact integer arithmetic, and conversions to and from integers.

use proptest::prelude::*;

use crate::floats::{bits, double_bits, doubles, single, singles};
use crate::support::{check, check_one, triples};

const MODES: [&str; 4] = ["rn", "rz", "rm", "rp"];

/// `exact` with only its top `digits` bits.
fn rounded(exact: i128, digits: u32, mode: &str) -> i128 {
    let unit = 1 << (128 - exact.unsigned_abs().leading_zeros()).saturating_sub(digits);
    let (down, rest) = (exact.div_euclid(unit) * unit, exact.rem_euclid(unit));
    let goes_up = match mode {
        "rn" => 2 * rest > unit || 2 * rest == unit && down / unit % 2 != 0,
        "rz" => exact < 0,
        _ => mode == "rp",
    };
    if goes_up && rest != 0 { down + unit } else { down }
}

/// Whole numbers of very different sizes, none zero.
fn wholes(digits: u32, most_shift: u32) -> impl Strategy<Value = f64> {
    (1..1_i64 << digits, 0..digits, 0..most_shift, any::<bool>()).prop_map(|(m, drop, shift, negative)| {
        (i128::from(m >> drop | 1) << shift) as f64 * if negative { -1.0 } else { 1.0 }
    })
}

/// An exact cancellation is -0 when rounding down.
fn float(whole: i128, mode: &str) -> f64 {
    if whole == 0 && mode == "rm" { -0.0 } else { whole as f64 }
}

#[test]
fn singles_round_in_every_mode() {
    let inputs = triples(wholes(24, 38).prop_map(|x| bits(x as f32)));
    let whole = |a| single(a) as i128;
    for mode in MODES {
        let result = |exact| bits(float(rounded(exact, 24, mode), mode) as f32);
        check(&format!("add.{mode}.f32 d32, a32, b32"), &inputs, |a, b, _| result(whole(a) + whole(b)));
        check(&format!("sub.{mode}.ftz.f32 d32, a32, b32"), &inputs, |a, b, _| result(whole(a) - whole(b)));
        check(&format!("mul.{mode}.f32 d32, a32, b32"), &inputs, |a, b, _| result(whole(a) * whole(b)));
        check(&format!("fma.{mode}.f32 d32, a32, b32, c32"), &inputs, |a, b, c| {
            result(whole(a) * whole(b) + whole(c))
        });
    }
}

#[test]
fn doubles_round_in_every_mode() {
    let inputs = triples(wholes(53, 10).prop_map(f64::to_bits));
    let whole = |a| f64::from_bits(a) as i128;
    for mode in MODES {
        let result = |exact, digits| float(rounded(exact, digits, mode), mode);
        check(&format!("add.{mode}.f64 d64, a64, b64"), &inputs, |a, b, _| {
            result(whole(a) + whole(b), 53).to_bits()
        });
        check(&format!("mul.{mode}.f64 d64, a64, b64"), &inputs, |a, b, _| {
            result(whole(a) * whole(b), 53).to_bits()
        });
        check(&format!("cvt.{mode}.f32.f64 d32, a64"), &inputs, |a, _, _| bits(result(whole(a), 24) as f32));
        check(&format!("cvt.{mode}.bf16.f64 d16, a64"), &inputs, |a, _, _| {
            bits(result(whole(a), 8) as f32) >> 16
        });
    }
}

#[test]
fn directed_rounding_holds_at_the_ends_of_the_range() {
    for (code, expected) in [
        ("add.rz.f32 d32, 0f7F7FFFFF, 0f7F7FFFFF", 0x7F7F_FFFF),
        ("add.rp.f32 d32, 0f7F7FFFFF, 0f00000001", 0x7F80_0000),
        ("fma.rm.f32 d32, 0f7F7FFFFF, 2.0, 0.0", 0x7F7F_FFFF),
        ("fma.rm.f32 d32, 0f7F800000, 2.0, 0.0", 0x7F80_0000),
        ("fma.rm.f32 d32, 0f80000001, 0f00000001, 0.0", 0x8000_0001),
        ("fma.rz.f32 d32, 0f80000001, 0f00000001, 1.0", 0x3F7F_FFFF),
        ("mul.rp.f32 d32, 0f00000001, 0f00000001", 1),
        ("mul.rp.ftz.f32 d32, 0f00800000, 0.5", 0),
        ("div.rm.f32 d32, 1.0, 3.0", 0x3EAA_AAAA),
        ("sqrt.rp.f32 d32, 2.0", 0x3FB5_04F4),
        ("add.rz.f64 d64, 0d7FEFFFFFFFFFFFFF, 0d7FEFFFFFFFFFFFFF", 0x7FEF_FFFF_FFFF_FFFF),
        ("mul.rz.f64 d64, 0d7FEFFFFFFFFFFFFF, 4.0", 0x7FEF_FFFF_FFFF_FFFF),
        ("mul.rp.f64 d64, 0d0000000000000001, 0d0000000000000001", 1),
        ("cvt.rz.f16.f32 d16, 1.0e10", 0x7BFF),
        ("cvt.rp.f16.f32 d16, 1.0e-10", 1),
    ] {
        check_one(code, expected);
    }
}

#[test]
fn integers_round_into_floats() {
    let inputs = triples((any::<u64>(), 0..64_u32).prop_map(|(x, drop)| (x as i64 >> drop) as u64));
    for mode in MODES {
        let to_single = |exact| bits(rounded(exact, 24, mode) as f32);
        check(&format!("cvt.{mode}.f32.s32 d32, a32"), &inputs, |a, _, _| to_single((a as i32).into()));
        check(&format!("cvt.{mode}.f32.u32 d32, a32"), &inputs, |a, _, _| to_single((a as u32).into()));
        check(&format!("cvt.{mode}.f32.s64 d32, a64"), &inputs, |a, _, _| to_single((a as i64).into()));
        check(&format!("cvt.{mode}.f32.u64 d32, a64"), &inputs, |a, _, _| to_single(a.into()));
        check(&format!("cvt.{mode}.f64.u64 d64, a64"), &inputs, |a, _, _| {
            (rounded(a.into(), 53, mode) as f64).to_bits()
        });
    }
}

#[test]
fn floats_clamp_into_integers_and_nan_depends_on_the_types() {
    let (singles, doubles) = (singles(), doubles());
    for (mode, whole) in ["rni", "rzi", "rmi", "rpi"].into_iter().zip([
        f64::round_ties_even,
        f64::trunc,
        f64::floor,
        f64::ceil,
    ]) {
        let (from_single, from_double) = (|a| whole(single(a).into()), |a| whole(f64::from_bits(a)));
        let or_nan = |x: f64, value: u64, nan: u64| if x.is_nan() { nan } else { value };
        check(&format!("cvt.{mode}.s32.f32 d32, a32"), &singles, |a, _, _| {
            from_single(a) as i32 as u32 as u64
        });
        check(&format!("cvt.{mode}.u32.f32 d32, a32"), &singles, |a, _, _| from_single(a) as u32 as u64);
        check(&format!("cvt.{mode}.s16.f32 d16, a32"), &singles, |a, _, _| {
            from_single(a) as i16 as u16 as u64
        });
        check(&format!("cvt.{mode}.u64.f32 d64, a32"), &singles, |a, _, _| {
            or_nan(from_single(a), from_single(a) as u64, 1 << 63)
        });
        check(&format!("cvt.{mode}.s64.f32 d64, a32"), &singles, |a, _, _| {
            or_nan(from_single(a), from_single(a) as i64 as u64, 1 << 63)
        });
        check(&format!("cvt.{mode}.u32.f64 d32, a64"), &doubles, |a, _, _| {
            or_nan(from_double(a), from_double(a) as u32 as u64, 1 << 31)
        });
        check(&format!("cvt.{mode}.f32.f32 d32, a32"), &singles, |a, _, _| bits(from_single(a) as f32));
        check(&format!("cvt.{mode}.f64.f64 d64, a64"), &doubles, |a, _, _| double_bits(from_double(a)));
    }
    check("cvt.f64.f32 d64, a32", &singles, |a, _, _| double_bits(single(a).into()));
    check("cvt.rn.f32.f64 d32, a64", &doubles, |a, _, _| bits(f64::from_bits(a) as f32));
    check_one("cvt.ftz.f64.f32 d64, 0f80000001", 1 << 63);
    check_one("cvt.rpi.ftz.s32.f32 d32, 0f00000001", 0);
    check_one("cvt.sat.f32.f32 d32, 0f7FC00000", 0);
}
