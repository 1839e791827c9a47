//! The hardware limits of each modelled GPU.

const KIB: u32 = 1024;

/// A GPU's limits, as `cudaDeviceGetAttribute` reports them. Sizes are in bytes.
///
/// Override a field to model another card: `Card { sm_count: 32, ..Card::H100 }`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Card {
    pub name: &'static str,
    /// Major and minor.
    pub compute_capability: (u32, u32),
    pub sm_count: u32,
    /// Static and dynamic shared memory of a block, for a kernel that has opted in to more than the default.
    pub shared_per_block_opt_in: u32,
    pub shared_per_sm: u32,
    pub threads_per_sm: u32,
    pub blocks_per_sm: u32,
    /// Blocks in a cluster, for a kernel that has opted in to more than the portable size.
    pub cluster_blocks_opt_in: u32,
}

/// The SM resources that one block needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Footprint {
    pub threads: u32,
    /// Static and dynamic together.
    pub shared_bytes: u32,
}

impl Card {
    pub const WARP_SIZE: u32 = 32;
    pub const THREADS_PER_BLOCK: u32 = 1024;
    pub const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
    pub const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];
    pub const REGISTERS_PER_SM: u32 = 64 * KIB;
    /// Static and dynamic shared memory of a block, without opting in to more.
    pub const SHARED_PER_BLOCK: u32 = 48 * KIB;
    /// The shared memory that the driver reserves on an SM for each resident block.
    pub const SHARED_RESERVED_PER_BLOCK: u32 = KIB;
    pub const PORTABLE_CLUSTER_BLOCKS: u32 = 8;

    pub const RTX_PRO_6000: Self = Self {
        name: "NVIDIA RTX PRO 6000 Blackwell",
        compute_capability: (12, 0),
        sm_count: 188,
        shared_per_block_opt_in: 99 * KIB,
        shared_per_sm: 100 * KIB,
        threads_per_sm: 1536,
        blocks_per_sm: 24,
        cluster_blocks_opt_in: 8,
    };
    pub const B200: Self =
        Self { name: "NVIDIA B200", compute_capability: (10, 0), sm_count: 148, ..Self::H100 };
    pub const H100: Self = Self {
        name: "NVIDIA H100",
        compute_capability: (9, 0),
        sm_count: 132,
        shared_per_block_opt_in: 227 * KIB,
        shared_per_sm: 228 * KIB,
        threads_per_sm: 2048,
        blocks_per_sm: 32,
        cluster_blocks_opt_in: 16,
    };
    /// The default comes first.
    pub const ALL: [Self; 3] = [Self::RTX_PRO_6000, Self::B200, Self::H100];

    /// The number in `sm_120`.
    pub fn architecture(&self) -> u32 {
        self.compute_capability.0 * 10 + self.compute_capability.1
    }

    /// How many such blocks one SM holds at once.
    ///
    /// Registers are not counted, since only ptxas allocates them. A real GPU may therefore hold fewer.
    pub fn occupancy(&self, block: Footprint) -> u32 {
        const SHARED_GRANULE: u32 = 128;
        if !(1..=Self::THREADS_PER_BLOCK).contains(&block.threads)
            || block.shared_bytes > self.shared_per_block_opt_in
        {
            return 0;
        }
        let threads = block.threads.next_multiple_of(Self::WARP_SIZE);
        let shared = (block.shared_bytes + Self::SHARED_RESERVED_PER_BLOCK).next_multiple_of(SHARED_GRANULE);
        self.blocks_per_sm.min(self.threads_per_sm / threads).min(self.shared_per_sm / shared)
    }

    /// The limit that registers put on occupancy, given ptxas's count for each thread.
    pub fn blocks_by_registers(threads: u32, registers: u32) -> u32 {
        // Each SM partition has its own register file, and allocates it to warps in fixed-size units.
        const PARTITIONS: u32 = 4;
        const GRANULE: u32 = 256;
        let of_warp = (registers.max(1) * Self::WARP_SIZE).next_multiple_of(GRANULE);
        PARTITIONS * (Self::REGISTERS_PER_SM / PARTITIONS / of_warp)
            / threads.div_ceil(Self::WARP_SIZE).max(1)
    }

    /// How many such blocks the whole card holds at once.
    pub fn resident_blocks(&self, block: Footprint) -> u64 {
        u64::from(self.occupancy(block)) * u64::from(self.sm_count)
    }
}

impl Default for Card {
    fn default() -> Self {
        Self::RTX_PRO_6000
    }
}
