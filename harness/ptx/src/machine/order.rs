//! Implements each [`Schedule`]: which cluster starts next, which warp runs next, and for how long.

use super::geometry::{Geometry, volume};
use crate::launch::{Dim3, Schedule};

/// When a warp that is not blocked is preempted.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    /// At the first load, store or backward branch after this many instructions.
    pub quantum: u64,
    /// At a load after a store, and at a store after a load. All the warps of a block then finish their
    /// stores before any starts the loads that follow, as they nearly always do on a GPU.
    pub in_phases: bool,
}

pub struct Order {
    schedule: Schedule,
    state: u64,
}

/// SplitMix64's finaliser.
fn mix(x: u64) -> u64 {
    let x = (x ^ x >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let x = (x ^ x >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    x ^ x >> 31
}

impl Order {
    pub fn new(schedule: Schedule) -> Self {
        Self { schedule, state: if let Schedule::Seeded(seed) = schedule { mix(seed) } else { 0 } }
    }

    /// A number below `bound`, under a seeded schedule.
    fn random(&mut self, bound: u64) -> Option<u64> {
        matches!(self.schedule, Schedule::Seeded(_)).then(|| {
            self.state = self.state.wrapping_add(0x9E37_79B9_7F4A_7C15);
            mix(self.state) % bound
        })
    }

    pub fn pace(&mut self) -> Pace {
        match self.schedule {
            Schedule::Even => Pace { quantum: 1 << 10, in_phases: true },
            Schedule::Reversed => Pace { quantum: 1 << 20, in_phases: false },
            Schedule::Seeded(_) => Pace { quantum: 1 << self.random(16).unwrap_or(0), in_phases: false },
        }
    }

    /// One round: each of `count` warps or blocks, once.
    pub fn round(&mut self, count: usize) -> impl Iterator<Item = usize> + use<> {
        let start = self.random(count as u64).unwrap_or(0) as usize;
        let backwards = self.random(2).map_or(self.schedule == Schedule::Reversed, |coin| coin == 1);
        (start..start + count).map(move |step| {
            let place = if step < count { step } else { step - count };
            if backwards { count - 1 - place } else { place }
        })
    }

    /// Whether a runnable cluster yields to another.
    pub fn preempts(&mut self) -> bool {
        self.random(4) == Some(0)
    }

    /// How many clusters run at once when none waits for another. Few, so that they stay in cache.
    pub fn overlap(&self) -> usize {
        if let Schedule::Seeded(_) = self.schedule { 4 } else { 1 }
    }

    /// The `blockIdx` of the block with this serial number.
    ///
    /// Clusters are reordered only within a wave. A GPU starts them in order, and correct scans (decoupled
    /// look-back) wait for earlier blocks.
    pub fn block_index(&self, serial: u32, geometry: &Geometry) -> Dim3 {
        let (nth, rank) = (u64::from(serial / geometry.ranks()), serial % geometry.ranks());
        let place = nth % geometry.resident_clusters;
        let first = nth - place;
        let wave = geometry.resident_clusters.min(volume(geometry.clusters()) - first);
        let place = match self.schedule {
            Schedule::Even => place,
            Schedule::Reversed => wave - 1 - place,
            // A prime stride larger than any wave gives a permutation.
            Schedule::Seeded(seed) => {
                const PRIMES: [u64; 4] = [2_147_483_647, 2_147_483_629, 2_147_483_587, 2_147_483_579];
                let hash = mix(seed ^ mix(first + 1));
                (place * PRIMES[hash as usize % 4] + (hash >> 32)) % wave
            }
        };
        geometry.block_index(first + place, rank)
    }
}
