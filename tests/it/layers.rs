//! The harness's structure, as docs/architecture.md describes it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::support::repo;

/// A module may import only those before it.
const LAYERS: &str = "limits digest fuzz text tree json git exhaustion cleanup clock exit pair progress suite logits call comparison route cases \
    checks functions draws speculation source lines search patch shipped sampler setup imports reproducer engines gate_file job bench run report bundle review verify deploy gpu_check cli";

fn rust_files(path: &Path) -> Vec<PathBuf> {
    let files = walkdir::WalkDir::new(path).into_iter().map(|entry| entry.unwrap().into_path());
    files.filter(|file| file.extension().is_some_and(|kind| kind == "rs")).collect()
}

/// The first name of each path that follows `prefix`, in a list of paths too.
fn names_after(prefix: &str, text: &str) -> BTreeSet<String> {
    let word =
        |path: &str| path.trim_start().chars().take_while(|&c| c.is_alphanumeric() || c == '_').collect();
    let paths = |rest: &str| match rest.strip_prefix('{') {
        Some(list) => list.split(';').next().unwrap().split(',').map(word).collect(),
        None => vec![word(rest)],
    };
    text.split(prefix).skip(1).flat_map(paths).filter(|name: &String| !name.is_empty()).collect()
}

#[test]
fn imports_run_one_way() {
    let layers: Vec<_> = LAYERS.split_whitespace().collect();
    let declared = names_after("\nmod ", &std::fs::read_to_string(repo("harness/lib.rs")).unwrap());
    assert!(declared.len() > 25);
    for module in &declared {
        let rank = |name: &str| layers.iter().position(|layer| *layer == name);
        let own = rank(module).unwrap_or_else(|| panic!("give `{module}` its place in LAYERS"));
        let folder = repo("harness").join(module);
        let root = if folder.is_dir() { folder.join("mod.rs") } else { folder.with_extension("rs") };
        for file in rust_files(if folder.is_dir() { &folder } else { &root }) {
            let text = std::fs::read_to_string(&file).unwrap();
            let mut imported = names_after("crate::", &text);
            imported.extend(names_after("super::", &text).into_iter().filter(|_| file == root));
            for name in imported.intersection(&declared) {
                assert!(rank(name) <= Some(own), "{} imports `{name}`, which is above it", file.display());
            }
        }
    }
}

#[test]
fn only_the_command_line_names_an_engine() {
    let engines = repo("harness/engines");
    let folders = engines.read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir());
    let names: BTreeSet<_> =
        folders.map(|path| path.file_name().unwrap().to_str().unwrap().to_owned()).collect();
    assert!(names.contains("vllm"));
    // lib.rs exports the shipped sampler for the benchmarks.
    let may = |file: &Path| {
        file.starts_with(&engines)
            || file.starts_with(repo("harness/cli"))
            || file.ends_with("tests.rs")
            || *file == repo("harness/lib.rs")
    };
    for file in rust_files(&repo("harness")).into_iter().filter(|file| !may(file)) {
        let named = names_after("engines::", &std::fs::read_to_string(&file).unwrap());
        assert!(named.is_disjoint(&names), "{} names an engine", file.display());
    }
}
