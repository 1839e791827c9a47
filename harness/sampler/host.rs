use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use samplegate_ptx::Card;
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
    /// The CPU: the PTX executor, or the C++ emulator for a CUDA file where there is no NVRTC.
    Emulated,
    /// The CPU, with the C++ emulator for a CUDA file in any case.
    Cpp,
}

impl Device {
    pub fn is_cpu(self) -> bool {
        matches!(self, Self::Emulated | Self::Cpp)
    }
}

/// A card that the executor can model, as users name it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum CardName {
    #[default]
    #[serde(rename = "rtx-pro-6000")]
    #[value(name = "rtx-pro-6000")]
    RtxPro6000,
    B200,
    H100,
}

impl From<CardName> for Card {
    fn from(name: CardName) -> Self {
        match name {
            CardName::RtxPro6000 => Self::RTX_PRO_6000,
            CardName::B200 => Self::B200,
            CardName::H100 => Self::H100,
        }
    }
}

/// Tells a worker, and the executor that it starts, which card to model.
pub const CARD_VARIABLE: &str = "SAMPLEGATE_WORKER_CARD";

pub fn card_of_worker() -> Card {
    let name = std::env::var(CARD_VARIABLE).unwrap_or_default();
    Card::ALL.into_iter().find(|card| card.name == name).unwrap_or_default()
}

/// What it takes to start workers on this machine.
#[derive(Clone, Debug)]
pub struct Host {
    pub device: Device,
    /// The card that the executor models.
    pub card: Card,
    pub python: PathBuf,
    /// The user chose `python`. Otherwise an engine may prefer the Python that `samplegate setup` made.
    pub python_is_named: bool,
    /// The samplegate binary, which is also the worker of every sampler that is not Python.
    pub worker: PathBuf,
    /// Replaces the time limit that each call gets from its size.
    pub call_timeout: Option<Duration>,
    /// The FlashInfer that vLLM draws with, as the user wrote it, and the folder that a relative path is resolved from.
    pub flashinfer: Option<(String, PathBuf)>,
}

impl Host {
    pub fn new(device: Device, python: Option<PathBuf>) -> Result<Self> {
        Ok(Self {
            device,
            card: card_of_worker(),
            python_is_named: python.is_some(),
            python: python.unwrap_or_else(|| "python3".into()),
            worker: std::env::current_exe().context("cannot find the samplegate binary")?,
            call_timeout: None,
            flashinfer: None,
        })
    }
}
