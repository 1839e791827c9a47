//! How far a card's result may be from the executor's. The bounds are those of the PTX manual, version 9.1.

use std::f64::consts::PI;

use super::values::{Float, Kind, ones};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Bound {
    Exact,
    /// PTX leaves the result unspecified.
    Open,
    Ulps(u32),
    /// This bound and `Relative` are given as base-2 exponents.
    Absolute(f64),
    Relative(f64),
}

/// The manual's bounds are relative to the true value, so the executor's own error is added to them.
const EXECUTOR_ULPS: u32 = 1;
/// The manual gives no bound for the f64 approximations. Their results have 20 significant bits, and 18 must agree.
const GROSS_DOUBLE: f64 = -18.0;

fn bound(opcode: &str, format: Float, [a, b]: [f64; 2]) -> Bound {
    let mnemonic = opcode.split('.').next().unwrap_or_default();
    if !opcode.contains(".approx") && !opcode.contains(".full") {
        return Bound::Exact;
    }
    match (mnemonic, format) {
        (_, Float::F64) => Bound::Relative(GROSS_DOUBLE),
        ("ex2", Float::F16) => Bound::Relative(-9.9),
        ("ex2", Float::BF16) => Bound::Relative(-7.0),
        ("tanh", Float::F16) => Bound::Absolute(-10.987),
        ("tanh", Float::BF16) => Bound::Absolute(-8.0),
        ("tanh", _) => Bound::Relative(-11.0),
        ("div", _) if opcode.contains(".approx") && b != 0.0 && b.abs() < format.least_normal() => {
            Bound::Open
        }
        ("div" | "ex2", _) => Bound::Ulps(2),
        ("rcp", _) => Bound::Ulps(1),
        ("sqrt", _) => Bound::Relative(-23.0),
        ("rsqrt", _) => Bound::Relative(-22.9),
        ("lg2", _) if 0.5 < a && a < 2.0 => Bound::Absolute(-22.0),
        ("lg2", _) => Bound::Relative(-22.0),
        ("sin" | "cos", _) if a.abs() <= 2.0 * PI => Bound::Absolute(-20.5),
        ("sin" | "cos", _) if a.abs() <= 100.0 * PI => Bound::Absolute(-14.7),
        ("sin" | "cos", _) if a.is_finite() => Bound::Open,
        _ => Bound::Exact,
    }
}

/// Whether a card may give `found` where the executor gives `expected`, for an instruction with these two inputs.
pub fn allows(opcode: &str, kind: Kind, inputs: [u64; 2], expected: u64, found: u64) -> bool {
    match kind {
        _ if expected == found => true,
        Kind::Float(format, count) => (0..count).map(|element| element * format.bits()).all(|shift| {
            let [expected, found] = [expected, found].map(|bits| bits >> shift & ones(format.bits()));
            let bound = bound(opcode, format, inputs.map(|bits| format.value(bits >> shift)));
            is_within(bound, format, opcode.contains(".ftz"), expected, found)
        }),
        Kind::Integer(bits) if opcode.starts_with("div.") || opcode.starts_with("rem.") => {
            let overflows = opcode.contains(".s") && inputs == [1 << (bits - 1), ones(bits)];
            inputs[1] == 0 || overflows
        }
        _ => false,
    }
}

fn is_within(bound: Bound, format: Float, flushes: bool, expected: u64, found: u64) -> bool {
    let (ours, theirs) = (format.value(expected), format.value(found));
    let ulps = format.rank(expected).abs_diff(format.rank(found));
    let own_error = f64::from(EXECUTOR_ULPS) * (format.value(expected ^ 1) - ours).abs();
    let is_near = |error: f64| {
        ulps <= EXECUTOR_ULPS.into() || ours.is_finite() && (ours - theirs).abs() <= error + own_error
    };
    match bound {
        Bound::Open => true,
        // PTX does not specify a NaN's payload.
        _ if ours.is_nan() || theirs.is_nan() => ours.is_nan() && theirs.is_nan(),
        Bound::Exact => expected == found,
        // Near the smallest normal, `.ftz` may flush one of two close results to zero and not the other.
        _ if flushes
            && (ours == 0.0) != (theirs == 0.0)
            && ours.abs().max(theirs.abs()) < 1.02 * format.least_normal() =>
        {
            true
        }
        Bound::Ulps(most) => ulps <= (most + EXECUTOR_ULPS).into(),
        Bound::Absolute(power) => is_near(power.exp2()),
        Bound::Relative(power) => is_near(power.exp2() * ours.abs()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The most ulps above `result` that are allowed, up to a million.
    fn slack(opcode: &str, input: f32, result: f32) -> u64 {
        let (inputs, expected) = ([input, 3.0].map(|x| x.to_bits().into()), result.to_bits().into());
        let kind = Kind::Float(Float::F32, 1);
        (1..=1_000_000).take_while(|ulps| allows(opcode, kind, inputs, expected, expected + ulps)).count()
            as u64
    }

    #[test]
    fn only_an_approximate_form_has_slack_and_only_its_documented_error() {
        assert_eq!(slack("add.rz.f32", 1.0, 4.0), 0);
        assert_eq!(slack("div.rn.f32", 3.0, 1.0), 0);
        assert_eq!(slack("div.full.f32", 3.0, 1.0), 3);
        assert_eq!(slack("ex2.approx.ftz.f32", 0.0, 1.0), 3);
        assert_eq!(slack("sqrt.approx.f32", 1.0, 1.0), 2);
        assert_eq!(slack("tanh.approx.f32", 0.55, 0.5), (1 << 12) + 1);
        assert_eq!(slack("lg2.approx.f32", 1.4, 0.5), 5);
        assert_eq!(slack("sin.approx.f32", 1e6, 0.5), 1_000_000);
    }

    #[test]
    fn any_nan_will_do_but_no_other_zero_and_no_other_integer() {
        let halves = Kind::Float(Float::F16, 2);
        assert!(allows("add.f16x2", halves, [0; 2], 0x7fff_3c00, 0xfe00_3c00));
        assert!(!allows("add.f16x2", halves, [0; 2], 0x7fff_3c00, 0x7fff_3c01));
        assert!(!allows("add.f16x2", halves, [0; 2], 0x7fff_0000, 0x7c00_0000));
        assert!(!allows("add.f16x2", halves, [0; 2], 0, 0x8000));
        assert!(!allows("ex2.approx.f16x2", halves, [0; 2], 0x7c00, 0x3c00));
        assert!(allows("div.s32", Kind::Integer(32), [7, 0], 1, 2));
        assert!(!allows("div.s32", Kind::Integer(32), [7, 1], 7, 8));
    }

    #[test]
    fn a_format_reads_as_rust_reads_it() {
        for bits in (0..=u16::MAX).map(u64::from) {
            let same = |ours: f64, theirs: f64| {
                ours.to_bits() == theirs.to_bits() || ours.is_nan() && theirs.is_nan()
            };
            assert!(same(Float::F16.value(bits), half::f16::from_bits(bits as u16).to_f64()));
            assert!(same(Float::F64.value(bits << 48 | bits), f64::from_bits(bits << 48 | bits)));
        }
    }
}
