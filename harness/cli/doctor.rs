use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow};

use super::output::say;
use crate::engines::cuda::emulator;
use crate::engines::cuda::nvrtc::{Needs, Nvrtc};
use crate::exit::Exit;
use crate::report::table::Table;
use crate::sampler::{Device, Host, card, python};
use crate::setup;
use crate::tree::Tree;

/// List the dependencies that this machine has, and how to get the missing ones
#[derive(clap::Args)]
#[command(after_help = "Example:\n  samplegate doctor --python .venv/bin/python")]
pub struct Args {
    /// The Python to look in [default: those that a gate would use]
    #[arg(long, value_name = "EXE")]
    python: Option<PathBuf>,
}

const SETUP: &str = "samplegate setup";

/// What the engines need of their Python, all of which `setup` installs.
const FOR_ENGINES: [(&str, &str); 3] = [
    ("torch", "vLLM's whole sampler, and FlashInfer"),
    ("triton", "vLLM, and Triton samplers"),
    ("apache-tvm-ffi", "FlashInfer, which vLLM draws with"),
];

/// Samplers that are taken from where the user has installed them.
const INSTALLED: [(&str, &str); 3] = [
    ("transformers", "the `transformers` sampler"),
    ("vllm", "the `vllm` sampler; `vllm==VERSION` needs none"),
    ("flashinfer-python", "the `flashinfer` sampler; `flashinfer==VERSION` needs none"),
];

pub fn run(args: &Args) -> Result<Exit> {
    let host = Host::new(Device::Auto, args.python.clone())?;
    let (engines, modules) =
        (setup::for_engines(&host).python, setup::for_module(&host, &Tree::new()).python);
    let by_setup = |found: Result<String>| found.map_err(|_| anyhow!(SETUP));
    let card = card::find_card()
        .and_then(|card| card.context("no NVIDIA driver sees a card; kernels will run on the CPU"));
    let nvml = nvml_wrapper::Nvml::init().and_then(|nvml| nvml.sys_nvml_version());
    let nvrtc = Nvrtc::find(
        Needs { architecture: host.card.architecture(), driver: None, headers: false, source: None },
        &host,
    );
    let mut checks = vec![
        (
            "C++ compiler",
            "FlashInfer, and CUDA with no NVRTC",
            emulator::compiler().map(|(_, version)| version),
        ),
        ("GPU driver", "running on a GPU", card.map(|card| card.execution().to_string())),
        ("NVRTC", "CUDA files, and `bench`", by_setup(nvrtc.map(|nvrtc| nvrtc.version()))),
        ("NVML", "seeing throttling in `bench`", nvml.map_err(|_| anyhow!("it comes with NVIDIA's driver"))),
        (
            "Python",
            "Python samplers, from 3.10",
            python::ask(&modules, "import platform; print(platform.python_version())"),
        ),
        ("numpy", "any Python sampler", by_setup(version(&modules, "numpy"))),
    ];
    checks.extend(
        FOR_ENGINES.map(|(package, purpose)| (package, purpose, by_setup(version(&engines, package)))),
    );
    checks.push((
        "nvcc",
        "FlashInfer",
        by_setup(version(&engines, "nvidia-cuda-nvcc").or_else(|_| toolkit_nvcc())),
    ));
    checks.extend(INSTALLED.map(|(package, purpose)| {
        let install = |_| anyhow!("{} -m pip install {package}", host.python.display());
        (package, purpose, version(&host.python, package).map_err(install))
    }));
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

    let needs_setup =
        checks.iter().any(|(.., found)| found.as_ref().is_err_and(|mend| mend.to_string() == SETUP));
    let row = |(name, purpose, found): (&str, &str, Result<String>)| {
        let (state, detail) =
            found.map_or_else(|error| ("missing", error.to_string()), |version| ("ok", version));
        vec![name.into(), state.into(), purpose.into(), detail]
    };
    let table = Table::new(&["", "", "for", "version, or how to get it"], checks.into_iter().map(row));
    let advice = match (
        needs_setup,
        engines == host.python && setup::python::find().is_some() || host.python_is_named,
    ) {
        (false, _) => String::new(),
        (true, false) => format!(" To get what it lacks, run `{SETUP}`."),
        (true, true) => format!(" To get what it lacks, run `{SETUP}`, and use the Python that it prints."),
    };
    say(format_args!("{table}\nThe engines run in {}.{advice}", engines.display())).map(|()| Exit::Pass)
}

fn version(python: &Path, package: &str) -> Result<String> {
    python::ask(python, &format!("import importlib.metadata as m; print(m.version('{package}'))"))
}

/// The version of the CUDA toolkit's nvcc, searched for where FlashInfer looks when pip installed none.
fn toolkit_nvcc() -> Result<String> {
    let named = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(std::env::var_os);
    let homes = named.chain(["/usr/local/cuda".into()]).map(|home| Path::new(&home).join("bin/nvcc"));
    let version = |nvcc: PathBuf| {
        let printed = String::from_utf8(Command::new(nvcc).arg("--version").output().ok()?.stdout).ok()?;
        Some(printed.split_once(", V")?.1.lines().next()?.to_owned())
    };
    homes.chain(["nvcc".into()]).find_map(version).context("there is no nvcc")
}
