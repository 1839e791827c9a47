//! A card and its memory.

use crate::{Card, Kernel, Launch, Memory, Options, Refusal, Report};

/// A card and its memory. Keep one for many launches: it reuses its register files and shadow memory.
pub struct Device {
    pub card: Card,
    pub memory: Memory,
}

impl Device {
    pub fn new(card: Card) -> Self {
        Self { card, memory: Memory::default() }
    }

    /// Runs a kernel to its end, or to its fault.
    pub fn launch(&mut self, _: &Kernel, launch: &Launch, _: &Options) -> Result<Report, Refusal> {
        Err(Refusal::Grid(launch.grid))
    }
}
