//! The one Python that has all that the engines need.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::{folder, lock, pip, report};
use crate::cleanup::Scratch;
use crate::sampler::python::ask;

const FOLDER: &str = "python";
const EXECUTABLE: &str = "bin/python";
/// Lists the pins. It is written last, so a folder without it is never used.
const STAMP: &str = "samplegate-requirements.txt";
/// The wheels, and what they unpack to.
const BYTES_NEEDED: u64 = 9 << 30;
const OLDEST_MINOR: u32 = 11;
/// Tried in turn, for one that is new enough.
const INTERPRETERS: [&str; 5] = ["python3", "python3.11", "python3.12", "python3.13", "python3.14"];

fn pins() -> Vec<&'static str> {
    include_str!("requirements.txt").lines().filter(|line| line.contains("==")).collect()
}

/// None until `samplegate setup` has made it.
pub fn find() -> Option<PathBuf> {
    let home = folder(FOLDER).ok()?;
    let is_current = fs::read_to_string(home.join(STAMP)).ok()?.lines().eq(pins());
    Some(home.join(EXECUTABLE)).filter(|python| is_current && python.is_file())
}

/// Makes it from `base`, unless it is there and whole.
pub fn make(base: Option<&Path>) -> Result<PathBuf> {
    let whole = || find().filter(|python| has_every_pin(python));
    if let Some(python) = whole() {
        return Ok(python);
    }
    let home = folder(FOLDER)?;
    let _lock = lock(&home)?;
    if let Some(python) = whole() {
        return Ok(python);
    }
    let base = interpreter(base)?;
    // pip takes a package that it half installed for a whole one, so nothing of an earlier attempt is kept.
    let clear = || fs::remove_file(home.join(STAMP)).and(fs::remove_dir_all(&home));
    let _ = clear();
    install(&base, &home).inspect_err(|_| drop(clear())).context("the set-up did not finish")
}

fn install(base: &Path, home: &Path) -> Result<PathBuf> {
    let cache = home.parent().unwrap_or(home);
    let disk = rustix::fs::statvfs(cache)?;
    let free = disk.f_bavail.saturating_mul(disk.f_frsize);
    ensure!(
        free >= BYTES_NEEDED,
        "it needs {} GiB on the disk of {}, which has {:.1} free; SAMPLEGATE_CACHE names another cache",
        BYTES_NEEDED >> 30,
        cache.display(),
        free as f64 / f64::from(1 << 30)
    );

    report(&format!("[1/4] Making a virtual environment in {}", home.display()));
    let made = Command::new(base).args(["-m", "venv"]).arg(home).output()?;
    let printed = String::from_utf8_lossy(&[made.stdout, made.stderr].concat()).into_owned();
    ensure!(
        made.status.success(),
        "`{} -m venv` fails (on Debian and Ubuntu it needs the package python3-venv): {}",
        base.display(),
        printed.lines().find(|line| !line.trim().is_empty()).unwrap_or("it was killed")
    );

    report("[2/4] Fetching torch, Triton and nvcc: about 3 GB");
    let python = home.join(EXECUTABLE);
    let arguments = [&["install", "--no-compile"], &pins()[..]].concat();
    pip::run(&python, &arguments, &Scratch::inside(cache)?, |line| match line.split_once(' ') {
        Some(("Downloading" | "Processing", wheel)) if !wheel.contains(".metadata") => {
            report(&format!("      {}", wheel.rsplit('/').next().unwrap_or(wheel)));
        }
        Some(("Installing", _)) => report("[3/4] Unpacking"),
        _ => {}
    })?;

    // This also leaves the bytecode of just those modules that workers import. Workers write none.
    report("[4/4] Checking that they load");
    let loaded = Command::new(&python)
        .args(["-I", "-c", "import numpy, torch, triton, triton.backends.nvidia.compiler, tvm_ffi, filelock"])
        .env("TVM_FFI_DISABLE_TORCH_C_DLPACK", "1")
        .output()?;
    let printed = String::from_utf8_lossy(&loaded.stderr);
    ensure!(
        loaded.status.success(),
        "they do not load: {}",
        printed.lines().last().unwrap_or("it was killed")
    );
    fs::write(home.join(STAMP), pins().join("\n") + "\n")?;
    Ok(python)
}

fn has_every_pin(python: &Path) -> bool {
    let program = format!(
        "import importlib.metadata as m; assert all(m.version(p.split('==')[0]) == p.split('==')[1] for p in {:?})",
        pins()
    );
    let checked = Command::new(python).args(["-I", "-B", "-c", &program]).output();
    checked.is_ok_and(|checked| checked.status.success())
}

fn interpreter(named: Option<&Path>) -> Result<PathBuf> {
    let minor = |python: &Path| -> Result<u32> {
        Ok(ask(python, "import sys; print(sys.version_info[1])")?.parse()?)
    };
    if let Some(python) = named {
        ensure!(minor(python)? >= OLDEST_MINOR, "{} is older than Python 3.{OLDEST_MINOR}", python.display());
        return Ok(python.to_owned());
    }
    let mut known = INTERPRETERS.into_iter().map(PathBuf::from);
    known.find(|python| minor(python).is_ok_and(|minor| minor >= OLDEST_MINOR)).with_context(|| {
        format!(
            "there is no Python 3.{OLDEST_MINOR} or newer on the PATH: install one, or name one with --python"
        )
    })
}
