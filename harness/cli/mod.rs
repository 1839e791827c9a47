//! The command line: a file for each verb.

pub mod output;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::exit::Exit;
use crate::{cleanup, sampler};

/// Decides whether a patch to a top-k/top-p sampler may go in.
#[derive(Parser)]
#[command(name = "samplegate", version)]
struct Cli {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Subcommand)]
enum Verb {
    #[command(hide = true)]
    Worker,
}

fn dispatch(verb: Verb) -> Result<Exit> {
    cleanup::abort_on_signals()?;
    match verb {
        Verb::Worker => sampler::worker::serve().map(|()| Exit::Pass),
    }
}

/// Runs the command in this process's arguments.
pub fn main() -> ExitCode {
    let exit = dispatch(Cli::parse().verb).unwrap_or_else(|error| {
        output::note(format_args!("{} {error:#}", console::style("error:").for_stderr().red().bold()));
        Exit::Error
    });
    exit.into()
}
