//! Line and branch coverage, and the branch distance of each comparison.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::source::Location;

/// What one launch reached, or several after [`merge`](Self::merge).
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Coverage {
    /// The location of each instruction that some thread ran with its guard true, and of each branch reached.
    pub lines: BTreeSet<Location>,
    /// Each guarded instruction, `selp` and `setp` reached. Triton's `tl.where` and masks have no branch.
    pub branches: BTreeMap<Site, Sides>,
    /// Each `setp` reached, under [`Observe::Comparisons`](crate::Observe::Comparisons).
    pub comparisons: BTreeMap<Site, Comparison>,
}

/// One instruction of one kernel.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Site {
    /// Its position in the kernel.
    pub index: u32,
    pub kernel: Arc<str>,
    pub location: Location,
}

/// The values that a predicate took, over all threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sides {
    pub when_true: bool,
    pub when_false: bool,
}

/// The closest operands that gave each result. Where one is `None`, the other is the nearest miss.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Comparison {
    pub when_true: Option<Operands>,
    pub when_false: Option<Operands>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Operands {
    pub left: Number,
    pub right: Number,
    /// The branch distance: the difference of two integers, or the ulps between two floats. `u64::MAX` with a
    /// NaN.
    pub distance: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Signed(i64),
    Unsigned(u64),
    Float(f64),
}

impl Coverage {
    /// Adds what `other` reached. True if that is a new line or a new side.
    pub fn merge(&mut self, other: &Self) -> bool {
        let known = self.lines.len();
        self.lines.extend(other.lines.iter().cloned());
        let mut grew = self.lines.len() > known;
        for (site, sides) in &other.branches {
            let seen = self.branches.entry(site.clone()).or_default();
            let before = *seen;
            seen.when_true |= sides.when_true;
            seen.when_false |= sides.when_false;
            grew |= *seen != before;
        }
        for (site, comparison) in &other.comparisons {
            let seen = self.comparisons.entry(site.clone()).or_default();
            comparison.when_true.into_iter().for_each(|operands| seen.record(true, operands));
            comparison.when_false.into_iter().for_each(|operands| seen.record(false, operands));
        }
        grew
    }
}

impl Comparison {
    /// The closest operands of a comparison that has only ever gone one way.
    pub fn nearest_miss(&self) -> Option<Operands> {
        self.when_true.xor(self.when_false)
    }

    pub(crate) fn record(&mut self, result: bool, operands: Operands) {
        let closest = if result { &mut self.when_true } else { &mut self.when_false };
        if closest.is_none_or(|closest| operands.distance < closest.distance) {
            *closest = Some(operands);
        }
    }
}
