//! Floating-point arithmetic as PTX defines it, where that differs from Rust's.

pub mod approximate;
pub mod exact;
mod format;

pub use format::{Format, Rounding};

const SIGN: u32 = 1 << 31;

/// `.ftz`: a subnormal becomes the zero of its sign.
#[inline(always)]
pub fn flush(x: f32) -> f32 {
    let bits = x.to_bits();
    f32::from_bits(if bits & 0x7F80_0000 == 0 { bits & SIGN } else { bits })
}

/// The bits of a result. A GPU returns one canonical NaN, whatever the inputs.
#[inline(always)]
pub fn canonical(x: f32) -> u32 {
    if x.is_nan() { 0x7FFF_FFFF } else { x.to_bits() }
}

/// A GPU preserves the payload of an f64 NaN. CPUs differ on which operand's they keep, so the default NaN is
/// used.
#[inline(always)]
pub fn canonical_double(x: f64) -> u64 {
    if x.is_nan() { 0xFFF8_0000_0000_0000 } else { x.to_bits() }
}

/// `.sat`: into [0, 1], with NaN and -0 as 0.
#[inline(always)]
pub fn saturate(x: f64) -> f64 {
    if x > 0.0 { x.min(1.0) } else { 0.0 }
}

/// The value of the f16 in the low half of `bits`, without a branch.
#[inline(always)]
pub fn half_to_single(bits: u32) -> f32 {
    const REBIAS: u32 = (127 - 15) << 23;
    let magnitude = bits & 0x7FFF;
    let single = match magnitude {
        0..0x400 => (magnitude as i32 as f32 / (1 << 24) as f32).to_bits(),
        0x400..0x7C00 => (magnitude << 13) + REBIAS,
        _ => (magnitude << 13) + 2 * REBIAS,
    };
    f32::from_bits(single | (bits << 16 & SIGN))
}

macro_rules! extrema {
    ($float:ty, $min:ident, $max:ident) => {
        /// Ignores a NaN, and puts -0 below +0.
        #[inline(always)]
        pub fn $min(a: $float, b: $float) -> $float {
            let least = if a < b || b.is_nan() { a } else { b };
            if a == b { <$float>::from_bits(a.to_bits() | b.to_bits()) } else { least }
        }

        /// Ignores a NaN, and puts +0 above -0.
        #[inline(always)]
        pub fn $max(a: $float, b: $float) -> $float {
            let most = if a > b || b.is_nan() { a } else { b };
            if a == b { <$float>::from_bits(a.to_bits() & b.to_bits()) } else { most }
        }
    };
}

extrema!(f32, min, max);
extrema!(f64, min_double, max_double);
