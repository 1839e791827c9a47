//! What the `probe` instruction records. It is no part of PTX: an instrumented source emits it as inline assembly.
//!
//! `probe ID;` records that a thread reached it. `probe ID, outcome;` adds a condition's outcome as a `.b32`,
//! and `probe ID, outcome, left, right;` adds a comparison's operands as `.f64`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Infinities and NaN are clamped to this, so that operands can be subtracted and written as JSON.
const LARGEST: f64 = 1e300;

/// For the outcomes false and true: the closest operands that gave it, if any did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reading([Option<[f64; 2]>; 2]);

impl Reading {
    pub fn of(&self, outcome: bool) -> Option<[f64; 2]> {
        self.0[usize::from(outcome)]
    }

    /// Missing or non-numeric operands are recorded at the maximum distance.
    pub fn are_numbers([left, right]: [f64; 2]) -> bool {
        left.abs() < LARGEST && right.abs() < LARGEST
    }

    #[inline]
    pub fn record(&mut self, outcome: bool, [left, right]: [f64; 2]) {
        let left = if left.is_nan() { -LARGEST } else { left.clamp(-LARGEST, LARGEST) };
        let right = if right.is_nan() { LARGEST } else { right.clamp(-LARGEST, LARGEST) };
        let closest = &mut self.0[usize::from(outcome)];
        if closest.is_none_or(|[a, b]| (left - right).abs() < (a - b).abs()) {
            *closest = Some([left, right]);
        }
    }
}

/// By the probe's id.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<(u32, Reading)>", into = "Vec<(u32, Reading)>")]
pub struct Readings(pub BTreeMap<u32, Reading>);

impl Readings {
    pub fn of(&self, probe: u32, outcome: bool) -> Option<[f64; 2]> {
        self.0.get(&probe)?.of(outcome)
    }

    pub fn has(&self, probe: u32) -> bool {
        self.0.contains_key(&probe)
    }

    pub fn entry(&mut self, probe: u32) -> &mut Reading {
        self.0.entry(probe).or_default()
    }

    /// Each probe and outcome that was seen, with its operands.
    pub fn iter(&self) -> impl Iterator<Item = (u32, bool, [f64; 2])> {
        self.0.iter().flat_map(|(&probe, reading)| {
            [false, true].into_iter().filter_map(move |outcome| Some((probe, outcome, reading.of(outcome)?)))
        })
    }

    pub fn merge(&mut self, other: &Self) {
        other.iter().for_each(|(probe, outcome, operands)| self.entry(probe).record(outcome, operands));
    }
}

impl From<Vec<(u32, Reading)>> for Readings {
    fn from(readings: Vec<(u32, Reading)>) -> Self {
        Self(readings.into_iter().collect())
    }
}

impl From<Readings> for Vec<(u32, Reading)> {
    fn from(readings: Readings) -> Self {
        readings.0.into_iter().collect()
    }
}
