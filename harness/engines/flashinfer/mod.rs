//! FlashInfer's sampling functions: its own Python over its own CUDA sources, unmodified.

mod files;
mod kernels;
pub mod layout;
mod reproducer;

use anyhow::Result;
pub use files::{tree, version};

use super::package::Package;
use super::{Engine, Location, Starter};
use crate::patch::Section;
use crate::patch::layout::Target;
use crate::reproducer::Subject;
use crate::sampler::worker::Worker;
use crate::sampler::{Host, python};
use crate::setup;
use crate::source::Source;

/// What loads FlashInfer into a worker, be it this engine's or vLLM's.
pub const WORKER: python::Files = python::embedded!("samplegate_flashinfer":
    "__init__.py",
    "calls.py",
    "chain.py",
    "dlpack.py",
    "draws.py",
    "library.py",
    "ninja.py",
    "nvcc.py",
    "package.py",
    "routes.py",
    "runtime.cpp",
    "runtime.py",
    "scope.py",
    "shares.py",
    "store.py",
    "subsets.py",
    "target.py",
    "toolchain.py",
    "units.py",
);

const ADAPTER: python::Adapter =
    python::Adapter { target: "samplegate_flashinfer.target:FlashInferTarget", packages: &[WORKER] };

pub const PACKAGE: Package = Package { name: "flashinfer", project: "flashinfer-python" };

pub struct FlashInfer;

impl Engine for FlashInfer {
    fn name(&self) -> &'static str {
        PACKAGE.name
    }

    fn forms(&self) -> &'static [&'static str] {
        &["flashinfer==VERSION", "flashinfer:PATH", PACKAGE.name]
    }

    fn load(&self, location: Location, host: &Host) -> Result<Source> {
        let (name, path) = PACKAGE.find(&location, &host.python)?;
        Ok(Source {
            name,
            tree: tree(&path)?,
            entry: files::ENTRY.into(),
            ..Source::compiled_in(self.name())
        })
    }

    fn open(&self, source: &Source, host: &Host) -> Result<Worker> {
        let mut source = source.clone();
        source.notes.insert("kernels".into(), serde_json::to_string(&kernels::of(&source.tree))?);
        python::open(&source, &setup::for_engines(host), &ADAPTER)
    }

    fn targets(&self, sections: &[Section], source: &Source) -> Vec<Option<Target>> {
        layout::targets(sections, &source.tree)
    }

    fn import_path(&self, _: &Source, file: &str) -> Option<String> {
        Some(layout::installed(file))
    }

    fn backend(&self) -> &'static str {
        "cuda"
    }

    fn reproducer(&self, _: &Source, subject: Subject) -> Option<String> {
        reproducer::driver(subject)
    }

    fn starter(&self) -> Option<Starter> {
        Some(Starter { keys: include_str!("starter.toml"), files: &[] })
    }
}
