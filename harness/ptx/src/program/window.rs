//! The generic address space. Each state space except global memory owns one value of the high word.
//!
//! Buffers lie below 2⁶³, so none can overlap a window.

use crate::report::Space;

const SHARED: u32 = 0xA000_0000;
const LOCAL: u32 = 0xB000_0000;
const PARAM: u32 = 0xC000_0000;

/// Shared memory starts after the driver's reserved kilobyte, as on a GPU, so a null pointer is out of
/// bounds.
pub const SHARED_START: u32 = 1024;

/// From this bit up, a shared address names a block of the cluster: 0 for the thread's own, else rank + 1.
pub const RANK_SHIFT: u32 = 24;
pub const OFFSET_MASK: u32 = (1 << RANK_SHIFT) - 1;

/// The high word of the space's generic addresses.
#[inline(always)]
pub fn of(space: Space) -> Option<u32> {
    match space {
        Space::Global => None,
        Space::Shared => Some(SHARED),
        Space::Local => Some(LOCAL),
        Space::Param => Some(PARAM),
    }
}

/// The space of a generic address with this high word.
#[inline(always)]
pub fn space(high: u32) -> Space {
    match high {
        SHARED => Space::Shared,
        LOCAL => Space::Local,
        PARAM => Space::Param,
        _ => Space::Global,
    }
}
