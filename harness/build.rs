//! Embeds every file of `patches/`, so that a new fault or honest sampler is one new file.

use std::path::{Path, PathBuf};
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-changed=patches");
    let root = Path::new(&env::var_os("CARGO_MANIFEST_DIR").unwrap()).join("patches");
    let mut files: Vec<PathBuf> = ["", "faults", "honest"]
        .iter()
        .flat_map(|folder| fs::read_dir(root.join(folder)).unwrap())
        .map(|entry| entry.unwrap().path())
        .filter(|path| {
            path.extension()
                .is_some_and(|kind| ["cu", "patch", "py", "toml"].iter().any(|known| kind == *known))
        })
        .collect();
    files.sort();
    let entry =
        |path: &PathBuf| format!("({:?}, include_str!({path:?})),\n", path.strip_prefix(&root).unwrap());
    let table =
        format!("const FILES: &[(&str, &str)] = &[\n{}];\n", files.iter().map(entry).collect::<String>());
    fs::write(Path::new(&env::var_os("OUT_DIR").unwrap()).join("shipped.rs"), table).unwrap();
}
