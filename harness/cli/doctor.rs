use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, anyhow};

use super::output::say;
use crate::engines::cuda::{emulator, gpu};
use crate::exit::Exit;
use crate::report::table::Table;
use crate::sampler::{card, python};

/// Say what this machine has, and how to get the rest
#[derive(clap::Args)]
#[command(after_help = "Example:\n  samplegate doctor --python .venv/bin/python")]
pub struct Args {
    /// The Python to look in
    #[arg(long, value_name = "EXE", default_value = "python3")]
    python: PathBuf,
}

/// Each package, what needs it, and what to install.
const PACKAGES: [(&str, &str, &str); 5] = [
    ("numpy", "any Python sampler", "numpy"),
    ("triton", "vLLM", "triton==3.8.0"),
    ("torch", "transformers, and vLLM on a GPU", "torch"),
    ("transformers", "the `transformers` sampler", "transformers"),
    ("vllm", "the `vllm` sampler; `vllm:WHEEL` needs none", "vllm"),
];

pub fn run(args: &Args) -> Result<Exit> {
    let card = card::find_card()
        .and_then(|card| card.context("no NVIDIA driver sees a card; kernels will run on the CPU"));
    let ask = |program: &str| python::ask(&args.python, program);
    let mut checks = vec![
        ("C++ compiler", "CUDA with no GPU", emulator::compiler().map(|(_, version)| version)),
        ("GPU driver", "running on a GPU", card.map(|card| card.execution().to_string())),
        ("NVRTC", "CUDA on a GPU, and `bench`", gpu::nvrtc::load(&args.python).map(|(version, _)| version)),
        (
            "NVML",
            "seeing throttling in `bench`",
            nvml_wrapper::Nvml::init()
                .and_then(|nvml| nvml.sys_nvml_version())
                .map_err(|_| anyhow!("it comes with NVIDIA's driver")),
        ),
        ("Python", "Python samplers, from 3.10", ask("import platform; print(platform.python_version())")),
    ];
    for (package, purpose, requirement) in PACKAGES {
        let version = ask(&format!("import importlib.metadata as m; print(m.version('{package}'))"));
        checks.push((
            package,
            purpose,
            version.map_err(|_| anyhow!("{} -m pip install {requirement}", args.python.display())),
        ));
    }
    for (program, purpose) in [
        ("ssh-keygen", "signing with an encrypted or agent-held key"),
        ("git", "revisions and donor checkouts"),
    ] {
        let found = Command::new(program).arg("--version").output();
        checks.push((
            program,
            purpose,
            found.map(|_| String::new()).map_err(|_| anyhow!("install it with the system's package manager")),
        ));
    }
    let row = |(name, purpose, found): (&str, &str, Result<String>)| {
        let (state, detail) =
            found.map_or_else(|error| ("missing", error.to_string()), |version| ("ok", version));
        vec![name.into(), state.into(), purpose.into(), detail]
    };
    say(Table::new(&["", "", "for", "version, or how to get it"], checks.into_iter().map(row))
        .to_string()
        .trim_end())
    .map(|()| Exit::Pass)
}
