//! Finding an NVRTC that can do the job. A machine often has several.

use std::env::var_os;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::library::Library;
use crate::sampler::{Host, python};
use crate::setup;
use crate::tree::file_name;

pub struct Nvrtc {
    pub(super) library: Library,
    pub(super) files: Vec<PathBuf>,
    /// The folders of the CUDA headers that came with it.
    pub(super) headers: Vec<PathBuf>,
    version: (i32, i32),
}

#[derive(Clone, Copy)]
pub struct Needs {
    /// Such as 120.
    pub architecture: u32,
    /// The major version of CUDA that the driver supports. It loads nothing from a later one.
    pub driver: Option<i32>,
    /// The source has an `#include`, so a copy with headers is better.
    pub headers: bool,
}

impl Nvrtc {
    /// The first copy that meets the needs. The error says why each other did not.
    pub fn find(needs: Needs, host: &Host) -> Result<Self> {
        let (mut without_headers, mut causes) = (None, Vec::new());
        for folder in folders(host)? {
            let Some(files) = libraries_in(&folder) else { continue };
            match Self::open(&folder, files, needs) {
                Ok(found) if needs.headers && found.headers.is_empty() => {
                    _ = without_headers.get_or_insert(found)
                }
                Ok(found) => return Ok(found),
                Err(cause) => causes.push(format!(" ({cause:#})")),
            }
        }
        let Some(found) = without_headers else {
            bail!(
                "no usable NVRTC was found{}: run `samplegate setup`, or set SAMPLEGATE_NVRTC to its folder",
                causes.concat()
            )
        };
        Ok(found)
    }

    fn open(folder: &Path, files: Vec<PathBuf>, needs: Needs) -> Result<Self> {
        let library = Library::load(&files)?;
        let version @ (major, minor) = library.version()?;
        ensure!(
            library.architectures()?.contains(&needs.architecture),
            "NVRTC {major}.{minor} cannot compile for sm_{}",
            needs.architecture
        );
        ensure!(
            needs.driver.is_none_or(|driver| major <= driver),
            "NVRTC {major}.{minor} is newer than the driver"
        );
        let include = folder.with_file_name("include");
        let has_headers = include.join("cuda_fp16.h").is_file();
        let headers = [include.join("cccl"), include]
            .into_iter()
            .filter(|folder| has_headers && folder.is_dir())
            .collect();
        Ok(Self { library, files, headers, version })
    }

    pub fn version(&self) -> String {
        format!("{}.{}", self.version.0, self.version.1)
    }
}

/// A Python is only asked if the folders before it do not serve.
fn folders(host: &Host) -> Result<Box<dyn Iterator<Item = PathBuf>>> {
    if let Some(folder) = var_os("SAMPLEGATE_NVRTC").map(PathBuf::from) {
        ensure!(libraries_in(&folder).is_some(), "SAMPLEGATE_NVRTC is not a folder that holds libnvrtc");
        return Ok(Box::new(std::iter::once(folder)));
    }
    let searched: Vec<_> = std::env::split_paths(&var_os("LD_LIBRARY_PATH").unwrap_or_default()).collect();
    let toolkits = [var_os("CUDA_HOME"), var_os("CUDA_PATH"), Some("/usr/local/cuda".into())];
    let toolkits = toolkits.into_iter().flatten().map(|root| Path::new(&root).join("lib64"));
    let system =
        ["/usr/lib64".into(), format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH)].map(PathBuf::from);
    let pythons = std::iter::once(host.python.clone()).chain(setup::python::find());
    Ok(Box::new(
        searched
            .into_iter()
            .chain(toolkits)
            .chain(pythons.flat_map(|python| pip_folders(&python)))
            .chain(system),
    ))
}

fn pip_folders(python: &Path) -> Vec<PathBuf> {
    let roots = python::ask(python, "import sys; print(*sys.path, sep='\\n')").unwrap_or_default();
    let below =
        |root| ["nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib"].map(|folder| Path::new(root).join(folder));
    roots.lines().filter(|root| !root.is_empty()).flat_map(below).collect()
}

/// The built-ins first, since NVRTC looks for them by name.
fn libraries_in(folder: &Path) -> Option<Vec<PathBuf>> {
    let files: Vec<_> = folder.read_dir().ok()?.flatten().map(|entry| entry.path()).collect();
    let numbers = |file: &&PathBuf| {
        file_name(file).split('.').filter_map(|part| part.parse().ok()).collect::<Vec<u32>>()
    };
    let newest =
        |prefix| files.iter().filter(|file| file_name(file).starts_with(prefix)).max_by_key(numbers).cloned();
    Some(newest("libnvrtc-builtins.so").into_iter().chain([newest("libnvrtc.so")?]).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_compare_as_numbers() {
        let folder = tempfile::tempdir().unwrap();
        for name in ["libnvrtc.so.9.2", "libnvrtc.so.12.9", "libnvrtc.so.12.10"] {
            std::fs::write(folder.path().join(name), "").unwrap();
        }
        assert_eq!(libraries_in(folder.path()), Some(vec![folder.path().join("libnvrtc.so.12.10")]));
    }
}
