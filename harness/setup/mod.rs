//! What samplegate fetches with pip into its cache: one Python for the engines, and their releases.

mod choice;
mod pip;
pub mod python;
pub mod release;

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
pub use choice::{for_engines, for_module, has_modules};

use crate::sampler::cache;

/// A folder of the cache, which need not exist.
fn folder(name: &str) -> Result<PathBuf> {
    let cache = cache::folder().context("there is no home folder for the cache: set SAMPLEGATE_CACHE")?;
    Ok(std::path::absolute(cache)?.join(name))
}

/// Held while `path` is made, so that of two runs at once one makes it. It ends with the process.
fn lock(path: &Path) -> Result<File> {
    let folder = path.parent().unwrap_or(path);
    let take = || -> std::io::Result<File> {
        fs::create_dir_all(folder)?;
        let file = File::create(path.with_added_extension("lock"))?;
        if file.try_lock().is_err() {
            report(&format!("Waiting for another samplegate, which is making {}", path.display()));
            file.lock()?;
        }
        Ok(file)
    };
    take().with_context(|| {
        format!("cannot write in {} (SAMPLEGATE_CACHE names another cache)", folder.display())
    })
}

/// A line of progress.
fn report(line: &str) {
    let _ = writeln!(std::io::stderr(), "{line}");
}
