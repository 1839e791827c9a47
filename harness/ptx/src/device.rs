//! A card and its memory.

use std::collections::HashMap;
use std::fmt;

use crate::card::Card;
use crate::kernel::Kernel;
use crate::launch::{Launch, Options, Refusal};
use crate::machine::{Geometry, Machine};
use crate::memo::Memo;
use crate::memory::Memory;
use crate::program::{Global, Relocation};
use crate::report::Report;

/// The first address and the stride of module variables, clear of what [`Memory::allocate`] returns.
const FIRST_VARIABLE: u64 = 0x6000_0000_0000_0000;
const VARIABLE_SPACING: u64 = 1 << 36;

/// A card and its memory. Keep one for many launches: it reuses its register files and shadow memory.
///
/// A module's `.global` and `.const` variables are buffers of their own. Each is made when a launch first
/// needs it, and keeps its contents for as long as it stays in `memory`.
pub struct Device {
    pub card: Card,
    pub memory: Memory,
    /// By module and name.
    variables: HashMap<(u64, String), u64>,
    machine: Machine,
}

impl Device {
    pub fn new(card: Card) -> Self {
        Self { card, memory: Memory::default(), variables: HashMap::new(), machine: Machine::default() }
    }

    /// A device that memoises its latest launches, and replays one that recurs with the same inputs. Memory
    /// and reports are the same as without the memo.
    pub fn with_memo(card: Card) -> Self {
        let mut device = Self::new(card);
        device.machine.memo = Some(Memo::default());
        device
    }

    /// The number of memo hits.
    pub fn launches_recalled(&self) -> u64 {
        self.machine.memo.as_ref().map_or(0, |memo| memo.hits)
    }

    /// Runs a kernel to its end, or to its fault.
    pub fn launch(&mut self, kernel: &Kernel, launch: &Launch, options: &Options) -> Result<Report, Refusal> {
        let geometry = Geometry::new(&self.card, kernel.signature(), launch)?;
        let globals = self.load_variables(kernel);
        Ok(self.machine.launch(
            &kernel.program,
            geometry,
            &launch.params,
            &globals,
            &mut self.memory,
            *options,
        ))
    }

    /// The address of each variable that the kernel reaches.
    fn load_variables(&mut self, kernel: &Kernel) -> Vec<u64> {
        let globals = &kernel.program.globals;
        let place = |global: &Global| {
            let next = FIRST_VARIABLE + self.variables.len() as u64 * VARIABLE_SPACING;
            *self.variables.entry((kernel.module, global.name.clone())).or_insert(next)
        };
        let addresses: Vec<u64> = globals.iter().map(place).collect();
        for (global, &address) in globals.iter().zip(&addresses) {
            // Allocation fails if the variable is already loaded.
            if self.memory.allocate_at(address, global.len).is_ok() {
                let mut bytes = global.initial.clone();
                bytes.resize(global.len, 0);
                for Relocation { at, target, offset } in &global.relocations {
                    bytes[*at..][..8]
                        .copy_from_slice(&addresses[*target].wrapping_add_signed(*offset).to_le_bytes());
                }
                self.memory.write(address, &bytes).expect("the buffer has this length");
            }
        }
        addresses
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Device").field("card", &self.card.name).finish_non_exhaustive()
    }
}
