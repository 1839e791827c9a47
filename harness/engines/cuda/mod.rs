//! A `.cu` file that holds its kernels and its launch plan, run on a GPU or on the CPU.

mod abi;
mod backend;
pub mod compare;
mod directives;
pub mod emulator;
mod executor;
mod gpu;
pub(super) mod kernels;
pub mod nvrtc;
mod program;
mod reproducer;
mod sampler;
mod staging;

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use evidence::Resources;
use program::Program;

use super::{Engine, Location, Starter};
use crate::reproducer::Subject;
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

    fn can_claim_multiprocessors(&self) -> bool {
        true
    }

    fn resources(
        &self,
        source: &Source,
        architecture: &str,
        host: &Host,
    ) -> Result<Option<BTreeMap<String, Resources>>> {
        let (program, architecture) = (Program::read(source)?, architecture_number(architecture)?);
        let nvrtc = nvrtc::Nvrtc::find(program.needs(architecture, None), host)?;
        let mut kernels = nvrtc.cubin(&program, architecture)?.0.resources;
        kernels.remove("plan");
        Ok(Some(kernels))
    }

    fn reproducer(&self, source: &Source, subject: Subject) -> Option<String> {
        reproducer::driver(source, subject)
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

/// Parses `sm_120` or `sm_120a` to 120.
pub fn architecture_number(name: &str) -> Result<u32> {
    let number = name.strip_prefix("sm_").and_then(|rest| rest.trim_end_matches(['a', 'f']).parse().ok());
    number.with_context(|| format!("`{name}` is not an architecture, such as sm_120"))
}
