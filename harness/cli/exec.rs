use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::output::note;
use crate::bundle::CANDIDATE_SOURCES;
use crate::cleanup;
use crate::clock::{AwakeClock, TICK, WORK};
use crate::deploy::Server;
use crate::exit::Exit;
use crate::sampler::Device;
use crate::sampler::card::find_card;
use crate::text::printable;
use crate::tree::list_files;

const DEFAULT_SECONDS: u32 = 900;

/// Run a gate and, if it passes and COMMAND would load the gated sampler, exec COMMAND: a container's entry point
#[derive(clap::Args)]
#[command(after_help = "Example:\n  samplegate exec gate.toml --timeout 300 -- vllm serve MODEL")]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    gate: super::gate::Args,
    /// Seconds before the gate is inconclusive, excluding time suspended [default: 900, plus compile time on a GPU]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    timeout: Option<u32>,
    /// Accept a gate that did not run on a real GPU, as `--device emulated` does
    #[arg(long)]
    allow_no_gpu: bool,
    /// The folder where the sampler is deployed, for a command whose imports cannot be determined
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// The server and its arguments. They are not passed through a shell
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub fn run(args: &Args) -> Result<Exit> {
    let seconds = args.timeout.unwrap_or(DEFAULT_SECONDS);
    let needs_gpu = !args.allow_no_gpu && !args.gate.settings.asks_for_emulation();
    // A new container starts with an empty compile cache, so the default limit excludes compile time.
    let spares_compiling = needs_gpu && args.timeout.is_none();
    std::thread::spawn(move || {
        let mut clock = AwakeClock::start();
        while clock.elapsed()
            < Duration::from_secs(seconds.into())
                + if spares_compiling { WORK.total() } else { Duration::ZERO }
        {
            std::thread::sleep(TICK);
        }
        note(format_args!(
            "INCONCLUSIVE  The gate did not end within {seconds} s, so the command was not started."
        ));
        cleanup::abort(Exit::Inconclusive as i32)
    });
    let mut prepared = args.gate.prepare()?;
    if needs_gpu {
        ensure!(
            !prepared.job.host.device.is_cpu(),
            "`exec` needs a real GPU, and the gate file asks for emulation; --allow-no-gpu accepts that"
        );
        ensure!(
            find_card()?.is_some_and(|card| !card.is_stand_in),
            "`exec` needs a real GPU, and there is none; --allow-no-gpu runs the gate on the CPU"
        );
        prepared.job.host.device = Device::Gpu;
    }
    let command = args.command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    let server = Server { command, root: args.root.as_deref() };
    server.check(&prepared.job, BTreeSet::new())?;
    // The workers have exited when this returns, which frees the GPU for the server.
    let (exit, bundle) = super::gate::judge_into(&prepared, args.gate.out.as_deref())?;
    if !matches!(exit, Exit::Pass) {
        return Ok(exit);
    }
    // Check again: the files that ran are known only now, and the deployment may have changed during the gate.
    let stored = Some(bundle.join(CANDIDATE_SOURCES)).filter(|folder| folder.is_dir());
    let ran = stored.map(|folder| list_files(&folder, |_| false)).transpose()?.unwrap_or_default();
    for sentence in server.check(&prepared.job, ran.into_keys().collect())? {
        note(format_args!("{}", printable(&sentence)));
    }
    let error = cleanup::uninterrupted(|| Command::new(&args.command[0]).args(&args.command[1..]).exec());
    Err(error).with_context(|| format!("cannot start {}", args.command[0].display()))
}
