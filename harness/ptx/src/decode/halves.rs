//! The common 64-bit integer operations, on the two words of each lane.
//!
//! A register's halves are stored separately, and joining them costs several times as much as the operation.

use super::bits::Shift;
use super::form::Form;
use super::lanewise::compute;
use crate::error::Result;
use crate::lanes::Lanes;
use crate::program::{Action, Registers, Value};
use crate::simd;
use crate::syntax::ast::Type;

/// A 64-bit integer, as its low and its high word.
pub struct Halves;

impl Value for Halves {
    type Item = [u32; 2];
    const TYPE: Type = Type::Bits(64);
    const WIDE: bool = true;

    #[inline(always)]
    fn join(low: u32, high: u32) -> [u32; 2] {
        [low, high]
    }

    #[inline(always)]
    fn split([low, high]: [u32; 2]) -> (u32, u32) {
        (low, high)
    }
}

#[inline(always)]
pub fn sum(a: [u32; 2], b: [u32; 2]) -> [u32; 2] {
    [a[0].wrapping_add(b[0]), a[1].wrapping_add(b[1]).wrapping_add((a[0] > !b[0]).into())]
}

#[inline(always)]
pub fn difference(a: [u32; 2], b: [u32; 2]) -> [u32; 2] {
    [a[0].wrapping_sub(b[0]), a[1].wrapping_sub(b[1]).wrapping_sub((a[0] < b[0]).into())]
}

/// Of the three terms of the high word, those that do not apply are shifted by 32 or more, and so are 0.
#[inline(always)]
pub fn left([low, high]: [u32; 2], by: u32) -> [u32; 2] {
    [low.left(by), high.left(by) | low.right(32_u32.wrapping_sub(by)) | low.left(by.wrapping_sub(32))]
}

/// For an unsigned number.
#[inline(always)]
pub fn right([low, high]: [u32; 2], by: u32) -> [u32; 2] {
    [low.right(by) | high.left(32_u32.wrapping_sub(by)) | high.right(by.wrapping_sub(32)), high.right(by)]
}

#[inline(always)]
pub fn is_less<const SIGNED: bool>(a: [u32; 2], b: [u32; 2]) -> bool {
    let by_high = if SIGNED { (a[1] as i32) < b[1] as i32 } else { a[1] < b[1] };
    by_high | (a[1] == b[1]) & (a[0] < b[0])
}

/// The low and high words of each lane's product. Even and odd lanes are multiplied separately, to avoid
/// shuffles.
#[inline(always)]
fn products<const SIGNED: bool>(a: &Lanes, b: &Lanes) -> [Lanes; 2] {
    const LOW: u64 = u32::MAX as u64;
    let extended = |word: u64| if SIGNED { word as i32 as u64 } else { word & LOW };
    let (a, b) = (simd::to_pairs(a.0), simd::to_pairs(b.0));
    let (mut low, mut high) = (a, b);
    for pair in 0..a.len() {
        let even = extended(a[pair]).wrapping_mul(extended(b[pair]));
        let odd = extended(a[pair] >> 32).wrapping_mul(extended(b[pair] >> 32));
        (low[pair], high[pair]) = (even & LOW | odd << 32, even >> 32 | odd & !LOW);
    }
    [Lanes(simd::from_pairs(low)), Lanes(simd::from_pairs(high))]
}

/// `mul.hi` on words.
pub fn high_product<const SIGNED: bool>(form: &mut Form<'_>) -> Result<Action> {
    let (output, a, b) = (form.output(Type::B32)?.low, form.input_word()?, form.input_word()?);
    Ok(compute(
        #[inline(always)]
        move |registers, mask| {
            let [_, high] = products::<SIGNED>(registers.read(a), registers.read(b));
            registers.write(output, &high, mask);
        },
    ))
}

/// `mul.wide` on words, and `mad.wide` if it `ADDS`.
pub fn wide_product<const SIGNED: bool, const ADDS: bool>(form: &mut Form<'_>) -> Result<Action> {
    let (output, a, b) = (form.output(Halves::TYPE)?, form.input_word()?, form.input_word()?);
    let addend = if ADDS { form.input(Halves::TYPE)? } else { output };
    Ok(compute(
        #[inline(always)]
        move |registers, mask| {
            let mut result = products::<SIGNED>(registers.read(a), registers.read(b));
            if ADDS {
                let addend = registers.column::<Halves>(addend);
                result = Registers::tabulate::<Halves>(
                    #[inline(always)]
                    |lane| sum([result[0][lane], result[1][lane]], addend(lane)),
                );
            }
            registers.put::<Halves>(output, &result, mask);
        },
    ))
}

/// `mul.lo` on 64 bits.
pub fn low_product(form: &mut Form<'_>) -> Result<Action> {
    let (output, a, b) = (form.output(Halves::TYPE)?, form.input(Halves::TYPE)?, form.input(Halves::TYPE)?);
    Ok(compute(
        #[inline(always)]
        move |registers, mask| {
            let (a_low, b_low) = (registers.read(a.low), registers.read(b.low));
            let (a_high, b_high) = (registers.read(a.high), registers.read(b.high));
            let [low, carried] = products::<false>(a_low, b_low);
            let high = Lanes::from_fn(
                #[inline(always)]
                |lane| {
                    let cross = a_low[lane].wrapping_mul(b_high[lane]);
                    carried[lane].wrapping_add(cross).wrapping_add(a_high[lane].wrapping_mul(b_low[lane]))
                },
            );
            registers.put::<Halves>(output, &[low, high], mask);
        },
    ))
}
