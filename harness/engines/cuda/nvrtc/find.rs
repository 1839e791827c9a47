//! Finding an NVRTC that can do the job. A machine often has several.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::env::var_os;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::library::Library;
use crate::sampler::{Host, python};
use crate::setup;
use crate::tree::file_name;

pub struct Installed {
    pub library: Library,
    pub files: Vec<PathBuf>,
    /// The folders of the CUDA headers that came with it.
    pub headers: Vec<PathBuf>,
    pub version: (i32, i32),
}

#[derive(Clone, Copy)]
pub struct Needs {
    /// The SM version, such as 120.
    pub architecture: u32,
    /// The major CUDA version that the driver supports. A driver cannot load a cubin from a later major version.
    pub driver: Option<i32>,
    /// The source has an `#include`, so a copy with headers is better.
    pub headers: bool,
    /// The source's hash, under which a pack may hold it precompiled.
    pub source: Option<[u8; 32]>,
}

impl Installed {
    /// The first copy that meets the needs. The error lists why each copy was rejected.
    pub fn find(needs: Needs, host: &Host) -> Result<Self> {
        let (mut without_headers, mut causes) = (None, Vec::new());
        let copies =
            |folder: PathBuf| libraries_in(&folder).into_iter().map(move |files| (folder.clone(), files));
        for (folder, files) in folders(host)?.flat_map(copies) {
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
}

/// The folders to search, in order. The iterator is lazy, so Python is started only if earlier folders fail.
fn folders(host: &Host) -> Result<Box<dyn Iterator<Item = PathBuf>>> {
    if let Some(folder) = var_os("SAMPLEGATE_NVRTC").map(PathBuf::from) {
        ensure!(!libraries_in(&folder).is_empty(), "SAMPLEGATE_NVRTC is not a folder that holds libnvrtc");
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

/// The files of each NVRTC in a folder, newest version first. The builtins library is listed first, since NVRTC opens
/// it by name and finds it only if it is already loaded.
fn libraries_in(folder: &Path) -> Vec<Vec<PathBuf>> {
    let numbers =
        |file: &Path| file_name(file).split('.').filter_map(|part| part.parse().ok()).collect::<Vec<u32>>();
    let mut files: Vec<_> =
        folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    files.sort_by_key(|file| Reverse(numbers(file)));
    let named = |prefix| files.iter().filter(move |file| file_name(file).starts_with(prefix));
    let mut seen = HashSet::new();
    let copies = named("libnvrtc.so").filter(|file| seen.insert(file.canonicalize().ok()));
    let with_builtins = |nvrtc: &PathBuf| {
        let version = numbers(nvrtc);
        let fits = |file: &&PathBuf| numbers(file).iter().zip(&version).take(2).all(|(own, its)| own == its);
        // Up to CUDA 11.8, libnvrtc kept the soname 11.2 while its builtins library did not.
        let same_major = |file: &&PathBuf| numbers(file).first() == version.first();
        let builtins = || named("libnvrtc-builtins.so");
        builtins()
            .find(fits)
            .or_else(|| builtins().find(same_major))
            .into_iter()
            .chain([nvrtc])
            .cloned()
            .collect()
    };
    copies.map(with_builtins).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_compare_as_numbers() {
        let folder = tempfile::tempdir().unwrap();
        for name in [
            "libnvrtc.so.9.2",
            "libnvrtc.so.12.9",
            "libnvrtc.so.12.10",
            "libnvrtc-builtins.so.12.9",
            "libnvrtc-builtins.so.12.10",
        ] {
            std::fs::write(folder.path().join(name), "").unwrap();
        }
        let names =
            |files: &Vec<PathBuf>| files.iter().map(|file| file_name(file)).collect::<Vec<_>>().join(" ");
        assert_eq!(
            libraries_in(folder.path()).iter().map(names).collect::<Vec<_>>(),
            [
                "libnvrtc-builtins.so.12.10 libnvrtc.so.12.10",
                "libnvrtc-builtins.so.12.9 libnvrtc.so.12.9",
                "libnvrtc.so.9.2"
            ]
        );
    }
}
