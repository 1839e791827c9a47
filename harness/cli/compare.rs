//! One comparison of `gpu-check`. It runs in its own process, since a kernel fault leaves the CUDA context unusable.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::job::load_patched;
use crate::engines::cuda::compare;
use crate::exit::Exit;
use crate::sampler::card::find_card;
use crate::sampler::{Device, Host};
use crate::suite::Suite;
use crate::tree::{Tree, write_tree};
use crate::{gpu_check, json};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Subject {
    Limits,
    Instructions,
    Kernels,
}

#[derive(clap::Args)]
pub struct Args {
    subject: Subject,
    #[arg(long)]
    sampler: Option<String>,
    #[arg(long = "patch", num_args = 1..)]
    patches: Vec<String>,
    #[arg(long)]
    suite: Option<Suite>,
    #[arg(long)]
    python: Option<PathBuf>,
    #[arg(long)]
    out: PathBuf,
}

pub fn run(args: &Args) -> Result<Exit> {
    let (card, host) =
        (find_card()?.context("there is no GPU")?, Host::new(Device::Gpu, args.python.clone())?);
    let found = match args.subject {
        Subject::Limits => compare::limits(&card),
        Subject::Instructions => compare::instructions::compare(&card)?,
        Subject::Kernels => {
            let (source, _) =
                load_patched(args.sampler.as_ref().context("name a --sampler")?, &args.patches, &host)?;
            compare::kernels::compare(&source, &card, args.suite.unwrap_or_default(), &host)?
        }
    };
    write_tree(&Tree::from([(gpu_check::COMPARISON.into(), json::pretty(&found)?)]), &args.out)?;
    Ok(match (found.differences.is_empty(), found.left_out.is_empty()) {
        (false, _) => Exit::Fail,
        (true, false) => Exit::Inconclusive,
        (true, true) => Exit::Pass,
    })
}
