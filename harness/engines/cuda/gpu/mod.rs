//! Runs the CUDA text on a GPU, through the driver and NVRTC, both loaded at run time.
//!
//! `unsafe` here: the driver's API takes raw handles and addresses. Every handle is made in [`Gpu::open`] or by a module, and
//! lives as long as the worker process, and every address comes from `allocate`.
#![allow(unsafe_code)]

mod module;
mod stopwatch;

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow};
use bytemuck::bytes_of;
use cudarc::driver::result::{self as driver, DriverError};
use cudarc::driver::sys::CUresult;
use evidence::{Execution, FaultKind, ThreadOrder};
use module::{Function, Queue};
pub use module::{Module, Shape};

use super::Program;
use super::abi::{Address, Arguments, Launch};
use super::backend::{Attempt, Backend, Buffer, Stopwatch};
use super::nvrtc::Nvrtc;
use crate::call::Fault;
use crate::sampler::card::{Card, find_card};
use crate::sampler::{Build, Host};

const MARGIN_BYTES: usize = 4096;

pub struct Gpu {
    pub queue: Queue,
    functions: BTreeMap<String, Function>,
    multiprocessors: u32,
    l2_bytes: usize,
    allocations: Vec<Address>,
    bench: Option<stopwatch::Bench>,
}

impl From<DriverError> for Fault {
    fn from(DriverError(code): DriverError) -> Self {
        use CUresult::*;
        let kind = match code {
            CUDA_ERROR_OUT_OF_MEMORY
            | CUDA_ERROR_DEVICE_UNAVAILABLE
            | CUDA_ERROR_ECC_UNCORRECTABLE
            | CUDA_ERROR_NO_DEVICE
            | CUDA_ERROR_DEINITIALIZED => FaultKind::Machine,
            CUDA_ERROR_ILLEGAL_ADDRESS | CUDA_ERROR_MISALIGNED_ADDRESS => FaultKind::Bounds,
            CUDA_ERROR_LAUNCH_TIMEOUT => FaultKind::Hang,
            _ => FaultKind::Exception,
        };
        Self::new(kind, format!("{code:?}"))
    }
}

impl Gpu {
    /// Opens a context and a stream, with no kernels loaded.
    pub fn open(card: &Card) -> Attempt<Self> {
        // SAFETY: `find_card` initialised the driver and found this device.
        unsafe { driver::ctx::set_current(driver::primary_ctx::retain(card.device)?) }?;
        let stream = driver::stream::create(driver::stream::StreamKind::NonBlocking)?;
        Ok(Self {
            queue: Queue { stream, shared_per_block: card.limits.shared_per_block_opt_in },
            functions: BTreeMap::new(),
            multiprocessors: card.limits.sm_count,
            l2_bytes: card.l2_bytes,
            allocations: Vec::new(),
            bench: None,
        })
    }

    pub fn load(program: &Program, host: &Host) -> Result<(Self, Execution, Build)> {
        let card = find_card()?.context("there is no GPU")?;
        let architecture = card.limits.architecture();
        let (compiled, mut build) = Nvrtc::find(program.needs(architecture, Some(card.cuda.0)), host)
            .and_then(|nvrtc| nvrtc.cubin(program, architecture))
            .context("a GPU is present but cannot be used; `--device emulated` runs without it")?;
        build.toolchain.insert("driver".into(), card.driver());
        let mut gpu = Self::open(&card).context("cannot create a CUDA context")?;
        let functions = gpu.module(&compiled.image).and_then(|module| {
            program.kernels.keys().map(|name| Ok((name.clone(), module.function(name)?))).collect()
        });
        gpu.functions = functions.map_err(|error| match error.0 {
            CUresult::CUDA_ERROR_NOT_FOUND => anyhow!("every kernel must be `extern \"C\"`"),
            _ => anyhow!(Fault::from(error))
                .context(format!("the GPU, with a driver for CUDA {}, does not load it", card.driver())),
        })?;
        Ok((gpu, card.execution(), build))
    }

    fn synchronize(&self) -> Attempt {
        // SAFETY: the stream is live.
        Ok(unsafe { driver::stream::synchronize(self.queue.stream) }?)
    }
}

impl Backend for Gpu {
    /// Never more than the card has, since a sampler may count on that many blocks being resident at once.
    fn multiprocessors(&self, claimed: Option<u32>) -> u32 {
        claimed.unwrap_or(u32::MAX).min(self.multiprocessors)
    }

    fn allocate(&mut self, bytes: usize) -> Attempt<Buffer> {
        // SAFETY: the context is current. The memory is written before it is read, or is meant to be poison.
        let start = unsafe { driver::malloc_sync(bytes + 2 * MARGIN_BYTES) }?;
        self.allocations.push(start);
        Ok(Buffer { address: start + MARGIN_BYTES as u64, bytes, before: MARGIN_BYTES, after: MARGIN_BYTES })
    }

    fn release(&mut self) {
        let _ = self.synchronize();
        for start in self.allocations.drain(..) {
            // SAFETY: it came from `allocate`, is freed once, and no work is in flight.
            let _ = unsafe { driver::free_sync(start) };
        }
    }

    fn upload(&mut self, to: Address, bytes: &[u8]) -> Attempt {
        // SAFETY: the range is inside a live buffer, and `bytes` is borrowed until the stream has drained.
        unsafe { driver::memcpy_htod_async(to, bytes, self.queue.stream) }?;
        self.synchronize()
    }

    fn download(&mut self, from: Address, bytes: &mut [u8]) -> Attempt {
        self.synchronize()?;
        if bytes.is_empty() {
            return Ok(());
        }
        // SAFETY: the range is inside a live buffer.
        Ok(unsafe { driver::memcpy_dtoh_sync(bytes, from) }?)
    }

    fn copy(&mut self, to: Address, from: Address, bytes: usize) -> Attempt {
        // SAFETY: both ranges are inside live buffers.
        Ok(unsafe { driver::memcpy_dtod_async(to, from, bytes, self.queue.stream) }?)
    }

    fn fill(&mut self, to: Address, value: u8, bytes: usize) -> Attempt {
        if bytes > 0 {
            // SAFETY: the range is inside a live buffer.
            unsafe { driver::memset_d8_async(to, value, bytes, self.queue.stream) }?;
        }
        Ok(())
    }

    fn launch(&mut self, launch: &Launch, call: Arguments, plan: Address, _order: ThreadOrder) -> Attempt {
        let shape =
            Shape { grid: launch.grid, block: [launch.threads, 1, 1], shared_bytes: launch.shared_bytes };
        let function =
            self.functions.get_mut(&launch.kernel()).expect("a plan is checked against the kernels");
        function.launch(self.queue, &shape, &[bytes_of(&call), bytes_of(&plan)])
    }

    fn stopwatch(&mut self) -> Option<&mut dyn Stopwatch> {
        Some(self)
    }
}
