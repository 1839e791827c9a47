//! Python samplers. The worker is embedded, and written beside the sampler's source for each run.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::worker::Worker;
use super::{Host, cuda};
use crate::cleanup::Scratch;
use crate::digest::sha256;
use crate::source::Source;
use crate::tree::{Tree, write_tree};

macro_rules! embedded {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("samplegate_worker/", $name)))),*] };
}

const WORKER: [(&str, &str); 11] = embedded!(
    "__init__.py",
    "arrays.py",
    "host_torch.py",
    "interpreter.py",
    "kernels.py",
    "module_target.py",
    "serve.py",
    "timing.py",
    "vllm_package.py",
    "vllm_target.py",
    "wire.py"
);

/// The sampler that `transformers` names.
pub const TRANSFORMERS: &str = include_str!("transformers_warpers.py");

/// File name to SHA-256 of the code that stands between the harness and a Python sampler.
pub fn adapter_hashes() -> BTreeMap<String, String> {
    WORKER.iter().map(|(name, text)| (format!("samplegate_worker/{name}"), sha256(text))).collect()
}

pub fn open(source: &Source, host: &Host) -> Result<Worker> {
    let scratch = Scratch::new()?;
    let mut files: Tree =
        WORKER.iter().map(|(name, text)| (format!("samplegate_worker/{name}"), (*text).into())).collect();
    files.insert("start.py".into(), "from samplegate_worker.serve import main\n\nmain()\n".into());
    write_tree(&files, scratch.path())?;

    let card = if cuda::gpu::is_chosen(host.device)? { cuda::gpu::find_card()? } else { None };
    let on_gpu = card.as_ref().is_some_and(|card| !card.is_stand_in);
    let (python, folder) = (host.python.clone(), scratch.path().to_owned());
    let execution = serde_json::to_string(&card.filter(|_| on_gpu).map(|card| card.execution()))?;
    let launch = move || {
        let mut command = Command::new(&python);
        command.arg("-B").arg(folder.join("start.py")).arg(&execution).env("PYTHONHASHSEED", "0");
        // A cache of its own, so that one version never runs the other's kernels.
        command
            .env("TRITON_CACHE_DIR", folder.join("triton"))
            .env("TRITON_INTERPRET", if on_gpu { "0" } else { "1" });
        command
    };
    Worker::start(source, host, scratch, Box::new(launch))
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
