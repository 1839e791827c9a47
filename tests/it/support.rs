//! What the tests share.
#![allow(dead_code)]

use std::path::{Path, PathBuf};

/// A file of this repository.
pub fn repo(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Something that `scripts/install-tools` puts in place. A test that lacks it fails; it never skips.
pub fn tool(path: &str) -> PathBuf {
    let tools = std::env::var_os("SAMPLEGATE_TOOLS").map_or_else(|| repo(".tools"), PathBuf::from);
    let tool = tools.join(path);
    assert!(tool.exists(), "{} is missing: run scripts/install-tools", tool.display());
    tool
}

/// A Python with NumPy, SciPy, Triton, NVRTC and `kernels`.
pub fn python() -> PathBuf {
    tool("venv/bin/python")
}

pub fn samplegate() -> assert_cmd::Command {
    assert_cmd::Command::new(env!("CARGO_BIN_EXE_samplegate"))
}
