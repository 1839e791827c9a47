//! Runs the CUDA text on a GPU, through the driver and NVRTC, both loaded at run time.
//!
//! `unsafe` here: the driver's API takes raw handles and addresses. Every handle is made in [`Gpu::load`] and
//! lives as long as the worker process, and every address comes from `allocate`.
#![allow(unsafe_code)]

mod stopwatch;

use std::collections::BTreeMap;
use std::ffi::CString;

use anyhow::{Context, Result, anyhow};
use cudarc::driver::result::{self as driver, DriverError};
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use evidence::{Execution, FaultKind, ThreadOrder};

use super::abi::{Address, Arguments, Launch};
use super::backend::{Attempt, Backend, Buffer, Stopwatch};
use super::nvrtc::Nvrtc;
use super::{Program, architecture_number};
use crate::call::Fault;
use crate::sampler::card::find_card;
use crate::sampler::{Build, Host};

const MARGIN_BYTES: usize = 4096;
pub struct Gpu {
    stream: sys::CUstream,
    functions: BTreeMap<String, sys::CUfunction>,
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
            _ => FaultKind::Exception,
        };
        Self::new(kind, format!("{code:?}"))
    }
}

impl Gpu {
    pub fn load(program: &Program, host: &Host) -> Result<(Self, Execution, Build)> {
        let card = find_card()?.context("there is no GPU")?;
        let architecture = architecture_number(&card.architecture)?;
        let driver = card.driver.split('.').next().and_then(|major| major.parse().ok());
        let (compiled, mut build) = Nvrtc::find(program.needs(architecture, driver), host)
            .and_then(|nvrtc| nvrtc.cubin(program, architecture))
            .context("a GPU is present but cannot be used; `--device emulated` runs without it")?;
        build.toolchain.insert("driver".into(), card.driver.clone());
        let open = || -> Result<Self, DriverError> {
            // SAFETY: `find_card` initialised the driver and found this device. The image is NVRTC's own cubin.
            unsafe {
                driver::ctx::set_current(driver::primary_ctx::retain(card.device)?)?;
                let module = driver::module::load_data(compiled.image.as_ptr().cast())?;
                let function = |name: &String| {
                    let symbol = CString::new(name.as_str()).unwrap_or_default();
                    Ok((name.clone(), driver::module::get_function(module, symbol)?))
                };
                let attribute = |attribute| driver::device::get_attribute(card.device, attribute);
                Ok(Self {
                    stream: driver::stream::create(driver::stream::StreamKind::NonBlocking)?,
                    functions: program.kernels.keys().map(function).collect::<Result<_, DriverError>>()?,
                    multiprocessors: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as u32,
                    l2_bytes: attribute(Attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)? as usize,
                    allocations: Vec::new(),
                    bench: None,
                })
            }
        };
        let gpu = open().map_err(|DriverError(code)| match code {
            CUresult::CUDA_ERROR_NOT_FOUND => anyhow!("every kernel must be `extern \"C\"`"),
            _ => anyhow!(
                "the GPU does not load it ({code:?}); NVRTC must be no newer than the driver's CUDA {}",
                card.driver
            ),
        })?;
        Ok((gpu, card.execution(), build))
    }

    fn synchronize(&self) -> Attempt {
        // SAFETY: the stream is live.
        Ok(unsafe { driver::stream::synchronize(self.stream) }?)
    }
}

impl Backend for Gpu {
    fn multiprocessors(&self, _claimed: Option<u32>) -> u32 {
        self.multiprocessors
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
        unsafe { driver::memcpy_htod_async(to, bytes, self.stream) }?;
        self.synchronize()
    }

    fn download(&mut self, from: Address, bytes: &mut [u8]) -> Attempt {
        self.synchronize()?;
        // SAFETY: the range is inside a live buffer.
        Ok(unsafe { driver::memcpy_dtoh_sync(bytes, from) }?)
    }

    fn copy(&mut self, to: Address, from: Address, bytes: usize) -> Attempt {
        // SAFETY: both ranges are inside live buffers.
        Ok(unsafe { driver::memcpy_dtod_async(to, from, bytes, self.stream) }?)
    }

    fn fill(&mut self, to: Address, value: u8, bytes: usize) -> Attempt {
        if bytes > 0 {
            // SAFETY: the range is inside a live buffer.
            unsafe { driver::memset_d8_async(to, value, bytes, self.stream) }?;
        }
        Ok(())
    }

    fn launch(
        &mut self,
        launch: &Launch,
        mut call: Arguments,
        mut plan: Address,
        _order: ThreadOrder,
    ) -> Attempt {
        let function = self.functions[&launch.kernel()];
        let mut arguments = [(&raw mut call).cast(), (&raw mut plan).cast()];
        let (grid, block) = (launch.grid.into(), (launch.threads, 1, 1));
        // SAFETY: the driver copies as many arguments as the kernel declares before it returns. What the kernel
        // then does to device memory is what is under test.
        unsafe {
            // Static shared memory counts towards the 48 KiB that need no opt-in, so any dynamic size may need it.
            if launch.shared_bytes > 0 {
                let limit = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
                driver::function::set_function_attribute(function, limit, launch.shared_bytes as i32)?;
            }
            Ok(driver::launch_kernel(
                function,
                grid,
                block,
                launch.shared_bytes,
                self.stream,
                &mut arguments,
            )?)
        }
    }

    fn stopwatch(&mut self) -> Option<&mut dyn Stopwatch> {
        Some(self)
    }
}
