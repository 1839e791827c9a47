//! Integer instructions, against Rust's arithmetic and the manual's bit-by-bit definitions.

use proptest::prelude::*;

use crate::support::{check, check_one, triples};

fn operands() -> Vec<[u64; 3]> {
    let near_a_power =
        (0..64_u32, -1..=1_i64).prop_map(|(bit, step)| (1_u64 << bit).wrapping_add_signed(step));
    triples(prop_oneof![any::<u64>(), 0..70_u64, (-3..0_i64).prop_map(|x| x as u64), near_a_power])
}

macro_rules! arithmetic {
    ($test:ident, $ty:literal, $T:ty, $Bits:ty, $Wide:ty) => {
        #[test]
        fn $test() {
            let (inputs, n) = (operands(), <$T>::BITS);
            let binary = |op: &str, f: fn($T, $T) -> $T| {
                check(&format!("{op}.{} d{n}, a{n}, b{n}", $ty), &inputs, |a, b, _| {
                    f(a as $T, b as $T) as $Bits as u64
                });
            };
            binary("add", <$T>::wrapping_add);
            binary("sub", <$T>::wrapping_sub);
            binary("mul.lo", <$T>::wrapping_mul);
            binary("mul.hi", |a, b| ((a as $Wide * b as $Wide) >> <$T>::BITS) as $T);
            binary("min", Ord::min);
            binary("max", Ord::max);
            binary("div", |a, b| if b == 0 { !0 } else { a.wrapping_div(b) });
            binary("rem", |a, b| if b == 0 { !0 } else { a.wrapping_rem(b) });
            let ternary = |op: &str, f: fn($T, $T) -> $T| {
                check(&format!("{op}.{} d{n}, a{n}, b{n}, c{n}", $ty), &inputs, |a, b, c| {
                    f(a as $T, b as $T).wrapping_add(c as $T) as $Bits as u64
                });
            };
            ternary("mad.lo", <$T>::wrapping_mul);
            ternary("mad.hi", |a, b| ((a as $Wide * b as $Wide) >> <$T>::BITS) as $T);
            ternary("sad", |a, b| a.abs_diff(b) as $T);
            check(&format!("shr.{} d{n}, a{n}, b32", $ty), &inputs, |a, b, _| {
                (a as $T).unbounded_shr(b as u32) as $Bits as u64
            });
            let relations: [(&str, fn(&$T, &$T) -> bool); 6] = [
                ("eq", <$T>::eq),
                ("ne", <$T>::ne),
                ("lt", <$T>::lt),
                ("le", <$T>::le),
                ("gt", <$T>::gt),
                ("ge", <$T>::ge),
            ];
            for (name, holds) in relations {
                check(&format!("setp.{name}.{} p, a{n}, b{n}", $ty), &inputs, |a, b, _| {
                    holds(&(a as $T), &(b as $T)).into()
                });
            }
            if n < 64 {
                let (wide, ones) = (2 * n, u64::MAX >> (64 - 2 * n));
                let product = |a: u64, b: u64| (a as $T as $Wide * b as $T as $Wide) as u64;
                check(&format!("mul.wide.{} d{wide}, a{n}, b{n}", $ty), &inputs, |a, b, _| {
                    product(a, b) & ones
                });
                let mad = format!("mad.wide.{} d{wide}, a{n}, b{n}, c{wide}", $ty);
                check(&mad, &inputs, |a, b, c| product(a, b).wrapping_add(c) & ones);
            }
        }
    };
}

arithmetic!(u16_arithmetic_is_rusts, "u16", u16, u16, u128);
arithmetic!(s16_arithmetic_is_rusts, "s16", i16, u16, i128);
arithmetic!(u32_arithmetic_is_rusts, "u32", u32, u32, u128);
arithmetic!(s32_arithmetic_is_rusts, "s32", i32, u32, i128);
arithmetic!(u64_arithmetic_is_rusts, "u64", u64, u64, u128);
arithmetic!(s64_arithmetic_is_rusts, "s64", i64, u64, i128);

#[test]
fn logic_and_signs_are_rusts() {
    let inputs = operands();
    for n in [16, 32, 64] {
        let ones = u64::MAX >> (64 - n);
        let signed = |a: u64| (a << (64 - n)) as i64 >> (64 - n);
        check(&format!("and.b{n} d{n}, a{n}, b{n}"), &inputs, |a, b, _| a & b & ones);
        check(&format!("or.b{n} d{n}, a{n}, b{n}"), &inputs, |a, b, _| (a | b) & ones);
        check(&format!("xor.b{n} d{n}, a{n}, b{n}"), &inputs, |a, b, _| (a ^ b) & ones);
        check(&format!("not.b{n} d{n}, a{n}"), &inputs, |a, _, _| !a & ones);
        check(&format!("cnot.b{n} d{n}, a{n}"), &inputs, |a, _, _| (a & ones == 0).into());
        check(&format!("shl.b{n} d{n}, a{n}, b32"), &inputs, |a, b, _| a.unbounded_shl(b as u32) & ones);
        check(&format!("neg.s{n} d{n}, a{n}"), &inputs, |a, _, _| a.wrapping_neg() & ones);
        check(&format!("abs.s{n} d{n}, a{n}"), &inputs, |a, _, _| signed(a).unsigned_abs() & ones);
        let select = format!("setp.lo.u64 q, c64, 9; selp.b{n} d{n}, a{n}, b{n}, q");
        check(&select, &inputs, |a, b, c| (if c < 9 { a } else { b }) & ones);
    }
    check("add.sat.s32 d32, a32, b32", &inputs, |a, b, _| (a as i32).saturating_add(b as i32) as u32 as u64);
    check("lop3.b32 d32, a32, b32, c32, 0xCA", &inputs, |a, b, c| (a & b | !a & c) as u32 as u64);
    check("mul24.hi.u32 d32, a32, b32", &inputs, |a, b, _| ((a & 0xFF_FFFF) * (b & 0xFF_FFFF)) >> 16);
    check_one("dp4a.s32.u32 d32, 0xFF020304, 0xFF010101, 300", 54);
    for (nth, bit) in [(1, 3), (2, 5), (-1, 3), (-2, 1), (0, 3), (-3, u32::MAX)] {
        check_one(&format!("fns.b32 d32, 0xAAAAAAAA, 3, {nth}"), bit.into());
    }
    check_one("mad24.lo.s32 d32, 0xFFFFFF, 5, 1", -4_i32 as u32 as u64);
}

#[test]
fn comparisons_combine_with_a_predicate() {
    let inputs = operands();
    let with = "setp.lt.u64 q, c64, 9;";
    check(&format!("{with} setp.lt.and.u64 p, a64, b64, !q"), &inputs, |a, b, c| (a < b && c >= 9).into());
    check(&format!("{with} setp.lt.or.u64 _|p, a64, b64, q"), &inputs, |a, b, c| (a >= b || c < 9).into());
    check(&format!("{with} setp.hs.xor.u64 p, a64, b64, q"), &inputs, |a, b, c| ((a >= b) ^ (c < 9)).into());
    check("set.lt.u32.u64 d32, a64, b64", &inputs, |a, b, _| if a < b { u32::MAX.into() } else { 0 });
    check("set.lt.f32.u64 d32, a64, b64", &inputs, |a, b, _| f32::from(a < b).to_bits().into());
}

#[test]
fn carries_chain_into_wider_arithmetic() {
    let inputs = operands();
    let chain = |low: &str, high: &str| {
        format!(
            "{{ .reg .b32 ah, bh, x, y; mov.b64 {{_, ah}}, a64; mov.b64 {{_, bh}}, b64; {low}; {high}; mov.b64 d64, {{x, y}}; }}"
        )
    };
    check(&chain("add.cc.u32 x, a32, b32", "addc.u32 y, ah, bh"), &inputs, |a, b, _| a.wrapping_add(b));
    check(&chain("sub.cc.u32 x, a32, b32", "subc.u32 y, ah, bh"), &inputs, |a, b, _| a.wrapping_sub(b));
    check(&chain("mad.lo.cc.u32 x, a32, c32, b32", "madc.hi.u32 y, a32, c32, bh"), &inputs, |a, b, c| {
        (u64::from(a as u32) * u64::from(c as u32)).wrapping_add(b)
    });
}

fn from_bits(count: u64, bit: impl Fn(u64) -> bool) -> u64 {
    (0..count).map(|index| u64::from(bit(index)) << index).sum()
}

#[test]
fn bit_fields_follow_the_manual() {
    let inputs = operands();
    let bit = |x: u64, index: u64| x >> index & 1 == 1;
    for n in [32, 64] {
        for (ty, signed) in [("u", false), ("s", true)] {
            check(&format!("bfe.{ty}{n} d{n}, a{n}, b32, c32"), &inputs, |a, at, len| {
                let (at, len) = (at & 0xFF, len & 0xFF);
                let sign = signed && len > 0 && bit(a, (at + len - 1).min(n - 1));
                from_bits(n, |index| if index < len && at + index < n { bit(a, at + index) } else { sign })
            });
            let top = |a: u64| (0..n).rev().find(|&index| bit(a, index) != (signed && bit(a, n - 1)));
            check(&format!("bfind.{ty}{n} d32, a{n}"), &inputs, |a, _, _| top(a).unwrap_or(u32::MAX.into()));
            let amount = |a, _, _| top(a).map_or(u32::MAX.into(), |top| n - 1 - top);
            check(&format!("bfind.shiftamt.{ty}{n} d32, a{n}"), &inputs, amount);
        }
        check(&format!("bfi.b{n} d{n}, a{n}, b{n}, c32, 11"), &inputs, |a, b, at| {
            let field = at & 0xFF..(at & 0xFF) + 11;
            from_bits(
                n,
                |index| if field.contains(&index) { bit(a, index - field.start) } else { bit(b, index) },
            )
        });
        check(&format!("brev.b{n} d{n}, a{n}"), &inputs, |a, _, _| {
            from_bits(n, |index| bit(a, n - 1 - index))
        });
        check(&format!("popc.b{n} d32, a{n}"), &inputs, |a, _, _| (a << (64 - n)).count_ones().into());
        check(&format!("clz.b{n} d32, a{n}"), &inputs, |a, _, _| {
            n.min((a << (64 - n)).leading_zeros().into())
        });
    }
    let word = |x: u64| u64::from(x as u32);
    let mask = |at: u64, len: u64| from_bits(32, |index| (at..at + len).contains(&index));
    check("bmsk.clamp.b32 d32, a32, b32", &inputs, |at, len, _| mask(word(at), word(len)));
    check("bmsk.wrap.b32 d32, a32, b32", &inputs, |at, len, _| mask(at % 32, len % 32));
    check("shf.l.wrap.b32 d32, a32, b32, c32", &inputs, |a, b, by| (b << 32 | word(a)) << (by % 32) >> 32);
    check("shf.r.clamp.b32 d32, a32, b32, c32", &inputs, |a, b, by| {
        word((b << 32 | word(a)) >> word(by).min(32))
    });
    check("szext.clamp.s32 d32, a32, b32", &inputs, |a, len, _| {
        from_bits(32, |index| word(len) > 0 && bit(a, index.min(word(len) - 1)))
    });
}

#[test]
fn bytes_are_permuted_and_packed() {
    let inputs = operands();
    check("prmt.b32 d32, a32, b32, c32", &inputs, |a, b, selector| {
        let bytes = (b << 32 | a & 0xFFFF_FFFF).to_le_bytes();
        let pick = |nibble: u64| {
            if nibble & 8 == 0 {
                bytes[nibble as usize % 8]
            } else {
                (bytes[nibble as usize % 8] as i8 >> 7) as u8
            }
        };
        u32::from_le_bytes([0, 4, 8, 12].map(|shift| pick(selector >> shift))).into()
    });
    check_one("prmt.b32.f4e d32, 0x33221100, 0x77665544, 1", 0x4433_2211);
    check_one("prmt.b32.b4e d32, 0x33221100, 0x77665544, 1", 0x6677_0011);
    check("mov.b32 d32, {a16, b16}", &inputs, |a, b, _| a & 0xFFFF | (b & 0xFFFF) << 16);
    check("mov.b64 d64, {a16, b16, 7, c16}", &inputs, |a, b, c| {
        a & 0xFFFF | (b & 0xFFFF) << 16 | 7 << 32 | c << 48
    });
    check("mov.b64 {_, _, _, d16}, a64", &inputs, |a, _, _| a >> 48);
}

#[test]
fn integers_convert_with_the_sign_of_their_source() {
    let inputs = operands();
    let types = [8, 16, 32, 64].into_iter().flat_map(|bits| [("u", bits), ("s", bits)]);
    let value = |(sign, bits): (&str, u32), raw: i128| {
        let unsigned = raw.rem_euclid(1 << bits);
        if sign == "s" && unsigned >> (bits - 1) == 1 { unsigned - (1 << bits) } else { unsigned }
    };
    for (to, from) in types.clone().flat_map(|to| types.clone().map(move |from| (to, from))) {
        for register in [16, 32, 64].into_iter().filter(|&register| register >= to.1) {
            let operands = format!("{}{}.{}{} d{register}, a{}", to.0, to.1, from.0, from.1, from.1.max(16));
            let ones = u64::MAX >> (64 - register);
            check(&format!("cvt.{operands}"), &inputs[..256], |a, _, _| {
                value(to, value(from, a.into())) as u64 & ones
            });
            let least = if to.0 == "s" { -(1 << (to.1 - 1)) } else { 0 };
            let clamped =
                |a: u64, _, _| value(from, a.into()).clamp(least, least + (1 << to.1) - 1) as u64 & ones;
            check(&format!("cvt.sat.{operands}"), &inputs[..256], clamped);
        }
    }
}
