//! The hot `.approx` instructions, without branches, so that they vectorise.
//!
//! PTX bounds their error, and leaves the exact bits to the hardware. These are within an ulp of the true
//! value, which meets every bound.

use std::f64::consts::{LN_2, LOG2_E, SQRT_2};

/// `ex2.approx`
#[inline(always)]
pub fn exp2(x: f32) -> f32 {
    /// Adding this rounds to an integer, and leaves the integer in the low bits.
    const SHIFTER: f64 = (3_u64 << 51) as f64;
    const TAYLOR: [f64; 10] = {
        let mut terms = [1.0; 10];
        let mut power = 1;
        while power < terms.len() {
            terms[power] = terms[power - 1] * LN_2 / power as f64;
            power += 1;
        }
        terms
    };
    let x = f64::from(x.clamp(-160.0, 160.0));
    let shifted = x + SHIFTER;
    let scale = f64::from_bits(shifted.to_bits().wrapping_add(1023) << 52);
    (polynomial(x - (shifted - SHIFTER), &TAYLOR) * scale) as f32
}

/// `lg2.approx`
#[inline(always)]
pub fn log2(x: f32) -> f32 {
    const ATANH: [f64; 6] = [1.0, 1.0 / 3.0, 1.0 / 5.0, 1.0 / 7.0, 1.0 / 9.0, 1.0 / 11.0];
    // x = 2^exponent * m, with m in [√½, √2).
    let bits = f64::from(x).to_bits() as i64;
    let exponent = bits.wrapping_sub((SQRT_2 / 2.0).to_bits() as i64) >> 52;
    let m = f64::from_bits(bits.wrapping_sub(exponent << 52) as u64);
    let s = (m - 1.0) / (m + 1.0);
    let finite = (2.0 * LOG2_E * s).mul_add(polynomial(s * s, &ATANH), f64::from(exponent as i32)) as f32;
    let edge = if x == 0.0 {
        f32::NEG_INFINITY
    } else if x > 0.0 {
        x
    } else {
        f32::NAN
    };
    if (x > 0.0) & (x < f32::INFINITY) { finite } else { edge }
}

/// `div.approx` multiplies by a reciprocal, which underflows to zero for a divisor above 2¹²⁶.
#[inline(always)]
pub fn divide(a: f32, b: f32) -> f32 {
    if b.abs() > 1.0 / f32::MIN_POSITIVE { a * 0_f32.copysign(b) } else { a / b }
}

#[inline(always)]
fn polynomial<const N: usize>(x: f64, coefficients: &[f64; N]) -> f64 {
    let mut sum = coefficients[N - 1];
    for power in (0..N - 1).rev() {
        sum = sum.mul_add(x, coefficients[power]);
    }
    sum
}
