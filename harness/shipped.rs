//! The CUDA sampler and its patches, embedded so that the binary works in any folder.

use anyhow::{Context, Result};

use crate::patch::Patch;

include!(concat!(env!("OUT_DIR"), "/shipped.rs"));

/// A file of `patches/`, by its path there.
pub fn file(name: &str) -> Result<&'static str> {
    FILES
        .iter()
        .find(|(path, _)| *path == name)
        .map(|(_, text)| *text)
        .with_context(|| format!("{name} is not shipped"))
}

pub fn patch(name: &str) -> Result<Patch> {
    Patch::parse(name, file(name)?)
}

/// The paths and texts of the files in a folder of `patches/`.
pub fn folder(name: &str) -> impl Iterator<Item = (&'static str, &'static str)> {
    FILES
        .iter()
        .copied()
        .filter(move |(path, _)| path.rsplit_once('/').is_some_and(|(folder, _)| folder == name))
}

/// The sampler, its patches and its gates.
pub fn top_level() -> impl Iterator<Item = (&'static str, &'static str)> {
    FILES.iter().copied().filter(|(path, _)| !path.contains('/'))
}
