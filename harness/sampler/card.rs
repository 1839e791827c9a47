//! Whether there is a GPU, and which.
//!
//! `unsafe` here: the driver is a C library that is loaded at run time.
#![allow(unsafe_code)]

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use cudarc::driver::result::{self as driver, DriverError};
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use evidence::Execution;

use crate::sampler::Device;

/// One of these exists wherever a real driver can reach a card: on Linux, in WSL and on a Jetson.
const DEVICE_NODES: [&str; 3] = ["/dev/nvidiactl", "/dev/dxg", "/dev/nvmap"];

pub struct Card {
    pub device: sys::CUdevice,
    pub name: String,
    /// The limits that the driver reports, in the executor's terms.
    pub limits: samplegate_ptx::Card,
    pub l2_bytes: usize,
    /// The CUDA version that the driver supports: major and minor.
    pub cuda: (i32, i32),
    /// The PCI bus id, in NVML's format.
    pub bus_id: String,
    pub is_stand_in: bool,
}

impl Card {
    pub fn driver(&self) -> String {
        format!("{}.{}", self.cuda.0, self.cuda.1)
    }

    pub fn execution(&self) -> Execution {
        if self.is_stand_in {
            return Execution::StandIn;
        }
        let architecture = format!("sm_{}", self.limits.architecture());
        Execution::Gpu { name: self.name.clone(), architecture, driver: self.driver() }
    }
}

/// The GPU's free memory in bytes. NVML is used because the driver API would first allocate a context.
pub fn free_memory() -> Option<u64> {
    let (card, nvml) = (find_card().ok()??, nvml_wrapper::Nvml::init().ok()?);
    Some(nvml.device_by_pci_bus_id(card.bus_id).ok()?.memory_info().ok()?.free)
}

/// Whether kernels run on the GPU. A broken GPU is an error, and never a silent fallback to the CPU.
pub fn is_chosen(device: Device) -> Result<bool> {
    match device {
        Device::Emulated | Device::Cpp => Ok(false),
        Device::Gpu => find_card()?
            .map(|_| true)
            .context("`--device gpu` needs an NVIDIA GPU and its driver, and there is none"),
        Device::Auto => Ok(find_card()
            .context("a GPU is present but cannot be used; `--device emulated` runs without it")?
            .is_some()),
    }
}

/// The first visible card. An error means that there is one, and that it cannot be used.
pub fn find_card() -> Result<Option<Card>> {
    // SAFETY: this only tries to load the driver's library. Without it, every other call would panic.
    if !unsafe { sys::is_culib_present() } {
        ensure!(!Path::new(DEVICE_NODES[0]).exists(), "there is an NVIDIA device, but no libcuda.so.1");
        return Ok(None);
    }
    match driver::init().and_then(|()| driver::device::get_count()) {
        Ok(0) | Err(DriverError(CUresult::CUDA_ERROR_NO_DEVICE | CUresult::CUDA_ERROR_STUB_LIBRARY)) => {
            Ok(None)
        }
        count => count
            .and_then(|_| describe())
            .map(Some)
            .map_err(|error| anyhow!("the driver answers {:?}", error.0)),
    }
}

fn describe() -> Result<Card, DriverError> {
    let device = driver::device::get(0)?;
    // SAFETY: the driver is initialised, and gave this device.
    let attribute =
        |attribute| unsafe { driver::device::get_attribute(device, attribute) }.map(i32::cast_unsigned);
    let mut version = 0;
    // SAFETY: it writes one integer.
    unsafe { sys::cuDriverGetVersion(&raw mut version) }.result()?;
    // SAFETY: the symbol is looked up and never used.
    let says_so = unsafe { sys::culib().get::<*const u8>("samplegate_stand_in") }.is_ok();
    Ok(Card {
        device,
        name: driver::device::get_name(device)?,
        limits: samplegate_ptx::Card {
            name: "card at hand",
            compute_capability: (
                attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
                attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
            ),
            sm_count: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            shared_per_block_opt_in: attribute(
                Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
            )?,
            shared_per_sm: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR)?,
            threads_per_sm: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?,
            blocks_per_sm: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR)?,
            ..Default::default()
        },
        l2_bytes: attribute(Attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)? as usize,
        cuda: (version / 1000, version % 1000 / 10),
        bus_id: format!(
            "{:08X}:{:02X}:{:02X}.0",
            attribute(Attribute::CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID)?,
            attribute(Attribute::CU_DEVICE_ATTRIBUTE_PCI_BUS_ID)?,
            attribute(Attribute::CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID)?
        ),
        is_stand_in: says_so || !DEVICE_NODES.iter().any(|node| Path::new(node).exists()),
    })
}
