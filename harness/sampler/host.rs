use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

/// Where the user asks for kernels to run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Device {
    /// The GPU if there is one, else the CPU. A GPU that is present but unusable is an error.
    #[default]
    Auto,
    /// The GPU, or an error.
    Gpu,
    /// The CPU: CUDA is emulated and Triton is interpreted.
    Emulated,
}

/// What it takes to start workers on this machine.
#[derive(Clone, Debug)]
pub struct Host {
    pub device: Device,
    pub python: PathBuf,
    /// If not, an engine may prefer the Python that `samplegate setup` made.
    pub python_is_named: bool,
    /// The samplegate binary, which is also the worker of every sampler that is not Python.
    pub worker: PathBuf,
    /// Replaces the time limit that each call gets from its size.
    pub call_timeout: Option<Duration>,
    /// The FlashInfer for a vLLM to draw with, as the user names it, and the folder that its path starts from.
    pub flashinfer: Option<(String, PathBuf)>,
}

impl Host {
    pub fn new(device: Device, python: Option<PathBuf>) -> Result<Self> {
        Ok(Self {
            device,
            python_is_named: python.is_some(),
            python: python.unwrap_or_else(|| "python3".into()),
            worker: std::env::current_exe().context("cannot find the samplegate binary")?,
            call_timeout: None,
            flashinfer: None,
        })
    }
}
