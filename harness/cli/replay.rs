use std::path::PathBuf;

use anyhow::Result;

use super::job::{Machine, load_patched};
use super::output::say;
use crate::engines;
use crate::exit::Exit;
use crate::gate_file::GateFile;
use crate::report::summary;
use crate::run::examine;
use crate::run::example::{Saved, tokens_around_cut};
use crate::sampler::Sampler;
use crate::text::{figure, printable};

/// Run a bundle's shrunk example on any sampler, and show the tokens around the cut
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  samplegate replay results/example/examples/01-empty.safetensors patches/sampler.cu"
)]
pub struct Args {
    /// A file from a bundle's examples/
    example: PathBuf,
    #[arg(help = crate::engines::forms())]
    sampler: String,
    /// Patches to apply to it first
    #[arg(long = "patch", value_name = "FILE", num_args = 1..)]
    patches: Vec<String>,
    /// Judge by this sampler's own semantics, and not by those of the run that saved the example
    #[arg(long)]
    own_semantics: bool,
    #[command(flatten)]
    machine: Machine,
}

pub fn run(args: &Args) -> Result<Exit> {
    let (mut saved, host) = (Saved::read(&args.example)?, args.machine.host(&GateFile::default())?);
    let (source, _) = load_patched(&args.sampler, &args.patches, &host)?;
    let mut worker = engines::open(&source, &host)?;
    // A sampler that lacks the example's route can still replay it.
    let route = &mut saved.recipe.options.route;
    route.take_if(|name| worker.profile().route(Some(name)).is_none());
    if args.own_semantics {
        saved.rules.semantics = worker.profile().on_route(route.as_deref()).unwrap_or_default().1;
    }
    saved.recipe.draws = saved.recipe.draws.max(1);
    let (outcome, observed) =
        examine::row(&mut worker, &saved.batch, saved.row, &saved.recipe, saved.rules, None)?;
    let (batch, setting) = (&saved.batch, summary::params(&saved.batch.params[saved.row], saved.batch.vocab));
    say(format_args!(
        "{}: row {} of {} × {}, {setting}\n{}\n",
        source.name,
        saved.row,
        batch.rows(),
        batch.vocab,
        worker.profile().execution
    ))?;
    let conventions = worker.profile().abilities_on(saved.recipe.options.route.as_deref()).conventions;
    say(summary::token_table(&tokens_around_cut(&saved, conventions, observed.as_deref())))?;
    for failure in &outcome.failures {
        say(format_args!(
            "{}: {}\n    expected  {}\n    observed  {}",
            failure.check.name(),
            failure.symptom,
            failure.expected,
            printable(&failure.observed)
        ))?;
    }
    if outcome.failures.is_empty() {
        say("PASS  Every check holds on this row.").map(|()| Exit::Pass)
    } else {
        say(format_args!("\nFAIL  The harm is {} in total variation.", figure(outcome.harm)))
            .map(|()| Exit::Fail)
    }
}
