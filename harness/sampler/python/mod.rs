//! Python samplers. The worker is embedded, and written beside the sampler's source for each run.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::worker::Worker;
use super::{Host, cache, card};
use crate::cleanup::Scratch;
use crate::source::Source;
use crate::tree::{Tree, hashes, write_tree};

/// The paths and texts of a Python package's files, which lie beside the Rust file that names them.
macro_rules! embedded {
    ($package:literal: $($name:literal),* $(,)?) => {
        &[$((concat!($package, "/", $name), include_str!(concat!($package, "/", $name)))),*]
    };
}
pub(crate) use embedded;

pub type Files = &'static [(&'static str, &'static str)];

const WORKER: Files = embedded!("samplegate_worker":
    "__init__.py",
    "arrays.py",
    "cache.py",
    "drafts.py",
    "executor.py",
    "features.py",
    "halves.py",
    "host_cuda.py",
    "host_generator.py",
    "interpreter.py",
    "kernels.py", "machine.py",
    "uncounted.py",
    "module_target.py",
    "peak.py",
    "probes.py",
    "progress.py",
    "request.py",
    "serve.py",
    "settings.py",
    "storages.py",
    "target.py",
    "timing.py",
    "trace.py",
    "tracing.py",
    "triton_cache.py",
    "triton_driver.py",
    "triton_setup.py",
    "wire.py",
);

/// The Python code that connects the worker to an engine.
pub struct Adapter {
    /// The class that loads and calls the sampler, as `module:Class`.
    pub target: &'static str,
    pub packages: &'static [Files],
}

/// For a module that defines the functions of the sampler contract.
pub const MODULE: Adapter = Adapter { target: "samplegate_worker.module_target:ModuleTarget", packages: &[] };

pub fn open(source: &Source, host: &Host, adapter: &Adapter) -> Result<Worker> {
    let scratch = Scratch::new()?;
    let mut files: Tree = WORKER
        .iter()
        .chain(adapter.packages.iter().copied().flatten())
        .map(|&(path, text)| (path.into(), text.into()))
        .collect();
    let adapters = hashes(&files);
    files.insert("start.py".into(), "from samplegate_worker.serve import main\n\nmain()\n".into());
    write_tree(&files, scratch.path())?;

    let card = if card::is_chosen(host.device)? { card::find_card()? } else { None };
    // The keys must match samplegate_worker/settings.py.
    let settings = serde_json::json!({
        "target": adapter.target,
        "gpu": card.filter(|card| !card.is_stand_in).map(|card| card.execution()),
        "samplegate": host.worker.to_string_lossy(),
        "cache": std::path::absolute(cache::folder().unwrap_or(scratch.path().into()))?.to_string_lossy(),
        "scratch": scratch.path().to_string_lossy(),
        "engine": source.notes,
    });
    let (python, start) = (host.python.clone(), scratch.path().join("start.py"));
    let spawn = move || {
        let mut command = Command::new(&python);
        command.arg("-B").arg(&start).arg(settings.to_string()).env("PYTHONHASHSEED", "0");
        command
    };
    Ok(Worker::start(source, host, scratch, Box::new(spawn))?.through(adapters))
}

/// Runs a short Python program, and returns its standard output.
pub fn ask(python: &Path, program: &str) -> Result<String> {
    let output = Command::new(python).args(["-B", "-c", program]).output();
    let output =
        output.with_context(|| format!("cannot start {}; name a Python with --python", python.display()))?;
    anyhow::ensure!(
        output.status.success(),
        "{} fails: {}",
        python.display(),
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
