//! Probe readings, accumulated over many calls.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use samplegate_ptx::{Reading, Readings};

#[derive(Default)]
pub struct Seen {
    /// For each probe and outcome: the first call that produced it, as the caller numbers them, and its
    /// operands.
    first: BTreeMap<(u32, bool), (usize, [f64; 2])>,
    /// The probes whose operands were not always the same.
    varied: BTreeSet<u32>,
    pub files: BTreeSet<String>,
}

impl Seen {
    /// Returns whether the call added coverage.
    pub fn add(&mut self, call: usize, readings: &Readings) -> bool {
        let known = self.first.len();
        for (probe, outcome, operands) in readings.iter() {
            if self.first.entry((probe, outcome)).or_insert((call, operands)).1 != operands {
                self.varied.insert(probe);
            }
        }
        self.first.len() > known
    }

    pub fn first(&self, probe: u32, outcome: bool) -> Option<usize> {
        self.first.get(&(probe, outcome)).map(|&(call, _)| call)
    }

    /// The first call in which any of these probes fired.
    pub fn any_of(&self, probes: Range<u32>) -> Option<usize> {
        self.first.range((probes.start, false)..(probes.end, false)).map(|(_, &(call, _))| call).min()
    }

    pub fn fired(&self, probe: u32) -> Option<usize> {
        self.any_of(probe..probe + 1)
    }

    pub fn has_had_numbers(&self, probe: u32) -> bool {
        let mut outcomes = self.first.range((probe, false)..=(probe, true));
        self.varied.contains(&probe) || outcomes.any(|(_, &(_, operands))| Reading::are_numbers(operands))
    }

    /// Whether the probe always had this outcome, with the same operands.
    pub fn is_stuck_at(&self, probe: u32, outcome: bool) -> bool {
        self.first(probe, outcome).is_some()
            && self.first(probe, !outcome).is_none()
            && !self.varied.contains(&probe)
    }
}
