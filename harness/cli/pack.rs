use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

use super::job::{self, Samplers, Selection, Settings};
use super::output::say;
use crate::bundle::out::OutDir;
use crate::cleanup::Scratch;
use crate::engines::cuda::nvrtc::Runs;
use crate::engines::{self, cuda};
use crate::exit::Exit;
use crate::gpu_check::{self, parts};
use crate::job::Job;
use crate::run::search::instrumented_sources;
use crate::sampler::cache::PACKED;
use crate::sampler::{Device, Host};
use crate::setup::release;
use crate::shipped;
use crate::source::Source;
use crate::tree::{Tree, file_name, list_files, write_tree};

const FLASHINFER: &str = engines::flashinfer::PACKAGE.project;

const README: &str = "\
On the machine with the GPU, with nothing else running on the card:

    ./samplegate gpu-check --out results --python PYTHON

PYTHON is the server's, with torch and Triton. Without it only the CUDA parts run, and the exit code is 3.
Send back the folder `results`. Keep `packed` beside the binary.
";

/// Make a folder with this binary and all that `gpu-check` needs, for a machine with no network and no NVRTC
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  samplegate pack gpu-pack
  samplegate pack gpu-pack --arch sm_120 --engines --gate my-gate.toml")]
pub struct Args {
    /// The folder, new or empty
    #[arg(value_name = "DIR")]
    out: PathBuf,
    /// The architectures to compile for
    #[arg(long, value_name = "ARCH", value_delimiter = ',', default_value = "sm_90,sm_100,sm_120")]
    arch: Vec<String>,
    /// The major CUDA version of the target machine's driver, if it is older than this machine's NVRTC
    #[arg(long, value_name = "N")]
    cuda: Option<i32>,
    /// Add the wheels of vLLM and FlashInfer, which are far larger than all the rest
    #[arg(long)]
    engines: bool,
    /// Also compile this gate's CUDA files, so that the gate runs on the target machine
    #[arg(long = "gate", value_name = "GATE.toml")]
    gates: Vec<PathBuf>,
    /// A Python to look for NVRTC in, and to fetch with
    #[arg(long, value_name = "EXE")]
    python: Option<PathBuf>,
}

/// The shipped sampler in each form that `gpu-check` runs. The last has the most patches.
pub(super) fn shipped_samplers() -> Result<Vec<Source>> {
    let patched = |names: Vec<String>| {
        let patches = names.iter().map(|name| shipped::patch(name)).collect::<Result<_>>()?;
        Ok(engines::patched(&mut cuda::shipped_sampler()?, patches)?.0)
    };
    parts::patch_series()?.into_iter().map(patched).collect()
}

pub fn run(args: &Args) -> Result<Exit> {
    let (host, out) = (Host::new(Device::Emulated, args.python.clone())?, OutDir::reserve(&args.out)?);
    let mut architectures =
        args.arch.iter().map(|name| cuda::architecture_number(name)).collect::<Result<BTreeSet<_>>>()?;
    // Even on a GPU, a gate traces lines on the executor, which needs PTX for the default card.
    architectures.insert(host.card.architecture());
    let mut sources: Vec<_> =
        shipped_samplers()?.into_iter().map(|source| (source, Runs::Anywhere)).collect();
    for job in jobs(&args.gates)? {
        sources.extend(job.sources().iter().map(|&source| (source.clone(), Runs::Anywhere)));
        sources.extend(instrumented_sources(&job)?.into_iter().map(|source| (source, Runs::OnTheExecutor)));
    }
    let mut seen = BTreeSet::new();
    sources.retain(|(source, _)| source.engine == cuda::NAME && seen.insert(source.entry_sha256()));
    let builds: Vec<_> =
        sources.iter().flat_map(|source| architectures.iter().map(move |&number| (source, number))).collect();
    let compile = |((source, runs), architecture): (&(Source, Runs), u32)| {
        cuda::nvrtc::pack(source, *runs, architecture, args.cuda, &host)
            .with_context(|| format!("cannot compile {} for sm_{architecture}", source.name))
    };
    let compiled = builds.into_par_iter().map(compile).collect::<Result<Vec<_>>>()?;
    let mut files: Tree =
        compiled.into_iter().flatten().map(|(path, bytes)| (format!("{PACKED}/{path}"), bytes)).collect();
    files.insert("README.txt".into(), README.into());
    out.write(&files)?;

    copy(&host.worker, &out.staged().join("samplegate"))?;
    for wheel in if args.engines { wheels(&host)? } else { BTreeSet::new() } {
        copy(&wheel, &out.staged().join(PACKED).join("wheels").join(file_name(&wheel)))?;
    }
    let folder = out.publish()?;
    let bytes = list_files(&folder, |_| false)?
        .values()
        .map(|file| Ok(file.metadata()?.len()))
        .sum::<Result<u64>>()?;
    let (folder, mib) = (folder.display(), bytes.div_ceil(1 << 20));
    say(format_args!(
        "{folder} holds {mib} MiB. On the machine with the GPU, run `./samplegate gpu-check` in it."
    ))?;
    Ok(Exit::Pass)
}

/// The gates and audits of `gpu-check` on CUDA files, and the user's own gates.
fn jobs(own_gates: &[PathBuf]) -> Result<Vec<Job>> {
    let (inputs, settings, selection) = (Scratch::new()?, Settings::default(), Selection::default());
    write_tree(&gpu_check::inputs(), inputs.path())?;
    let mut jobs = Vec::new();
    for gate in
        parts::gate_files()?.iter().map(|file| inputs.path().join(file)).chain(own_gates.iter().cloned())
    {
        let job = jobs.push_mut(job::gate(&Samplers::of_file(&gate), &settings, &selection)?.job);
        ensure!(
            job.sources().iter().any(|source| source.engine == cuda::NAME),
            "{} has no CUDA file",
            gate.display()
        );
    }
    let path = |name: &str| inputs.path().join(name).display().to_string();
    for patches in parts::audited()? {
        let patches: Vec<_> = patches.iter().map(|name| path(name)).collect();
        jobs.push(job::audit(&path(parts::SAMPLER), &patches, &settings, &selection)?.job);
    }
    Ok(jobs)
}

/// Each release that a part names, and the FlashInfer that a vLLM among them draws with.
fn wheels(host: &Host) -> Result<BTreeSet<PathBuf>> {
    let mut wheels = BTreeSet::new();
    for (engine, version) in parts::releases().filter_map(|release| release.split_once("==")) {
        let project = if engine == engines::vllm::NAME { engine } else { FLASHINFER };
        let wheel = release::fetch(project, version, &host.python)?;
        let pinned =
            release::pinned(&wheel, FLASHINFER)?.map(|pin| release::fetch(FLASHINFER, &pin, &host.python));
        wheels.extend(pinned.transpose()?.into_iter().chain([wheel]));
    }
    Ok(wheels)
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    let copied = fs::create_dir_all(to.parent().unwrap_or(to)).and_then(|()| fs::copy(from, to));
    copied.map(drop).with_context(|| format!("cannot copy {} into the pack", from.display()))
}
