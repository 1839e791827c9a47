//! A `.cu` file that holds its kernels and its launch plan, run on a GPU or on the CPU.

mod abi;
mod backend;
mod directives;
pub mod emulator;
pub mod gpu;
mod kernels;
mod program;
mod sampler;
mod staging;

use std::collections::BTreeMap;

use anyhow::Result;
use evidence::Resources;
use program::Program;

use super::{Engine, Location, Starter};
use crate::sampler::{Host, Timer};
use crate::source::Source;
use crate::tree::{file_name, read_limited};
use crate::{limits, shipped};

pub const NAME: &str = "cuda";

pub struct Cuda;

impl Engine for Cuda {
    fn name(&self) -> &'static str {
        NAME
    }

    fn forms(&self) -> &'static [&'static str] {
        &["FILE.cu"]
    }

    fn load(&self, location: Location, _: &Host) -> Result<Source> {
        let path = location.path()?;
        Ok(Source::single_file(NAME, &file_name(path), read_limited(path, limits::SOURCE_BYTES)?))
    }

    fn in_worker(&self, source: &Source, host: &Host) -> Result<Box<dyn Timer>> {
        Ok(Box::new(sampler::CudaSampler::load(source, host)?))
    }

    fn backend(&self) -> &'static str {
        "cuda"
    }

    fn varies_threads(&self) -> bool {
        true
    }

    fn resources(
        &self,
        source: &Source,
        architecture: &str,
        host: &Host,
    ) -> Result<Option<BTreeMap<String, Resources>>> {
        let mut kernels =
            gpu::nvrtc::compile(&Program::read(source)?, architecture, &host.python)?.0.resources;
        kernels.remove("plan");
        Ok(Some(kernels))
    }

    fn starter(&self) -> Option<Starter> {
        Some(Starter {
            keys: include_str!("starter.toml"),
            files: &[("sampler.cu", "sampler.cu"), ("split-topp.patch", "split-topp.patch")],
        })
    }
}

/// The sampler that the default gate runs.
pub fn shipped_sampler() -> Result<Source> {
    Ok(Source::single_file(NAME, "sampler.cu", shipped::file("sampler.cu")?))
}
