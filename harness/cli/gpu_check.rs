use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};

use super::output::{note, say};
use super::pack::shipped_samplers;
use crate::exit::Exit;
use crate::gpu_check::{Check, parts};
use crate::report::table::Table;
use crate::sampler::card::find_card;
use crate::sampler::{Device, Host};
use crate::suite::Suite;

/// Run every check that needs a GPU, and write the evidence to one folder
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  samplegate gpu-check --python /opt/venv/bin/python
  samplegate gpu-check --only cuda

It exits 0 only if every part ran on a GPU and passed. `samplegate pack` takes it to a machine with no network.")]
pub struct Args {
    /// The folder for the evidence, new or empty [default: results/gpu-<time>]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The server's Python, for vLLM and FlashInfer [default: as for a gate]
    #[arg(long, value_name = "EXE")]
    python: Option<PathBuf>,
    /// Run only these parts: names, families or patterns with `*`. The others count as not run
    #[arg(long, value_name = "PART", value_delimiter = ',')]
    only: Vec<String>,
    /// How much each part tries [default: standard]
    #[arg(long)]
    suite: Option<Suite>,
    /// Seconds that the CUDA parts may take together. The engines' parts have no limit
    #[arg(long, value_name = "SECONDS", default_value_t = 570, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    /// List the parts and their commands, and run none
    #[arg(long)]
    list: bool,
}

pub fn run(args: &Args) -> Result<Exit> {
    let suite = args.suite.unwrap_or_default();
    if args.list {
        let rows =
            parts::all(suite, |_| false)?.into_iter().map(|part| vec![part.name, part.arguments.join(" ")]);
        return say(Table::new(&["part", "command"], rows).to_string().trim_end()).map(|()| Exit::Pass);
    }
    let card = find_card().context("a GPU is present but cannot be used")?;
    let card = card.context("`gpu-check` needs an NVIDIA GPU and its driver, and there is none")?;
    // The parts run in another folder. A bare name is looked up on the PATH.
    let anchored = |python: &PathBuf| {
        if python.components().count() > 1 { std::path::absolute(python) } else { Ok(python.clone()) }
    };
    let host = Host::new(Device::Gpu, args.python.as_ref().map(anchored).transpose()?)?;
    let newest = shipped_samplers()?.pop().context("no sampler is shipped")?;
    let check = Check {
        host: &host,
        execution: card.execution(),
        suite,
        only: &args.only,
        time_limit: Duration::from_secs(args.timeout.into()),
        newest: newest.tree[&newest.entry].clone(),
    };
    let now = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S");
    let out = args.out.clone().unwrap_or_else(|| format!("results/gpu-{now}").into());
    let summary = check.run(&out, &|line| note(line))?;
    say(format_args!("{}\nThe folder to send back: {}", summary.text(), out.display()))?;
    Ok(summary.verdict.into())
}
