//! What to launch, and how to run it.

/// Extents or indices along x, y and z.
pub type Dim3 = [u32; 3];

/// The arguments of `cuLaunchKernelEx`, and the function attributes that affect a launch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launch {
    /// In blocks, with or without clusters.
    pub grid: Dim3,
    pub block: Dim3,
    /// `None` takes the kernel's `.reqnctapercluster`, or else one block.
    pub cluster: Option<Dim3>,
    /// In bytes.
    pub dynamic_shared: u32,
    /// `cudaFuncAttributeMaxDynamicSharedMemorySize`, where the host has set it.
    pub max_dynamic_shared: Option<u32>,
    /// `cudaFuncAttributeNonPortableClusterSizeAllowed`.
    pub non_portable_cluster: bool,
    /// Every block must be resident at once.
    pub cooperative: bool,
    /// The bytes of each parameter, little-endian.
    pub params: Vec<Vec<u8>>,
}

impl Launch {
    pub fn new(grid: Dim3, block: Dim3) -> Self {
        Self {
            grid,
            block,
            cluster: None,
            dynamic_shared: 0,
            max_dynamic_shared: None,
            non_portable_cluster: false,
            cooperative: false,
            params: Vec::new(),
        }
    }

    /// Appends a parameter.
    #[must_use]
    pub fn param(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.params.push(bytes.into());
        self
    }
}

/// Why the driver would reject a launch.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("a grid of {0:?} blocks is empty or too large")]
    Grid(Dim3),
    #[error("a block of {0:?} threads is empty or too large")]
    Block(Dim3),
    #[error("a block of {block:?} threads breaks the kernel's launch bounds of {bounds:?}")]
    LaunchBounds { block: Dim3, bounds: Dim3 },
    #[error("a cluster of {cluster:?} blocks {reason}")]
    Cluster { cluster: Dim3, reason: &'static str },
    #[error("a block asks for {asked} bytes of shared memory, and may have {limit}")]
    SharedMemory { asked: u64, limit: u64 },
    #[error("a cooperative launch has {blocks} blocks, and the card holds {resident} at once")]
    Cooperative { blocks: u64, resident: u64 },
    #[error("the kernel takes parameters of {expected:?} bytes, and was given {given:?}")]
    Params { expected: Vec<usize>, given: Vec<usize> },
    #[error("the PTX is for sm_{target}, and the card is sm_{card}")]
    Architecture { target: u32, card: u32 },
}

/// The interleaving of warps and blocks. Every schedule is deterministic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Schedule {
    /// The warps of a block advance together, as on a GPU. Use this one to check outputs.
    #[default]
    Even,
    /// Adversarial: the last block and the last warp go first, and a warp runs until it blocks.
    Reversed,
    /// Adversarial: warps and blocks get time slices of random length, in random order.
    Seeded(u64),
}

/// How much goes into [`Report::coverage`](crate::Report::coverage). Each level includes the one before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Observe {
    #[default]
    Nothing,
    /// Lines, and the sides that branches and predicates took.
    Coverage,
    /// The operands of comparisons.
    Comparisons,
}

/// How to run a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    pub schedule: Schedule,
    /// Look for races and for uses of unwritten memory. The other hazards cost nothing, and are always found.
    pub check: bool,
    pub observe: Observe,
    /// The warp instructions that any one block may run before it counts as hung.
    pub budget: u64,
    /// Also count sectors read and contended atomics, which is slower.
    pub count_traffic: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            schedule: Schedule::Even,
            check: true,
            observe: Observe::Nothing,
            budget: 1 << 28,
            count_traffic: false,
        }
    }
}
