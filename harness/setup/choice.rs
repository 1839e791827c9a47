//! Which Python runs a sampler when the user names none: `python3`, or the one that `samplegate setup` made.

use std::path::Path;

use super::python;
use crate::sampler::python::ask;
use crate::sampler::{Host, card};
use crate::tree::Tree;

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
    preferring_setup(host, || {
        let texts: Vec<_> = tree.values().map(|bytes| String::from_utf8_lossy(bytes)).collect();
        let needs = |module: &&str| {
            let names_it = |line: &str| match line.split([' ', '.', ',', '"', '\'']).collect::<Vec<_>>()[..] {
                ["import" | "from", name, ..] | ["ARRAYS", "=", "", name, ..] => name == *module,
                _ => false,
            };
            *module == "numpy" || texts.iter().any(|text| text.lines().any(names_it))
        };
        !has_modules(
            &host.python,
            &["numpy", "torch", "triton"].into_iter().filter(needs).collect::<Vec<_>>(),
        )
    })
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
