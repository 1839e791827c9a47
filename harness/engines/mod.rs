//! The kinds of sampler. Each is a folder that implements [`Engine`], and one line in the registry.

mod package;
mod spec;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail};
use evidence::Resources;
pub use spec::{Location, forms};

use crate::limits;
use crate::patch::layout::{Layout, Target};
use crate::patch::{Patch, Section, Series};
use crate::reproducer::Subject;
use crate::sampler::worker::Worker;
use crate::sampler::worker::protocol::Open;
use crate::sampler::{Host, Timer};
use crate::source::Source;
use crate::tree::read_limited;

pub mod candle;
pub mod cuda;
pub mod flashinfer;
pub mod python;
pub mod reference;
pub mod transformers;
pub mod vllm;

pub const REGISTRY: &[&dyn Engine] = &[
    &cuda::Cuda,
    &python::Python,
    &vllm::Vllm,
    &flashinfer::FlashInfer,
    &transformers::Transformers,
    &candle::Candle,
    &reference::Reference,
];

pub trait Engine: Sync {
    /// Stored in results.json as a sampler's `kind`.
    fn name(&self) -> &'static str;

    /// How users name its samplers: `NAME`, `NAME:PATH`, `NAME==VERSION` or `FILE.EXTENSION`.
    fn forms(&self) -> &'static [&'static str];

    /// Reads the bytes that will run.
    fn load(&self, location: Location, host: &Host) -> Result<Source>;

    /// Starts a worker. By default that is samplegate itself, which then calls [`Self::in_worker`].
    fn open(&self, source: &Source, host: &Host) -> Result<Worker> {
        Worker::native(source, host)
    }

    /// Loads a sampler into this process, which is a worker.
    fn in_worker(&self, _source: &Source, _host: &Host) -> Result<Box<dyn Timer>> {
        bail!("a {} sampler does not run in a native worker", self.name())
    }

    /// Adds the files that the patches would make part of the sampler.
    fn widen_for(&self, _source: &mut Source, _patches: &[Patch]) -> Result<()> {
        Ok(())
    }

    /// The file that each section of a patch means, or None for one that is no part of the sampler.
    fn targets(&self, sections: &[Section], source: &Source) -> Vec<Option<Target>> {
        Layout::Sampler { entry: &source.entry }.targets(sections, &source.tree)
    }

    /// Where a server's Python finds a file of the tree: a path whose first part is the name that it imports, as in
    /// `vllm/v1/sample/sampler.py`. None for a file that is not imported by name. By default a tree holds packages.
    fn import_path(&self, _source: &Source, file: &str) -> Option<String> {
        file.contains('/').then(|| file.to_owned())
    }

    /// The `backend` of a bundle's kernel folder.
    fn backend(&self) -> &'static str {
        "cpu"
    }

    /// Whether a call's thread order also changes the poison in its memory, and so means something on any device.
    fn varies_threads(&self) -> bool {
        false
    }

    /// Whether its samplers learn the number of multiprocessors from samplegate on a real card too.
    fn can_claim_multiprocessors(&self) -> bool {
        false
    }

    /// What each kernel takes on an architecture, where the engine's compiler tells.
    fn resources(
        &self,
        _source: &Source,
        _architecture: &str,
        _host: &Host,
    ) -> Result<Option<BTreeMap<String, Resources>>> {
        Ok(None)
    }

    /// The Python that imports the engine and defines a reproducer's `call`. None if it cannot make this call.
    fn reproducer(&self, _source: &Source, _subject: Subject) -> Option<String> {
        None
    }

    /// What `samplegate init` writes.
    fn starter(&self) -> Option<Starter> {
        None
    }
}

pub struct Starter {
    /// The lines of a gate file that name the samplers.
    pub keys: &'static str,
    /// Each file's name, and its path among the shipped files.
    pub files: &'static [(&'static str, &'static str)],
}

pub fn named(name: &str) -> Option<&'static dyn Engine> {
    REGISTRY.iter().copied().find(|engine| engine.name() == name)
}

pub fn of(source: &Source) -> &'static dyn Engine {
    named(source.engine).expect("only a registered engine makes a source")
}

/// A sampler as the user names it. Paths are taken relative to `folder`.
pub fn load(sampler: &str, folder: &Path, host: &Host) -> Result<Source> {
    let (engine, location) = spec::parse(sampler, folder)?;
    engine.load(location, host)
}

/// `base` gains the files that the patches bring in, so that both sides have them.
pub fn patched(base: &mut Source, patches: Vec<Patch>) -> Result<(Source, Series)> {
    let engine = of(base);
    engine.widen_for(base, &patches)?;
    let (mut source, series) =
        Series::apply(base, patches, |sections, source| engine.targets(sections, source))?;
    if let Some(home) = &mut source.home {
        home.skipped.extend(series.steps.iter().flat_map(|step| step.skipped()).map(String::from));
    }
    Ok((source, series))
}

pub fn open(source: &Source, host: &Host) -> Result<Worker> {
    of(source).open(source, host)
}

/// What a native worker does with its first request.
pub fn in_worker(open: &Open) -> Result<Box<dyn Timer>> {
    let engine = named(&open.engine).context("there is no such engine")?;
    let bytes = match open.entry.as_str() {
        "" => Vec::new(),
        entry => read_limited(&open.root.join(entry), limits::SOURCE_BYTES)?,
    };
    let host = Host::new(open.device, Some(open.python.clone()))?;
    engine.in_worker(&Source::single_file(engine.name(), &open.entry, bytes), &host)
}
