//! Which Python runs a sampler when the user names none: `python3`, or the one that `samplegate setup` made.

use std::path::Path;

use super::python;
use crate::cleanup::Scratch;
use crate::sampler::python::ask;
use crate::sampler::{Host, card};
use crate::tree::{Tree, write_tree};

/// For vLLM and FlashInfer it is the set-up's. A server is the exception: there `python3` has an engine and a GPU,
/// and its torch is the one that suits the driver.
pub fn for_engines(host: &Host) -> Host {
    preferring_setup(host, || {
        let has_gpu = card::is_chosen(host.device).unwrap_or(false);
        !(has_gpu && ["vllm", "flashinfer"].iter().any(|engine| has_modules(&host.python, &[engine])))
    })
}

/// A user's module may import anything that `python3` has, so it stays there unless it could not load.
pub fn for_module(host: &Host, tree: &Tree) -> Host {
    let can_load = || {
        let scratch = Scratch::new()?;
        write_tree(tree, scratch.path())?;
        let folder = serde_json::to_string(&scratch.path().to_string_lossy())?;
        ask(&host.python, &format!("{}\ncheck({folder})", include_str!("needs.py")))
    };
    preferring_setup(host, || can_load().is_err())
}

fn preferring_setup(host: &Host, is_better: impl FnOnce() -> bool) -> Host {
    match python::find().filter(|_| !host.python_is_named && is_better()) {
        Some(python) => Host { python, ..host.clone() },
        None => host.clone(),
    }
}

pub fn has_modules(python: &Path, modules: &[&str]) -> bool {
    ask(python, &format!("import importlib.util as u; assert all(map(u.find_spec, {modules:?}))")).is_ok()
}
