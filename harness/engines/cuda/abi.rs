//! The structs that the harness shares with a CUDA sampler. docs/samplers.md has their C form.

use bytemuck::{Pod, Zeroable};

/// An address in the memory of the device, real or emulated.
pub type Address = u64;

/// A dispatch receipt covers at most this many rows, with this many integers for each.
pub const RECEIPT_ROWS: usize = 64;
pub const RECEIPT_FIELDS: usize = 8;

/// `Call` in C.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Arguments {
    pub logits: Address,
    pub k: Address,
    pub p: Address,
    pub temperature: Address,
    pub min_p: Address,
    pub seeds: Address,
    pub ids: Address,
    pub scratch: Address,
    pub receipts: Address,
    pub stride: i64,
    pub batch: i32,
    pub vocab: i32,
    pub draws: i32,
    pub multiprocessors: i32,
    pub filters: i32,
    pub step: i32,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Launch {
    kernel: [u8; 48],
    pub grid: [u32; 3],
    pub threads: u32,
    pub shared_bytes: u32,
    pub step: i32,
}

impl Launch {
    /// The launch of the kernel that writes the plan.
    pub fn of_plan() -> Self {
        let mut launch = Self { grid: [1; 3], threads: 1, ..Self::zeroed() };
        launch.kernel[..4].copy_from_slice(b"plan");
        launch
    }

    pub fn kernel(&self) -> String {
        String::from_utf8_lossy(self.kernel.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
    }

    /// Checks a launch against the limits common to all GPUs. Each backend also checks its card's own limits.
    pub fn check(&self) -> Result<(), String> {
        let [x, y, z] = self.grid;
        let cause = if self.grid.contains(&0) || x > i32::MAX as u32 || y.max(z) > 65_535 {
            format!("a grid of ({x}, {y}, {z})")
        } else if !(1..=1024).contains(&self.threads) {
            format!("{} threads in a block", self.threads)
        } else if self.shared_bytes > 227 << 10 {
            format!("{} bytes of shared memory", self.shared_bytes)
        } else {
            return Ok(());
        };
        Err(format!("the launch of {} fails: no GPU takes {cause}", self.kernel()))
    }
}

/// `Plan` in C.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct LaunchPlan {
    pub scratch_bytes: u64,
    pub count: i32,
    reserved: i32,
    pub launches: [Launch; 64],
}

const _: () = assert!(size_of::<Arguments>() == 104 && size_of::<LaunchPlan>() == 4624);
