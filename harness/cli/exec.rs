use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::output::note;
use crate::cleanup;
use crate::exit::Exit;
use crate::sampler::Device;
use crate::sampler::card::find_card;

/// Run a gate, and on a pass become COMMAND: a container's entry point
#[derive(clap::Args)]
#[command(after_help = "Example:\n  samplegate exec gate.toml --timeout 300 -- vllm serve MODEL")]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    gate: super::gate::Args,
    /// Seconds that the gate may take. Past them it is inconclusive
    #[arg(long, value_name = "SECONDS", default_value_t = 900, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    /// Accept a gate that did not run on a real GPU, as `--device emulated` does
    #[arg(long)]
    allow_no_gpu: bool,
    /// The server and its arguments. No shell reads them
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub fn run(args: &Args) -> Result<Exit> {
    let seconds = args.timeout;
    std::thread::spawn(move || {
        std::thread::sleep(Duration::from_secs(seconds.into()));
        note(format_args!(
            "INCONCLUSIVE  The gate did not end within {seconds} s, so the command was not started."
        ));
        cleanup::abort(Exit::Inconclusive as i32)
    });
    let mut prepared = args.gate.prepare()?;
    if !args.allow_no_gpu && !args.gate.settings.asks_for_emulation() {
        ensure!(
            !prepared.job.host.device.is_cpu(),
            "`exec` needs a real GPU, and the gate file asks for emulation; --allow-no-gpu accepts that"
        );
        ensure!(
            find_card()?.is_some_and(|card| !card.is_stand_in),
            "`exec` needs a real GPU, and there is none; --allow-no-gpu goes on without"
        );
        prepared.job.host.device = Device::Gpu;
    }
    // The workers held the GPU, and have ended by now.
    match super::gate::judge(&prepared, args.gate.out.as_deref())? {
        Exit::Pass => {
            let error =
                cleanup::uninterrupted(|| Command::new(&args.command[0]).args(&args.command[1..]).exec());
            Err(error).with_context(|| format!("cannot start {}", args.command[0].display()))
        }
        other => Ok(other),
    }
}
