//! What a launch did.

use std::fmt;
use std::ops::AddAssign;

use crate::coverage::Coverage;
use crate::launch::Dim3;
use crate::source::Location;

/// What a launch did, up to its end or its fault.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    /// What ended the launch early. Memory is as the kernel left it.
    pub fault: Option<Fault>,
    /// One example for each kind, space and source location, in the order found.
    pub hazards: Vec<Hazard>,
    pub counts: Counts,
    /// Empty unless [`Options::observe`](crate::Options::observe) asks for it.
    pub coverage: Coverage,
    /// Empty unless the kernel is instrumented.
    pub probes: crate::Readings,
    /// The base address of each buffer that the kernel stored to, in ascending order.
    pub stored: Vec<u64>,
    /// Whether an approximate instruction ran, such as `ex2.approx` or `div.full`, whose bits may differ on a
    /// GPU.
    pub approximate: bool,
    /// Whether the race checker's history filled up, so that later races were missed.
    pub races_incomplete: bool,
}

/// A thread, by its `blockIdx` and `threadIdx`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Thread {
    pub block: Dim3,
    pub index: Dim3,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Space {
    /// Constant memory too.
    Global,
    Shared,
    Local,
    Param,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum AccessKind {
    Read,
    Write,
    Atomic,
    Barrier,
}

/// One thread's part in a hazard.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Access {
    pub kind: AccessKind,
    pub location: Location,
    pub ptx_line: u32,
    pub thread: Thread,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum HazardKind {
    /// Two threads touched the same bytes, one changed them, and neither access happens before the other.
    Race,
    /// An uninitialised value decided a branch or an address, or was stored to global memory.
    Unwritten,
    /// An access outside every allocation. A load gives the poison pattern, and a store is dropped.
    Stray,
    /// A misaligned access. It is handled like [`Stray`](Self::Stray).
    Misaligned,
    /// Threads met at different `__syncthreads()`, or a lane ran a warp collective that its mask leaves out.
    DivergentBarrier,
}

/// Undefined behaviour at one source location, with its first example.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hazard {
    pub kind: HazardKind,
    /// Shared, for a barrier.
    pub space: Space,
    /// An address in `space`, or a barrier's number.
    pub address: u64,
    /// For unwritten memory, the load.
    pub access: Access,
    /// The earlier access of a race, or the other barrier.
    pub other: Option<Access>,
    /// Where an uninitialised value was first used. Not part of the key that deduplicates hazards.
    pub used_at: Option<Location>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FaultKind {
    #[error("a block ran past its budget of {budget} warp instructions")]
    Hang { budget: u64 },
    #[error("every thread waits for another")]
    Deadlock,
    #[error("the {resident} blocks that the card holds at once wait for others of the {blocks} launched")]
    Residency { resident: u64, blocks: u64 },
    #[error("the kernel trapped")]
    Trap,
    #[error("an assertion failed")]
    Assertion,
}

/// What ended a launch early, and a thread that was there.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{kind}, at {location}")]
pub struct Fault {
    pub kind: FaultKind,
    pub location: Location,
    pub ptx_line: u32,
    pub thread: Thread,
}

/// The work that a launch did. These count PTX, before ptxas optimises it, and are no measure of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub blocks: u64,
    pub warp_instructions: u64,
    /// Includes lanes that are predicated off, but not lanes that branched elsewhere.
    pub thread_instructions: u64,
    /// The warp instructions of the longest block. It sums over launches, since they run one after another.
    pub longest_block: u64,
    pub global_bytes_read: u64,
    pub global_bytes_written: u64,
    /// The distinct 32-byte sectors of each warp's access to global memory, summed.
    pub global_sectors: u64,
    /// Those of loads and atomics, under [`Options::count_traffic`](crate::Options::count_traffic).
    pub global_sectors_read: u64,
    /// One for each thread.
    pub atomics: u64,
    /// The atomics that share their address with a lower lane of the same instruction, under the same option.
    pub contended_atomics: u64,
    /// One each time that a block's or a cluster's barrier opens.
    pub barriers: u64,
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.blocks += other.blocks;
        self.warp_instructions += other.warp_instructions;
        self.thread_instructions += other.thread_instructions;
        self.longest_block += other.longest_block;
        self.global_bytes_read += other.global_bytes_read;
        self.global_bytes_written += other.global_bytes_written;
        self.global_sectors += other.global_sectors;
        self.global_sectors_read += other.global_sectors_read;
        self.atomics += other.atomics;
        self.contended_atomics += other.contended_atomics;
        self.barriers += other.barriers;
    }
}

impl fmt::Display for Space {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Global => "global",
            Self::Shared => "shared",
            Self::Local => "local",
            Self::Param => "parameter",
        })
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match self.kind {
            AccessKind::Read => "reads",
            AccessKind::Write => "writes",
            AccessKind::Atomic => "updates",
            AccessKind::Barrier => "waits",
        };
        write!(f, "thread {:?} of block {:?} {verb} at ", self.thread.index, self.thread.block)?;
        match self.location.frames() {
            [] => write!(f, "line {} of the PTX", self.ptx_line),
            _ => write!(f, "{}", self.location),
        }
    }
}

impl fmt::Display for Hazard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { space, address, access, .. } = self;
        match self.kind {
            HazardKind::Race => write!(f, "a race in {space} memory at {address:#x}"),
            HazardKind::Unwritten => write!(f, "a use of unwritten {space} memory at {address:#x}"),
            HazardKind::Stray => write!(f, "a stray access to {space} memory at {address:#x}"),
            HazardKind::Misaligned => write!(f, "a misaligned access to {space} memory at {address:#x}"),
            HazardKind::DivergentBarrier => write!(f, "a divergent barrier"),
        }?;
        write!(f, ": {access}")?;
        if let Some(other) = &self.other {
            write!(f, ", and {other}")?;
        }
        self.used_at.iter().try_for_each(|location| write!(f, "; the value is used at {location}"))
    }
}
