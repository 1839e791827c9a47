use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use super::output::{say, warn};
use crate::exit::Exit;
use crate::setup;

/// Make one Python, in the cache, with torch, Triton and nvcc, and print its path
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  samplegate setup && samplegate gate --baseline vllm==0.32.0 --candidate vllm==0.33.0

It fetches 3 GB with pip and takes 6 GB in SAMPLEGATE_CACHE, or else in ~/.cache/samplegate.
From then on vLLM and FlashInfer run in it, unless --python names another.")]
pub struct Args {
    /// The Python, 3.11 or newer, to make it from [default: python3]
    #[arg(long, value_name = "EXE")]
    python: Option<PathBuf>,
}

pub fn run(args: &Args) -> Result<Exit> {
    let python = setup::python::make(args.python.as_deref())?;
    if Command::new("g++").arg("--version").output().is_err() {
        warn(
            "nvcc needs g++ to build FlashInfer, and pip has none: install it with the system's package manager",
        );
    }
    say(python.display()).map(|()| Exit::Pass)
}
