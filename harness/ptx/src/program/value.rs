//! How the bits of a register become a Rust value, and back.

use crate::numeric::{canonical, canonical_double, flush, half_to_single};
use crate::syntax::ast::Type;

pub trait Value: 'static {
    type Item: Copy;
    /// Decides the registers that fit, and what a literal means.
    const TYPE: Type;
    /// Whether it has a high word.
    const WIDE: bool = false;

    fn join(low: u32, high: u32) -> Self::Item;
    fn split(item: Self::Item) -> (u32, u32);
}

macro_rules! integers {
    ($($integer:ty),*) => {$(
        impl Value for $integer {
            type Item = Self;
 const TYPE: Type = Type::Bits(Self::BITS);
            const WIDE: bool = Self::BITS == 64;

            #[inline(always)]
            fn join(low: u32, high: u32) -> Self {
                if Self::WIDE { (u64::from(high) << 32 | u64::from(low)) as Self } else { low as Self }
            }

            #[inline(always)]
            fn split(item: Self) -> (u32, u32) {
                (item as u32, (item as u64 >> 32) as u32)
            }
        }
    )*};
}

integers!(u16, i16, u32, i32, u64, i64);

/// With `FTZ`, subnormal inputs and results become zero. A NaN result is the card's canonical one.
pub struct F32<const FTZ: bool>;

impl<const FTZ: bool> Value for F32<FTZ> {
    type Item = f32;
    const TYPE: Type = Type::F32;

    #[inline(always)]
    fn join(low: u32, _: u32) -> f32 {
        if FTZ { flush(f32::from_bits(low)) } else { f32::from_bits(low) }
    }

    #[inline(always)]
    fn split(item: f32) -> (u32, u32) {
        (canonical(if FTZ { flush(item) } else { item }), 0)
    }
}

pub struct F32x2<const FTZ: bool>;

impl<const FTZ: bool> Value for F32x2<FTZ> {
    type Item = [f32; 2];
    const TYPE: Type = Type::F32x2;
    const WIDE: bool = true;

    #[inline(always)]
    fn join(low: u32, high: u32) -> [f32; 2] {
        [F32::<FTZ>::join(low, 0), F32::<FTZ>::join(high, 0)]
    }

    #[inline(always)]
    fn split([low, high]: [f32; 2]) -> (u32, u32) {
        (F32::<FTZ>::split(low).0, F32::<FTZ>::split(high).0)
    }
}

pub struct F64;

impl Value for F64 {
    type Item = f64;
    const TYPE: Type = Type::F64;
    const WIDE: bool = true;

    #[inline(always)]
    fn join(low: u32, high: u32) -> f64 {
        f64::from_bits(u64::join(low, high))
    }

    #[inline(always)]
    fn split(item: f64) -> (u32, u32) {
        u64::split(canonical_double(item))
    }
}

/// Read as the `f32` of the same value.
pub struct F16;

impl Value for F16 {
    type Item = f32;
    const TYPE: Type = Type::F16;

    #[inline(always)]
    fn join(low: u32, _: u32) -> f32 {
        half_to_single(low)
    }

    fn split(item: f32) -> (u32, u32) {
        (crate::numeric::Format::F16.nearest(item.into()) as u32, 0)
    }
}

/// Read as the `f32` of the same value.
pub struct Bf16;

impl Value for Bf16 {
    type Item = f32;
    const TYPE: Type = Type::Bf16;

    #[inline(always)]
    fn join(low: u32, _: u32) -> f32 {
        f32::from_bits(low << 16)
    }

    #[inline(always)]
    fn split(item: f32) -> (u32, u32) {
        let bits = item.to_bits();
        (if item.is_nan() { 0x7FFF } else { bits.wrapping_add(0x7FFF + (bits >> 16 & 1)) >> 16 }, 0)
    }
}
