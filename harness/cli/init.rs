use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;

use super::output::say;
use crate::engines::{self, Starter};
use crate::exit::Exit;
use crate::gate_file::model;
use crate::shipped;
use crate::tree::{Tree, write_tree};

/// Write a commented gate file, and for CUDA or Python a sampler to start from. Or write a serving profile
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  samplegate init vllm --model Qwen3-8B/\n  samplegate init serving --model Qwen3-8B/\n  samplegate init python my-gate && samplegate gate my-gate/gate.toml"
)]
pub struct Args {
    #[arg(default_value = "cuda", value_parser = with_starters())]
    kind: String,
    /// Where to write. Nothing there is overwritten
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// A model's folder. Its config.json and generation_config.json fill the serving profile
    #[arg(long, value_name = "DIR")]
    model: Option<PathBuf>,
}

/// The kind that is a profile alone.
const SERVING: &str = "serving";

fn with_starters() -> PossibleValuesParser {
    let engines = engines::REGISTRY.iter().filter(|engine| engine.starter().is_some());
    engines.map(|engine| engine.name()).chain([SERVING]).into()
}

pub fn run(args: &Args) -> Result<Exit> {
    let profile = model::profile_text(args.model.as_deref())?;
    let (name, text, starters) = if args.kind == SERVING {
        (
            "serving.toml",
            format!("# A server's settings, for `--serving serving.toml`.\n\n{profile}"),
            &[][..],
        )
    } else {
        let Starter { keys: samplers, files } =
            engines::named(&args.kind).and_then(|engine| engine.starter()).context("it has no starter")?;
        let gate = format!(
            "# Run with `samplegate gate gate.toml`. Paths are relative to this file.\n\n{samplers}\n{}\n\
             # Your server's settings. With them, the report says whether it is affected.\n{}[serving]\n{profile}",
            include_str!("init.toml"),
            if args.model.is_some() { "" } else { "# " }
        );
        ("gate.toml", gate, files)
    };
    let starters =
        starters.iter().map(|&(name, path)| Ok((name, shipped::file(path)?))).collect::<Result<Vec<_>>>()?;
    ensure!(!args.dir.join(name).exists(), "{} exists already", args.dir.join(name).display());
    let files = starters
        .into_iter()
        .chain([(name, text.as_str())])
        .filter(|(name, _)| args.dir.join(name).symlink_metadata().is_err());
    let files: Tree = files.map(|(name, text)| (name.to_owned(), text.into())).collect();
    write_tree(&files, &args.dir)?;
    files
        .keys()
        .try_for_each(|name| say(format_args!("Wrote {}", args.dir.join(name).display())))
        .map(|()| Exit::Pass)
}
