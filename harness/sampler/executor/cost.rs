//! From the executor's counts to the stored ones.

use evidence::Launched;
use samplegate_ptx::{Card, Counts, Footprint, Kernel, Launch};

pub const SECTOR_BYTES: u64 = 32;

pub fn of_launch(label: &str, card: &Card, kernel: &Kernel, launch: &Launch, counts: Counts) -> Launched {
    let threads = launch.block.iter().product();
    let shared_bytes = kernel.signature().static_shared + launch.dynamic_shared;
    Launched {
        kernel: label.into(),
        blocks: counts.blocks,
        threads,
        shared_bytes,
        resident_blocks: card.occupancy(Footprint { threads, shared_bytes }),
        sectors: counts.global_sectors,
        sectors_read: counts.global_sectors_read,
        warp_instructions: counts.warp_instructions,
        atomics: counts.atomics,
        contended_atomics: counts.contended_atomics,
        barriers: counts.barriers,
        longest_block: counts.longest_block,
    }
}

/// The cost of a memset or memcpy, which the driver performs without any PTX.
pub fn of_transfer(name: &str, bytes_read: usize, bytes_written: usize) -> Launched {
    let [read, written] = [bytes_read, bytes_written].map(|bytes| (bytes as u64).div_ceil(SECTOR_BYTES));
    Launched { kernel: name.into(), sectors: read + written, sectors_read: read, ..Launched::default() }
}
