//! The scalar fallback for floating-point instructions, which handles every format and rare form.

use super::form::Form;
use crate::error::Result;
use crate::numeric::{Format, Rounding, saturate};
use crate::program::Action;
use crate::syntax::ast::Type;

/// The modifiers that act on operands as they are read, and on a result as it is written.
#[derive(Clone, Copy, PartialEq)]
pub struct Finish {
    pub rounding: Rounding,
    pub ftz: bool,
    pub sat: bool,
    pub relu: bool,
}

impl Finish {
    pub fn plain(ftz: bool) -> Self {
        Self { rounding: Rounding::Nearest, ftz, sat: false, relu: false }
    }

    pub fn is_plain(self) -> bool {
        self == Self::plain(self.ftz)
    }

    pub fn read(self, format: Format, bits: u64) -> f64 {
        format.value(if self.ftz { format.flush(bits) } else { bits })
    }

    pub fn write(self, format: Format, x: f64) -> u64 {
        let x = if self.sat { saturate(x) } else { x };
        let bits = format.round(if self.relu && x <= 0.0 { 0.0 } else { x }, self.rounding);
        if self.ftz { format.flush(bits) } else { bits }
    }
}

impl Form<'_> {
    /// Applies `function` to each element of `arity` operands. It must be exact, or round to odd.
    pub fn elementwise(
        &mut self,
        ty: Type,
        arity: usize,
        finish: Finish,
        function: impl Fn([f64; 3]) -> f64 + Send + Sync + 'static,
    ) -> Result<Action> {
        let Some(format) = Format::of(ty) else { return self.refuse() };
        self.scalar(ty, &[ty; 3][..arity], move |[a, b, c, _]| {
            let element = |shift| {
                finish.write(format, function([a, b, c].map(|bits| finish.read(format, bits >> shift))))
                    << shift
            };
            (0..ty.bits()).step_by(format.bits() as usize).map(element).sum()
        })
    }
}
