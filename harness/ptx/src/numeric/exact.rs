//! Results that round correctly in every mode.
//!
//! Round-to-odd in f64 keeps a sticky bit. Rounding the result to a narrower format then equals a single
//! rounding of the exact value.

use super::Rounding;

/// The nearest double to `a + b`, and the exact remainder: Knuth's TwoSum.
#[inline(always)]
fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let b_part = sum - a;
    (sum, (a - (sum - b_part)) + (b - b_part))
}

/// Rounds to odd, given the nearest double and the sign of what remains.
#[inline(always)]
fn to_odd(nearest: f64, remainder: f64) -> f64 {
    let inexact = remainder.abs() > 0.0;
    let overshot = inexact & ((remainder < 0.0) != (nearest < 0.0));
    f64::from_bits(nearest.to_bits().wrapping_sub(overshot.into()) | u64::from(inexact))
}

/// An exact cancellation gives -0 when rounding down, and +0 otherwise.
#[inline(always)]
fn sign_zero(sum: f64, a: f64, b: f64, rounding: Rounding) -> f64 {
    if (sum == 0.0) & (rounding == Rounding::Down) { -(-a - b) } else { sum }
}

/// `a + b`, rounded to odd. A product of two singles is exact in a double, so this serves `fma` too.
#[inline(always)]
pub fn sum(a: f64, b: f64, rounding: Rounding) -> f64 {
    let (nearest, remainder) = two_sum(a, b);
    sign_zero(to_odd(nearest, remainder), a, b, rounding)
}

/// An integer, rounded to odd.
pub fn integer(value: i128) -> f64 {
    let nearest = value as f64;
    to_odd(nearest, (value - nearest as i128) as f64)
}

/// An integer, rounded to a double.
pub fn integer_to_double(value: i128, rounding: Rounding) -> f64 {
    let nearest = value as f64;
    redirect(nearest, (value - nearest as i128) as f64, rounding)
}

/// `a + b`, rounded to a double.
pub fn sum_of_doubles(a: f64, b: f64, rounding: Rounding) -> f64 {
    let (large, small) = if a.abs() >= b.abs() { (a, b) } else { (b, a) };
    let nearest = a + b;
    // On overflow the remainder is the opposite infinity, which points back to the largest double.
    sign_zero(redirect(nearest, small - (nearest - large), rounding), a, b, rounding)
}

/// `a * b`, rounded to a double.
pub fn product_of_doubles(a: f64, b: f64, rounding: Rounding) -> f64 {
    let nearest = a * b;
    // Scaled to near 1, where the remainder cannot underflow.
    let ((a, a_exponent), (b, b_exponent)) = (libm::frexp(a), libm::frexp(b));
    redirect(nearest, a.mul_add(b, -libm::scalbn(nearest, -a_exponent - b_exponent)), rounding)
}

/// Moves the nearest double to its neighbour, if that is where `rounding` goes.
fn redirect(nearest: f64, remainder: f64, rounding: Rounding) -> f64 {
    match rounding {
        Rounding::Up if remainder > 0.0 => nearest.next_up(),
        Rounding::Down if remainder < 0.0 => nearest.next_down(),
        Rounding::Zero if remainder > 0.0 && nearest < 0.0 => nearest.next_up(),
        Rounding::Zero if remainder < 0.0 && nearest > 0.0 => nearest.next_down(),
        _ => nearest,
    }
}
