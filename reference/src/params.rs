use crate::Error;

/// The filters of one row. The default switches all of them off.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Params {
    /// Logits are divided by this once, in float32. Zero is greedy: the same as `top_k = 1`.
    pub temperature: f32,
    /// At least 1. Any value from the vocabulary size up is off.
    pub top_k: u32,
    /// In (0, 1], where 1 is off.
    pub top_p: f32,
    /// In [0, 1], where 0 is off.
    pub min_p: f32,
}

impl Params {
    /// No filter, at temperature 1.
    pub const OFF: Self = Self { temperature: 1.0, top_k: u32::MAX, top_p: 1.0, min_p: 0.0 };

    /// Sets the temperature.
    #[must_use]
    pub const fn with_temperature(self, temperature: f32) -> Self {
        Self { temperature, ..self }
    }

    /// Sets top-k.
    #[must_use]
    pub const fn with_top_k(self, top_k: u32) -> Self {
        Self { top_k, ..self }
    }

    /// Sets top-p.
    #[must_use]
    pub const fn with_top_p(self, top_p: f32) -> Self {
        Self { top_p, ..self }
    }

    /// Sets min-p.
    #[must_use]
    pub const fn with_min_p(self, min_p: f32) -> Self {
        Self { min_p, ..self }
    }

    /// Checks that every value is in its range.
    ///
    /// # Errors
    /// Names the first value that is not.
    pub fn validate(&self) -> Result<(), Error> {
        if !(self.temperature.is_finite() && self.temperature >= 0.0) {
            Err(Error::Temperature(self.temperature))
        } else if self.top_k == 0 {
            Err(Error::TopK)
        } else if !(self.top_p > 0.0 && self.top_p <= 1.0) {
            Err(Error::TopP(self.top_p))
        } else if !(0.0..=1.0).contains(&self.min_p) {
            Err(Error::MinP(self.min_p))
        } else {
            Ok(())
        }
    }

    /// The same filters, with greedy spelled as `top_k = 1`, so that the temperature can be divided by.
    pub(crate) fn without_greedy(self) -> Self {
        if self.temperature == 0.0 { Self { temperature: 1.0, top_k: 1, ..self } } else { self }
    }
}

impl Default for Params {
    fn default() -> Self {
        Self::OFF
    }
}
