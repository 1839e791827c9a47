//! Finding NVRTC, and compiling with it. None of this needs a GPU.

use std::collections::BTreeMap;
use std::env::var_os;
use std::ffi::{CStr, CString};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow, bail, ensure};
use cudarc::nvrtc::{result as nvrtc, sys};
use evidence::Resources;

use crate::digest::sha256_file;
use crate::engines::cuda::Program;
use crate::sampler::{Build, cache};
use crate::tree::file_name;

pub struct Compiled {
    pub cubin: Vec<u8>,
    pub resources: BTreeMap<String, Resources>,
}

/// Loads NVRTC, and returns its version and its files.
pub fn load(python: &Path) -> Result<(String, Vec<PathBuf>)> {
    let files = match var_os("SAMPLEGATE_NVRTC") {
        Some(folder) => {
            libraries_in(folder.as_ref()).context("SAMPLEGATE_NVRTC is not a folder that holds libnvrtc")?
        }
        None => usual_folders()
            .chain(python_folders(python))
            .find_map(|folder| libraries_in(&folder))
            .unwrap_or_default(),
    };
    for file in &files {
        // SAFETY: NVIDIA's libraries are safe to load. They stay loaded, so that cudarc finds them by name.
        let library = unsafe { libloading::Library::new(file) };
        std::mem::forget(library.with_context(|| format!("cannot load {}", file.display()))?);
    }
    // SAFETY: this only tries to load the library. Without it, every other call would panic.
    let is_present = unsafe { sys::is_culib_present() };
    ensure!(
        is_present,
        "NVRTC is missing: `pip install nvidia-cuda-nvrtc`, or set SAMPLEGATE_NVRTC to its folder"
    );
    let (mut major, mut minor) = (0, 0);
    // SAFETY: it writes two integers.
    unsafe { sys::nvrtcVersion(&raw mut major, &raw mut minor) }.result()?;
    Ok((format!("{major}.{minor}"), files))
}

fn usual_folders() -> impl Iterator<Item = PathBuf> {
    let searched: Vec<_> = std::env::split_paths(&var_os("LD_LIBRARY_PATH").unwrap_or_default()).collect();
    let toolkits = [var_os("CUDA_HOME"), var_os("CUDA_PATH"), Some("/usr/local/cuda".into())];
    searched.into_iter().chain(toolkits.into_iter().flatten().map(|root| Path::new(&root).join("lib64")))
}

/// Where pip puts it. Python is only asked if the usual folders have none.
fn python_folders(python: &Path) -> impl Iterator<Item = PathBuf> {
    std::iter::once(python).flat_map(|python| {
        let output = Command::new(python).args(["-c", "import sys; print(*sys.path, sep='\\n')"]).output();
        let roots =
            output.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default();
        let below = |root: &str| {
            ["nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib"].map(|folder| Path::new(root).join(folder))
        };
        roots.lines().filter(|root| !root.is_empty()).flat_map(below).collect::<Vec<_>>()
    })
}

/// The built-ins first, since NVRTC looks for them by name.
fn libraries_in(folder: &Path) -> Option<Vec<PathBuf>> {
    let files: Vec<_> = folder.read_dir().ok()?.flatten().map(|entry| entry.path()).collect();
    let newest = |prefix| files.iter().filter(|file| file_name(file).starts_with(prefix)).max().cloned();
    Some(newest("libnvrtc-builtins.so").into_iter().chain([newest("libnvrtc.so")?]).collect())
}

pub fn compile(program: &Program, architecture: &str, python: &Path) -> Result<(Compiled, Build)> {
    let (version, files) = load(python)?;
    let flags =
        vec![format!("--gpu-architecture={architecture}"), "--std=c++17".into(), "--ptxas-options=-v".into()];
    let mut build = Build { flags: flags.clone(), ..Build::default() };
    build.toolchain.insert("nvrtc".into(), version.clone());
    for file in &files {
        build.compiler_files.insert(file_name(file), sha256_file(file)?);
    }
    let recipe = format!("{version}{flags:?}{:?}", build.compiler_files);
    let text = program.labelled(&program.text);
    let mut log = None;
    let cubin = cache::object(&program.text, &recipe, "cubin", &mut build, || {
        let (cubin, messages) = run(&text, &flags)?;
        log = Some(messages);
        Ok(cubin)
    })?;
    // The log is cached beside the cubin, and is no object of the build.
    let log = cache::object(&program.text, &recipe, "log", &mut Build::default(), || match log {
        Some(log) => Ok(log.into_bytes()),
        None => Ok(run(&text, &flags)?.1.into_bytes()),
    })?;
    Ok((Compiled { cubin, resources: resources(&String::from_utf8_lossy(&log)) }, build))
}

fn run(text: &str, flags: &[String]) -> Result<(Vec<u8>, String)> {
    let source = CString::new(text).map_err(|_| anyhow!("the source holds a NUL byte"))?;
    let program = nvrtc::create_program(&source, Some(c"sampler.cu"))?;
    // SAFETY: `program` is live until it is destroyed below, and the cubin's buffer has the size that NVRTC gave.
    unsafe {
        let status = nvrtc::compile_program(program, flags);
        let log = CStr::from_ptr(nvrtc::get_program_log(program)?.as_ptr()).to_string_lossy().into_owned();
        if status.is_err() {
            nvrtc::destroy_program(program)?;
            bail!("NVRTC does not compile it:\n{}", log.lines().take(30).collect::<Vec<_>>().join("\n"));
        }
        let mut size = 0;
        sys::nvrtcGetCUBINSize(program, &raw mut size).result()?;
        let mut cubin = vec![0_u8; size];
        sys::nvrtcGetCUBIN(program, cubin.as_mut_ptr().cast()).result()?;
        nvrtc::destroy_program(program)?;
        Ok((cubin, log))
    }
}

fn resources(log: &str) -> BTreeMap<String, Resources> {
    let kernel = |section: &str| {
        let before = |unit| {
            section.split_once(unit).and_then(|(text, _)| text.split_whitespace().last()?.parse::<u32>().ok())
        };
        let resources = Resources {
            registers: before(" registers")?,
            shared_bytes: before(" bytes smem").unwrap_or(0),
            spill_bytes: before(" bytes spill stores")? + before(" bytes spill loads")?,
        };
        Some((section.split('\'').next()?.to_owned(), resources))
    };
    log.split("Compiling entry function '").skip(1).filter_map(kernel).collect()
}
