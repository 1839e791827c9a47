use std::path::PathBuf;

use anyhow::Result;

use super::job::{self, Selection, Settings};
use crate::exit::Exit;

/// Judge one sampler against the reference. Any failed check fails
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  samplegate audit my_sampler.py
  samplegate audit vllm:vllm-0.35.0.whl --suite quick
  samplegate audit vllm==0.35.0 --serving serving.toml
  samplegate audit sampler.cu --patch split-topp.patch --strict")]
pub struct Args {
    #[arg(help = crate::engines::forms())]
    sampler: String,
    /// Patches to apply to it first
    #[arg(long = "patch", value_name = "FILE", num_args = 1..)]
    patches: Vec<String>,
    /// The bundle's folder, new or empty [default: results/<run id>]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    selection: Selection,
}

pub fn run(args: &Args) -> Result<Exit> {
    super::gate::judge(
        &job::audit(&args.sampler, &args.patches, &args.settings, &args.selection)?,
        args.out.as_deref(),
    )
}
