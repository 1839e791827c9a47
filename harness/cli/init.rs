use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::output::say;
use crate::exit::Exit;
use crate::source::shipped;
use crate::tree::{Tree, write_tree};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    Cuda,
    Python,
    Vllm,
}

/// Write a commented gate file, and for CUDA or Python a sampler to start from
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  samplegate init vllm\n  samplegate init python my-gate && samplegate gate my-gate/gate.toml"
)]
pub struct Args {
    #[arg(default_value = "cuda")]
    kind: Kind,
    /// Where to write. Nothing there is overwritten
    #[arg(default_value = ".")]
    dir: PathBuf,
}

pub fn run(args: &Args) -> Result<Exit> {
    let python = shipped::file("honest/sort.py")?;
    let (samplers, starters) = match args.kind {
        Kind::Cuda => (
            "# A .cu file, and the patches that make the candidate from it, in order.\nbaseline = \"sampler.cu\"\npatches = [\"split-topp.patch\"]\n\n\
             # Cases that must fail before and pass after. `samplegate cases` lists them.\nmust_fix = [\"forced\"]\n",
            vec![
                ("sampler.cu", shipped::file("sampler.cu")?),
                ("split-topp.patch", shipped::file("split-topp.patch")?),
            ],
        ),
        Kind::Python => (
            "# Modules that define `mask`, `sample` or both. In place of a candidate: patches = [\"fix.patch\"]\n\
             baseline = \"baseline.py\"\ncandidate = \"candidate.py\"\n\n\
             # Cases that must fail before and pass after. `samplegate cases` lists them.\n# must_fix = [\"ties\"]\n",
            vec![("baseline.py", python), ("candidate.py", python)],
        ),
        Kind::Vllm => (
            "# The installed package. Or \"vllm:PATH\", for a wheel, a source tree or the sampler's file.\nbaseline = \"vllm\"\n\n\
             # A pull request, saved from its address with .patch on the end. Or: candidate = \"vllm:new.whl\"\npatches = [\"fix.patch\"]\n\n\
             # Cases that must fail before and pass after. `samplegate cases --interpreted` lists them.\n# must_fix = [\"forced\"]\n",
            Vec::new(),
        ),
    };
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
