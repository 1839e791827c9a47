//! Turns a function of one thread's operands into an action on a whole warp.

use super::form::Form;
use crate::error::Result;
use crate::lanes::{self, Lanes, Mask};
use crate::program::{Action, Flow, Pair, Registers, Slot, Value};
use crate::simd;
use crate::syntax::ast::Type;

/// `lanewise!(form, |a: u32, b: u32| -> u32 { a ^ b })` consumes a destination and a source for each
/// parameter, and gives a vector loop. The types are [`Value`]s. The body runs in inactive lanes too, on
/// whatever they hold, so it must not panic.
macro_rules! lanewise {
    ($form:expr, |$($input:ident: $Input:ty),+| -> $Output:ty $body:block) => {{
        use $crate::program::{Registers, Value};
        let output = $form.output(<$Output>::TYPE)?;
        $(let $input = $form.input(<$Input>::TYPE)?;)+
        Ok($crate::decode::lanewise::compute(
            #[inline(always)]
            move |registers, mask| {
                let result = {
                    $(let $input = registers.column::<$Input>($input);)+
                    Registers::tabulate::<$Output>(
                        #[inline(always)]
                        |lane| {
                            $(let $input = $input(lane);)+
                            $body
                        },
                    )
                };
                registers.put::<$Output>(output, &result, mask);
            },
        ))
    }};
}

/// Expands `$body` once for each listed type, with `$T` naming it, and refuses any other.
macro_rules! by_type {
    ($form:expr, $ty:expr, $T:ident in [$($pattern:pat => $Type:ty),+ $(,)?], $body:expr) => {
        match $ty {
            $($pattern => {
                type $T = $Type;
                $body
            })+
            #[allow(unreachable_patterns)]
            _ => $form.refuse(),
        }
    };
}

/// For operations that depend on both size and sign.
macro_rules! by_integer {
    ($form:expr, $ty:expr, $T:ident, $body:expr) => {
        by_type!($form, ($ty.is_signed(), $ty.bits()), $T in [
            (false, 16) => u16, (false, 32) => u32, (false, 64) => u64,
            (true, 16) => i16, (true, 32) => i32, (true, 64) => i64,
        ], $body)
    };
}

/// For operations whose low bits depend only on the operands' low bits.
macro_rules! by_width {
    ($form:expr, $ty:expr, $T:ident, $body:expr) => {
        by_type!($form, $ty.bits(), $T in [16 | 32 => u32, 64 => u64], $body)
    };
}

/// For `f32`, with and without `.ftz`.
macro_rules! by_flush {
    ($form:expr, $ftz:expr, $T:ident, $body:expr) => {
        by_type!($form, $ftz, $T in [
            false => $crate::program::F32<false>, true => $crate::program::F32<true>,
        ], $body)
    };
}

pub fn compute(body: impl Fn(&mut Registers, Mask) + Send + Sync + 'static) -> Action {
    Action::Compute(simd::compile(body))
}

/// A no-op.
pub fn nothing() -> Action {
    Action::Compute(Box::new(|_, _| {}))
}

type Scalar = Box<dyn Fn([u64; 4]) -> u64 + Send + Sync>;

impl Form<'_> {
    /// The scalar fallback, for rare instructions. An input's bits beyond its type's width are unspecified.
    pub fn scalar(
        &mut self,
        output: Type,
        inputs: &[Type],
        function: impl Fn([u64; 4]) -> u64 + Send + Sync + 'static,
    ) -> Result<Action> {
        let output = self.output(output)?;
        let inputs = inputs.iter().map(|&ty| self.input(ty)).collect::<Result<_>>()?;
        Ok(scalar(output, inputs, Box::new(function)))
    }

    /// One or two register moves, each given as `[to, from]`.
    pub fn copy(&mut self, moves: &[[Slot; 2]]) -> Action {
        let moves: Vec<_> = moves.iter().copied().filter(|&[to, _]| to != Slot::SINK).collect();
        self.flow = Some(Flow::Copy(moves.iter().map(|slots| slots.map(Into::into)).collect()));
        match moves[..] {
            [[to, from]] => compute(
                #[inline(always)]
                move |registers, mask| registers.write(to, &registers.read(from).clone(), mask),
            ),
            [[low, from_low], [high, from_high]] => compute(
                #[inline(always)]
                move |registers, mask| {
                    let halves = [*registers.read(from_low), *registers.read(from_high)];
                    registers.put::<u64>(Pair { low, high }, &halves, mask);
                },
            ),
            _ => nothing(),
        }
    }
}

pub fn scalar(output: Pair, inputs: Vec<Pair>, function: Scalar) -> Action {
    Action::Compute(Box::new(move |registers, mask| {
        let of_lane = |lane| {
            let mut operands = [0; 4];
            for (operand, &input) in operands.iter_mut().zip(&inputs) {
                *operand = registers.column::<u64>(input)(lane);
            }
            u64::split(function(operands))
        };
        let is_uniform = |slot: Slot| {
            let words = registers.read(slot);
            words.matches(|_| words[0])
        };
        // Most divisions are of sizes and block indices, which are warp-uniform.
        let first = of_lane(lanes::first(mask));
        let (mut low, mut high) = (Lanes::splat(first.0), Lanes::splat(first.1));
        if !inputs.iter().all(|input| is_uniform(input.low) && is_uniform(input.high)) {
            lanes::each(mask).skip(1).for_each(|lane| (low[lane], high[lane]) = of_lane(lane));
        }
        registers.put::<u64>(output, &[low, high], mask);
    }))
}
