//! vLLM's sampler, unmodified.

mod files;
mod layout;

use anyhow::Result;

use super::{Engine, Location, Starter};
use crate::patch::Section;
use crate::patch::layout::Target;
use crate::sampler::worker::Worker;
use crate::sampler::{Host, python};
use crate::source::Source;

const ADAPTER: python::Adapter = python::Adapter {
    target: "samplegate_vllm.target:VllmTarget",
    files: python::embedded!("samplegate_vllm": "__init__.py", "host_torch.py", "package.py", "target.py"),
};

pub const NAME: &str = "vllm";

pub struct Vllm;

impl Engine for Vllm {
    fn name(&self) -> &'static str {
        NAME
    }

    fn forms(&self) -> &'static [&'static str] {
        &["vllm==VERSION", "vllm:PATH", NAME]
    }

    fn load(&self, location: Location, host: &Host) -> Result<Source> {
        files::load(&location, &host.python)
    }

    fn open(&self, source: &Source, host: &Host) -> Result<Worker> {
        python::open(source, host, &ADAPTER)
    }

    fn targets(&self, sections: &[Section], source: &Source) -> Vec<Option<Target>> {
        layout::targets(sections, source)
    }

    fn backend(&self) -> &'static str {
        "cuda"
    }

    fn starter(&self) -> Option<Starter> {
        Some(Starter { keys: include_str!("starter.toml"), files: &[] })
    }
}
