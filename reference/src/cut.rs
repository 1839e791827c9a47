//! The set of tokens that a row keeps.

/// Which tokens of a row survive. They form a prefix of the ranking, so the last one identifies the set.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cut {
    pub(crate) kept: usize,
    /// What logits are divided by before they are ranked.
    pub(crate) divisor: f32,
    /// The lowest logit that survives, after that division.
    pub(crate) floor: f32,
    /// The highest id that survives among the tokens at `floor`.
    pub(crate) last_id: u32,
}

impl Cut {
    /// How many tokens survive: at least one.
    #[must_use]
    pub const fn kept(&self) -> usize {
        self.kept
    }

    /// The lowest logit that survives, after the temperature unless that comes last.
    #[must_use]
    pub const fn lowest_logit(&self) -> f32 {
        self.floor
    }

    /// Whether a token survives. `logit` is its logit as given, before the temperature.
    #[must_use]
    #[inline]
    pub fn keeps(&self, id: usize, logit: f32) -> bool {
        let ranked = logit / self.divisor;
        (ranked > self.floor) | ((ranked == self.floor) & (id <= self.last_id as usize))
    }

    /// The ids that survive, ascending. `logits` is the row that was cut.
    #[must_use]
    pub fn kept_ids(&self, logits: &[f32]) -> Vec<u32> {
        (0..logits.len()).filter(|&id| self.keeps(id, logits[id])).map(|id| id as u32).collect()
    }

    /// Sets the logits that do not survive to -inf, and leaves the others as they are.
    pub fn mask(&self, logits: &mut [f32]) {
        for (id, logit) in logits.iter_mut().enumerate() {
            *logit = if self.keeps(id, *logit) { *logit } else { f32::NEG_INFINITY };
        }
    }
}
