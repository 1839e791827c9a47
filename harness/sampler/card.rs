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
    /// Such as `sm_120`.
    pub architecture: String,
    /// The CUDA version that the driver supports.
    pub driver: String,
    /// As NVML spells it.
    pub bus_id: String,
    pub is_stand_in: bool,
}

impl Card {
    pub fn execution(&self) -> Execution {
        match self {
            Self { is_stand_in: true, .. } => Execution::StandIn,
            Self { name, architecture, driver, .. } => Execution::Gpu {
                name: name.clone(),
                architecture: architecture.clone(),
                driver: driver.clone(),
            },
        }
    }
}

/// Whether kernels go to the GPU. It never says no because a GPU is broken.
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
    let attribute = |attribute| unsafe { driver::device::get_attribute(device, attribute) };
    let mut version = 0;
    // SAFETY: it writes one integer.
    unsafe { sys::cuDriverGetVersion(&raw mut version) }.result()?;
    // SAFETY: the symbol is looked up and never used.
    let says_so = unsafe { sys::culib().get::<*const u8>("samplegate_stand_in") }.is_ok();
    Ok(Card {
        device,
        name: driver::device::get_name(device)?,
        architecture: format!(
            "sm_{}{}",
            attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
            attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?
        ),
        driver: format!("{}.{}", version / 1000, version % 1000 / 10),
        bus_id: format!(
            "{:08X}:{:02X}:{:02X}.0",
            attribute(Attribute::CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID)?,
            attribute(Attribute::CU_DEVICE_ATTRIBUTE_PCI_BUS_ID)?,
            attribute(Attribute::CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID)?
        ),
        is_stand_in: says_so || !DEVICE_NODES.iter().any(|node| Path::new(node).exists()),
    })
}
