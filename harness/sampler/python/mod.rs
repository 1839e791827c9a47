//! Python samplers. The worker is embedded, and written beside the sampler's source for each run.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::worker::Worker;
use super::{Host, card};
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
    "interpreter.py",
    "kernels.py", "machine.py",
    "module_target.py",
    "serve.py",
    "timing.py",
    "wire.py",
);

/// The Python that stands between the worker and an engine's code.
pub struct Adapter {
    /// The class that loads and calls the sampler, as `module:Class`.
    pub target: &'static str,
    pub files: Files,
}

/// For a module that defines the functions of the sampler contract.
pub const MODULE: Adapter = Adapter { target: "samplegate_worker.module_target:ModuleTarget", files: &[] };

pub fn open(source: &Source, host: &Host, adapter: &Adapter) -> Result<Worker> {
    let scratch = Scratch::new()?;
    let mut files: Tree =
        WORKER.iter().chain(adapter.files).map(|&(path, text)| (path.into(), text.into())).collect();
    let (adapters, target) = (hashes(&files), adapter.target);
    files.insert("start.py".into(), "from samplegate_worker.serve import main\n\nmain()\n".into());
    write_tree(&files, scratch.path())?;

    let card = if card::is_chosen(host.device)? { card::find_card()? } else { None };
    let on_gpu = card.as_ref().is_some_and(|card| !card.is_stand_in);
    let (python, folder) = (host.python.clone(), scratch.path().to_owned());
    let execution = serde_json::to_string(&card.filter(|_| on_gpu).map(|card| card.execution()))?;
    let spawn = move || {
        let mut command = Command::new(&python);
        command.arg("-B").arg(folder.join("start.py")).args([&execution, target]).env("PYTHONHASHSEED", "0");
        // A cache of its own, so that one version never runs the other's kernels.
        command
            .env("TRITON_CACHE_DIR", folder.join("triton"))
            .env("TRITON_INTERPRET", if on_gpu { "0" } else { "1" });
        command
    };
    Ok(Worker::start(source, host, scratch, Box::new(spawn))?.through(adapters))
}

/// What a short program prints.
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
