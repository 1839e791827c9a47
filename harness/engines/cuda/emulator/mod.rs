//! Runs CUDA source on the CPU as C++. It finds logic, barrier and bounds errors, and says nothing of speed, GPU
//! rounding or memory fences.
//!
//! `unsafe` here: the compiled sampler is foreign code that takes raw addresses. It runs in a worker process, so a
//! crash is reported as a finding.
#![allow(unsafe_code)]

mod compile;
mod probes;

use std::ffi::{CString, c_char, c_void};
use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;

use anyhow::{Context, Result};
pub use compile::compiler;
use evidence::{FaultKind, ThreadOrder};
use libloading::Library;
use rustix::mm::{MapFlags, MprotectFlags, ProtFlags, mmap_anonymous, mprotect, munmap};
use samplegate_ptx::Card;

use super::Program;
use super::abi::{Address, Arguments, Launch};
use super::backend::{Attempt, Backend, Buffer, Stopwatch, poison};
use crate::call::Fault;
use crate::sampler::Build;

const DEFAULT_MULTIPROCESSORS: u32 = 16;
/// Unreadable address space on each side of a buffer, wide enough to catch an index that is off by whole rows.
const GUARD_BYTES: usize = 8 << 20;

type Entry = unsafe extern "C" fn(*const c_char, *const u32, *mut *mut c_void, u64, u8);

pub struct Emulator {
    entry: Entry,
    card: Card,
    mappings: Vec<(*mut c_void, usize)>,
    _library: (Library, File),
}

impl Emulator {
    pub fn load(program: &Program, card: Card) -> Result<(Self, Build)> {
        let (object, build) = compile::shared_object(program)?;
        // Loaded from memory, so that the bytes that were hashed are those that run, even where /tmp is noexec.
        let mut file = File::from(rustix::fs::memfd_create("sampler", rustix::fs::MemfdFlags::CLOEXEC)?);
        file.write_all(&object)?;
        // SAFETY: running the sampler's code is this process's whole purpose.
        let library = unsafe { Library::new(format!("/proc/self/fd/{}", file.as_raw_fd())) };
        let library = library.context("the compiled sampler does not load")?;
        // SAFETY: `compile` generates the function with this signature, and `_library` keeps it loaded.
        let entry = *unsafe { library.get::<Entry>("samplegate_launch") }?;
        // SAFETY: an instrumented sampler defines this pointer, and nothing runs it yet.
        unsafe {
            library
                .get::<*mut probes::Hook>("samplegate_probe_hook")
                .map(|hook| hook.write(probes::record))
                .ok()
        };
        Ok((Self { entry, card, mappings: Vec::new(), _library: (library, file) }, build))
    }
}

impl Backend for Emulator {
    fn probes(&mut self) -> samplegate_ptx::Readings {
        probes::take()
    }

    fn multiprocessors(&self, claimed: Option<u32>) -> u32 {
        claimed.unwrap_or(DEFAULT_MULTIPROCESSORS)
    }

    /// The buffer ends as close to an unreadable page as 16-byte alignment allows.
    fn allocate(&mut self, bytes: usize) -> Attempt<Buffer> {
        let aligned = bytes.next_multiple_of(16);
        let inner = aligned.next_multiple_of(rustix::param::page_size());
        let length = inner + 2 * GUARD_BYTES;
        let no_memory = |error| {
            Fault::new(FaultKind::Machine, format!("cannot map {bytes} bytes for the emulator: {error}"))
        };
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE;
        // SAFETY: a new mapping at an address of the system's choice overlaps nothing.
        let start = unsafe { mmap_anonymous(std::ptr::null_mut(), length, ProtFlags::empty(), flags) }
            .map_err(no_memory)?;
        self.mappings.push((start, length));
        let access = MprotectFlags::READ | MprotectFlags::WRITE;
        // SAFETY: the range lies inside that mapping.
        unsafe { mprotect(start.byte_add(GUARD_BYTES), inner, access) }.map_err(no_memory)?;
        let address = (start.expose_provenance() + GUARD_BYTES + inner - aligned) as Address;
        Ok(Buffer { address, bytes, before: inner - aligned, after: aligned - bytes })
    }

    fn release(&mut self) {
        for (start, length) in self.mappings.drain(..) {
            // SAFETY: `allocate` mapped it, and no reference into it outlives a method of this type.
            let _ = unsafe { munmap(start, length) };
        }
    }

    fn upload(&mut self, to: Address, bytes: &[u8]) -> Attempt {
        self.copy(to, bytes.as_ptr().expose_provenance() as Address, bytes.len())
    }

    fn download(&mut self, from: Address, bytes: &mut [u8]) -> Attempt {
        self.copy(bytes.as_mut_ptr().expose_provenance() as Address, from, bytes.len())
    }

    fn copy(&mut self, to: Address, from: Address, bytes: usize) -> Attempt {
        // SAFETY: callers name ranges inside live buffers or slices.
        unsafe { std::ptr::copy(from as *const u8, to as *mut u8, bytes) };
        Ok(())
    }

    fn fill(&mut self, to: Address, value: u8, bytes: usize) -> Attempt {
        // SAFETY: callers name ranges inside live buffers or their margins.
        unsafe { std::ptr::write_bytes(to as *mut u8, value, bytes) };
        Ok(())
    }

    fn launch(
        &mut self,
        launch: &Launch,
        mut call: Arguments,
        mut plan: Address,
        order: ThreadOrder,
    ) -> Attempt {
        // Only a CUDA compiler knows a kernel's static shared memory, so only the dynamic part is checked here.
        let (asked, limit) = (launch.shared_bytes, self.card.shared_per_block_opt_in);
        if asked > limit {
            let cause = format!("a block asks for {asked} bytes of shared memory, and may have {limit}");
            return Err(Fault::new(
                FaultKind::Exception,
                format!("{} cannot be launched: {cause}", launch.kernel()),
            ));
        }
        let name = CString::new(launch.kernel()).unwrap_or_default();
        let [x, y, z] = launch.grid;
        let shape = [x, y, z, launch.threads, launch.shared_bytes];
        let mut arguments = [(&raw mut call).cast(), (&raw mut plan).cast()];
        let order_code = match order {
            ThreadOrder::Forward => 0,
            ThreadOrder::Reversed => 1,
            ThreadOrder::Shuffled(seed) => 2 + u64::from(seed),
        };
        // SAFETY: every pointer outlives the call, and `Launch::check` has bounded the shape.
        unsafe {
            (self.entry)(name.as_ptr(), shape.as_ptr(), arguments.as_mut_ptr(), order_code, poison(order))
        };
        Ok(())
    }

    fn stopwatch(&mut self) -> Option<&mut dyn Stopwatch> {
        None
    }
}
