//! The command line, with a file for each subcommand.

mod audit;
mod bench;
mod cases;
mod compare;
mod compose;
mod doctor;
mod exec;
mod faults;
mod gate;
mod gpu_check;
mod init;
mod job;
mod output;
mod pack;
mod replay;
mod sample;
mod schema;
mod setup;
mod sign;
mod verify;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::call::{Fault, NotRun};
use crate::exit::Exit;
use crate::{cleanup, engines, exhaustion, sampler};

/// Decides whether a patch to a top-k/top-p sampler may go in.
#[derive(Parser)]
#[command(name = "samplegate", version, after_help = after_help())]
struct Cli {
    #[command(subcommand)]
    verb: Verb,
}

fn after_help() -> String {
    format!(
        "\
Examples:
  samplegate gate
  samplegate gate --baseline vllm:vllm-0.30.0.whl --patch fix.patch
  samplegate audit my_sampler.py
  samplegate verify results/example

A sampler is {}.
Its code runs with your rights.

Exit codes: 0 pass, 1 fail, 2 bad usage, input or set-up, 3 inconclusive.",
        engines::forms()
    )
}

#[derive(Subcommand)]
enum Verb {
    Gate(gate::Args),
    Audit(audit::Args),
    Sample(sample::Args),
    Bench(bench::Args),
    Replay(replay::Args),
    Cases(cases::Args),
    Faults(faults::Args),
    Verify(verify::Args),
    Sign(sign::Args),
    Compose(compose::Args),
    Exec(exec::Args),
    Init(init::Args),
    Setup(setup::Args),
    Doctor(doctor::Args),
    GpuCheck(gpu_check::Args),
    Pack(pack::Args),
    Schema(schema::Args),
    /// Print the completions for a shell
    #[command(after_help = "Example:\n  source <(samplegate completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
    #[command(hide = true)]
    Worker,
    #[command(hide = true)]
    Executor,
    #[command(hide = true)]
    Compare(compare::Args),
}

fn dispatch(verb: Verb) -> Result<Exit> {
    cleanup::abort_on_signals(Exit::Inconclusive as i32)?;
    match verb {
        Verb::Gate(args) => gate::run(&args),
        Verb::Audit(args) => audit::run(&args),
        Verb::Sample(args) => sample::run(&args),
        Verb::Bench(args) => bench::run(&args),
        Verb::Replay(args) => replay::run(&args),
        Verb::Cases(args) => cases::run(&args),
        Verb::Faults(args) => faults::run(&args),
        Verb::Verify(args) => verify::run(&args),
        Verb::Sign(args) => sign::run(&args),
        Verb::Compose(args) => compose::run(&args),
        Verb::Exec(args) => exec::run(&args),
        Verb::Init(args) => init::run(&args),
        Verb::Setup(args) => setup::run(&args),
        Verb::Doctor(args) => doctor::run(&args),
        Verb::GpuCheck(args) => gpu_check::run(&args),
        Verb::Pack(args) => pack::run(&args),
        Verb::Compare(args) => compare::run(&args),
        Verb::Schema(args) => schema::run(&args),
        Verb::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "samplegate", &mut script);
            output::say(String::from_utf8_lossy(&script)).map(|()| Exit::Pass)
        }
        Verb::Executor => sampler::executor::serve().map(|()| Exit::Pass),
        Verb::Worker => sampler::worker::serve(engines::in_worker).map(|()| Exit::Pass),
    }
}

/// Runs the command in this process's arguments.
pub fn main() -> ExitCode {
    // Some parsers panic on damaged files, and those panics are caught. Any other panic exits as an error,
    // and never as a verdict.
    std::panic::set_hook(Box::new(|panic| {
        if exhaustion::explains_panic(panic.payload_as_str().unwrap_or_default()) {
            return;
        }
        if panic
            .location()
            .is_none_or(|place| !["candle-core", "npyz"].iter().any(|reader| place.file().contains(reader)))
        {
            output::note(format_args!("error: this is a bug in samplegate: {panic}"));
        }
    }));
    let verb = Cli::parse().verb;
    let ran =
        std::panic::catch_unwind(|| dispatch(verb)).unwrap_or_else(|_| match exhaustion::has_happened() {
            true => Err(NotRun(Fault::new(evidence::FaultKind::Machine, exhaustion::MESSAGE)).into()),
            false => Err(anyhow::anyhow!("the run ended with no verdict")),
        });
    let exit = ran.unwrap_or_else(|error| {
        let message = crate::text::printable(&format!("{error:#}"));
        output::note(format_args!("{} {message}", console::style("error:").for_stderr().red().bold()));
        if error.is::<NotRun>() || exhaustion::explains(&error) { Exit::Inconclusive } else { Exit::Error }
    });
    exit.into()
}
