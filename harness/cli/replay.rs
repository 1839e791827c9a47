use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use evidence::Status;

use super::job::{Machine, load_patched};
use super::output::say;
use crate::exit::Exit;
use crate::gate_file::GateFile;
use crate::report::summary;
use crate::run::example::{Saved, tokens_around_cut};
use crate::run::{examine, verification};
use crate::sampler::Sampler;
use crate::speculation::Verification;
use crate::text::{figure, plural, printable};
use crate::tree::read_limited;
use crate::{engines, limits};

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
    let bytes = read_limited(&args.example, limits::SOURCE_BYTES)?;
    let context = || format!("cannot use {} as an example from a bundle", args.example.display());
    if let Some(case) = Verification::from_bytes(&bytes).with_context(context)? {
        return verify(args, case);
    }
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
    let examine::ExaminedRow { outcome, survivors, hazards } =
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
    if !batch.features().is_empty() {
        say(format_args!(
            "{}\n",
            serde_json::json!({"dtype": batch.dtype, "request": batch.state(saved.row)})
        ))?;
    }
    let conventions = worker.profile().abilities_on(saved.recipe.options.route.as_deref()).conventions;
    say(summary::token_table(&tokens_around_cut(&saved, conventions, survivors.as_deref())))?;
    for failure in &outcome.failures {
        say(format_args!(
            "{}: {}\n    expected  {}\n    observed  {}",
            failure.check.name(),
            failure.symptom,
            failure.expected,
            printable(&failure.observed)
        ))?;
    }
    for hazard in &hazards {
        say(format_args!(
            "Apart from the row, the call has {} at {}.",
            hazard.what(),
            printable(&hazard.place())
        ))?;
    }
    if outcome.failures.is_empty() {
        say("PASS  Every check holds on this row.").map(|()| Exit::Pass)
    } else {
        say(format_args!("\nFAIL  The harm is {} in total variation.", figure(outcome.harm)))
            .map(|()| Exit::Fail)
    }
}

/// A verifier's faults show only in many outcomes, so its example is a whole case.
fn verify(args: &Args, mut case: Verification) -> Result<Exit> {
    let host = args.machine.host(&GateFile::default())?;
    let (source, _) = load_patched(&args.sampler, &args.patches, &host)?;
    let mut worker = engines::open(&source, &host)?;
    let profile = worker.profile().clone();
    // A sampler that lacks the example's verifier replays it on its first.
    let Some(verifier) =
        profile.verifier(&case.verifier).or(profile.verifiers.first().map(|first| &first.declared))
    else {
        bail!(
            "{} is a case of speculative verification, and {} has no `verify`",
            args.example.display(),
            source.name
        )
    };
    if let Some(lack) = case.lacking(verifier) {
        bail!(
            "{} needs a verifier that takes {lack}, and that of {} does not",
            args.example.display(),
            source.name
        );
    }
    case.verifier.clone_from(&verifier.name);
    if args.own_semantics {
        case.semantics = profile.semantics;
    }
    let verified = verification::perform(&mut worker, &case, usize::MAX, false)?;
    let (name, outcomes) = (printable(&case.name), plural(case.outcomes(), "outcome"));
    say(format_args!("{}: {name}, {outcomes}\n{}\n", source.name, profile.execution))?;
    if let Some((observed, expected)) = verified.acceptance {
        let [observed, best] = [observed, expected].map(|rate| figure(rate.first_draft));
        say(format_args!("It accepts {observed} of first drafts, where the best possible is {best}.\n"))?;
    }
    let results = case.tests.iter().zip(&verified.results);
    let rejected: Vec<_> = results.filter(|(_, result)| result.status != Status::Pass).collect();
    for (test, result) in &rejected {
        say(format_args!("{}: {}", test.name(), printable(&result.detail)))?;
    }
    match rejected.len() {
        0 => say("PASS  Every test holds on this case.").map(|()| Exit::Pass),
        count => say(format_args!("\nFAIL  {count} of {} reject.", plural(case.tests.len(), "test")))
            .map(|()| Exit::Fail),
    }
}
