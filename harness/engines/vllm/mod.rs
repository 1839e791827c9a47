//! vLLM's sampler, unmodified.

mod files;
mod flashinfer;
mod layout;
mod reproducer;

use anyhow::Result;

use super::{Engine, Location, Starter};
use crate::patch::Section;
use crate::patch::layout::Target;
use crate::reproducer::Subject;
use crate::sampler::worker::Worker;
use crate::sampler::{Host, python};
use crate::setup;
use crate::source::Source;

const WORKER: python::Files = python::embedded!("samplegate_vllm":
    "__init__.py",
    "decode.py",
    "drafter.py",
    "grammar.py",
    "host_torch.py",
    "machine.py",
    "mask_alone.py",
    "package.py",
    "params.py",
    "routes.py",
    "runner.py",
    "scope.py",
    "seen.py",
    "speculative.py",
    "target.py",
    "whole.py",
);

const ADAPTER: python::Adapter = python::Adapter {
    target: "samplegate_vllm.target:VllmTarget",
    packages: &[WORKER, super::flashinfer::WORKER],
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
        let (name, path) = files::PACKAGE.find(&location, &host.python)?;
        let mut source = files::load(name, &path)?;
        flashinfer::attach(&mut source, &path, &setup::for_engines(host))?;
        Ok(source)
    }

    fn open(&self, source: &Source, host: &Host) -> Result<Worker> {
        let worker = python::open(source, &setup::for_engines(host), &ADAPTER)?;
        Ok(worker.through(flashinfer::identity(source).into_iter().collect()))
    }

    fn targets(&self, sections: &[Section], source: &Source) -> Vec<Option<Target>> {
        layout::targets(sections, source)
    }

    fn import_path(&self, _: &Source, file: &str) -> Option<String> {
        Some(file.strip_prefix(flashinfer::PREFIX).map_or(file.into(), super::flashinfer::layout::installed))
    }

    fn backend(&self) -> &'static str {
        "cuda"
    }

    fn can_claim_multiprocessors(&self) -> bool {
        true
    }

    fn reproducer(&self, _: &Source, subject: Subject) -> Option<String> {
        reproducer::driver(subject)
    }

    fn starter(&self) -> Option<Starter> {
        Some(Starter { keys: include_str!("starter.toml"), files: &[] })
    }
}
