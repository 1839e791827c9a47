//! One access, packed into a word of shadow memory.

use crate::program::Site;

/// From the high bits down: the block's serial number plus one, the block's logical time, the thread, whether
/// its warp had diverged, and the site. Zero means no access.
///
/// In this order, one subtraction tells whether an access came from this block before its last barrier.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp(pub u64);

const DIVERGED: u64 = 1 << Site::BITS;
const THREAD_SHIFT: u32 = Site::BITS + 1;
const THREAD_BITS: u32 = 10;
const TIME_SHIFT: u32 = THREAD_SHIFT + THREAD_BITS;

impl Stamp {
    pub const NONE: Self = Self(0);

    pub fn site(self) -> usize {
        (self.0 % DIVERGED) as usize
    }

    pub fn had_diverged(self) -> bool {
        self.0 & DIVERGED != 0
    }

    pub fn thread(self) -> usize {
        (self.0 >> THREAD_SHIFT) as usize % (1 << THREAD_BITS)
    }

    /// The same access by the thread `lanes` further on.
    #[inline(always)]
    pub fn lane(self, lanes: usize) -> Self {
        Self(self.0 + ((lanes as u64) << THREAD_SHIFT))
    }
}

/// How a launch divides a stamp's bits between the block and the time. Fewer blocks leave more bits for time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Packing {
    time_bits: u32,
}

/// How far apart two threads are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Distance {
    Warp,
    Block,
    Grid,
}

impl Packing {
    pub fn new(blocks: u64) -> Self {
        let block_bits = (u64::BITS - blocks.leading_zeros()).min(32);
        Self { time_bits: (u64::BITS - TIME_SHIFT - block_bits).min(31) }
    }

    pub fn last_time(self) -> u32 {
        (1 << self.time_bits) - 1
    }

    /// The least stamp of this block at this time.
    #[inline(always)]
    pub fn start(self, serial: u32, time: u32) -> u64 {
        (((u64::from(serial) + 1) << self.time_bits) + u64::from(time)) << TIME_SHIFT
    }

    #[inline(always)]
    pub fn stamp(self, serial: u32, time: u32, thread: usize, diverged: bool, site: u32) -> Stamp {
        Stamp(self.start(serial, time) + u64::from(diverged) * DIVERGED + u64::from(site)).lane(thread)
    }

    pub fn serial(self, stamp: Stamp) -> u32 {
        ((stamp.0 >> (TIME_SHIFT + self.time_bits)) as u32).wrapping_sub(1)
    }

    pub fn time(self, stamp: Stamp) -> u32 {
        (stamp.0 >> TIME_SHIFT) as u32 & self.last_time()
    }

    /// The mask of the bits that identify a thread. Masked, the XOR of two stamps grows with their
    /// [`Distance`].
    #[inline(always)]
    pub fn identity(self) -> u64 {
        u64::MAX << (TIME_SHIFT + self.time_bits) | ((1 << THREAD_BITS) - 1) << THREAD_SHIFT
    }

    pub fn distance(self, a: Stamp, b: Stamp) -> Distance {
        match ((a.0 ^ b.0) & self.identity()) >> THREAD_SHIFT {
            0..32 => Distance::Warp,
            32..1024 => Distance::Block,
            _ => Distance::Grid,
        }
    }
}
