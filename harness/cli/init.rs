use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;

use super::output::say;
use crate::engines::{self, Starter};
use crate::exit::Exit;
use crate::shipped;
use crate::tree::{Tree, write_tree};

/// Write a commented gate file, and for CUDA or Python a sampler to start from
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  samplegate init vllm\n  samplegate init python my-gate && samplegate gate my-gate/gate.toml"
)]
pub struct Args {
    #[arg(default_value = "cuda", value_parser = with_starters())]
    kind: String,
    /// Where to write. Nothing there is overwritten
    #[arg(default_value = ".")]
    dir: PathBuf,
}

fn with_starters() -> PossibleValuesParser {
    engines::REGISTRY.iter().filter(|engine| engine.starter().is_some()).map(|engine| engine.name()).into()
}

pub fn run(args: &Args) -> Result<Exit> {
    let Starter { keys: samplers, files } =
        engines::named(&args.kind).and_then(|engine| engine.starter()).context("it has no starter")?;
    let starters =
        files.iter().map(|&(name, path)| Ok((name, shipped::file(path)?))).collect::<Result<Vec<_>>>()?;
    let gate = format!(
        "# Run with `samplegate gate gate.toml`. Paths are relative to this file.\n\n{samplers}\n{}",
        include_str!("init.toml")
    );
    ensure!(!args.dir.join("gate.toml").exists(), "{} exists already", args.dir.join("gate.toml").display());
    let files = starters
        .into_iter()
        .chain([("gate.toml", gate.as_str())])
        .filter(|(name, _)| args.dir.join(name).symlink_metadata().is_err());
    let files: Tree = files.map(|(name, text)| (name.to_owned(), text.into())).collect();
    write_tree(&files, &args.dir)?;
    files
        .keys()
        .try_for_each(|name| say(format_args!("Wrote {}", args.dir.join(name).display())))
        .map(|()| Exit::Pass)
}
