//! From a gate file and flags to a job. A flag wins over its key, or adds to it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use evidence::Policy;

use super::output::warn;
use crate::bundle::Provenance;
use crate::digest::sha256_file;
use crate::gate_file::serving::{self, ServingKeys};
use crate::gate_file::{self, CountSettings, GateFile};
use crate::job::Job;
use crate::logits::Logits;
use crate::patch::list::{self, Donor, Listed};
use crate::patch::{Patch, Series};
use crate::sampler::{CardName, Device, Host};
use crate::source::Source;
use crate::suite::Suite;
use crate::tree::{file_name, relative_path};
use crate::{engines, git, shipped};

#[derive(clap::Args, Default)]
pub struct Samplers {
    /// A gate file. With neither this nor --baseline: the built-in sampler.cu and its split top-p patch
    #[arg(value_name = "GATE.toml")]
    gate: Option<PathBuf>,
    /// The sampler in use now
    #[arg(long, value_name = "SAMPLER")]
    baseline: Option<String>,
    /// Patches that make the candidate from the baseline, in order
    #[arg(long = "patch", value_name = "FILE", num_args = 1.., conflicts_with = "candidate")]
    patches: Vec<String>,
    /// The sampler that would replace it
    #[arg(long, value_name = "SAMPLER")]
    candidate: Option<String>,
    /// Patches that are already part of the baseline
    #[arg(long = "baseline-patch", value_name = "FILE", num_args = 1..)]
    baseline_patches: Vec<String>,
}

impl Samplers {
    pub fn of_file(gate: &Path) -> Self {
        Self { gate: Some(gate.to_owned()), ..Self::default() }
    }
}

#[derive(clap::Args, Default)]
pub struct Machine {
    /// Where kernels run [default: auto]
    #[arg(long)]
    device: Option<Device>,
    /// The card that the executor models where there is no GPU [default: rtx-pro-6000]
    #[arg(long)]
    card: Option<CardName>,
    /// The Python that runs Python samplers [default: python3, and for vLLM and FlashInfer that of `setup`]
    #[arg(long, value_name = "EXE")]
    python: Option<PathBuf>,
    /// The FlashInfer that vLLM draws with, named as a sampler is [default: the one that it pins]
    #[arg(long, value_name = "SAMPLER")]
    flashinfer: Option<String>,
    /// Seconds after which a call counts as a hang [default: 20 or more, by its size]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    call_timeout: Option<u32>,
}

impl Machine {
    pub fn host(&self, gate: &GateFile) -> Result<Host> {
        // A bare name is looked up on the PATH.
        let in_gate = |python: &PathBuf| {
            if python.components().count() > 1 { gate.folder.join(python) } else { python.clone() }
        };
        let python = self.python.clone().or(gate.python.as_ref().map(in_gate));
        let call_timeout = self.call_timeout.map(|seconds| Duration::from_secs(seconds.into()));
        let in_flag = self.flashinfer.clone().map(|text| (text, PathBuf::new()));
        let flashinfer = in_flag.or(gate.flashinfer.clone().map(|text| (text, gate.folder.clone())));
        let card = self.card.or(gate.card).unwrap_or_default().into();
        Ok(Host {
            call_timeout,
            card,
            flashinfer,
            ..Host::new(self.device.or(gate.device).unwrap_or_default(), python)?
        })
    }
}

#[derive(clap::Args, Default)]
pub struct Settings {
    /// The size of the run [default: standard]
    #[arg(long)]
    suite: Option<Suite>,
    /// Seeds every case [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Hold the top-p cut to the tolerance of a tree sum, about 4e-6 of the mass
    #[arg(long)]
    strict: bool,
    /// A TOML file of your server's settings, in place of a gate file's [serving]
    #[arg(long, value_name = "FILE")]
    serving: Option<PathBuf>,
    /// Record each row's path through the kernels, from a sampler that writes dispatch receipts
    #[arg(long)]
    trace: bool,
    #[command(flatten)]
    machine: Machine,
}

impl Settings {
    pub fn asks_for_emulation(&self) -> bool {
        self.machine.device.is_some_and(Device::is_cpu)
    }
}

#[derive(clap::Args, Default)]
pub struct Selection {
    /// Add your own rows: safetensors, npy, npz, a torch file, JSON or CSV
    #[arg(long, value_name = "FILE")]
    logits: Vec<PathBuf>,
    /// The tensor to take from a logits file that has several
    #[arg(long, value_name = "NAME")]
    tensor: Option<String>,
    /// Run only these cases: names, families or patterns with `*`
    #[arg(long, alias = "case", value_name = "NAME", value_delimiter = ',')]
    cases: Vec<String>,
    /// Stop at the first finding that fails the run
    #[arg(long)]
    fail_fast: bool,
}

/// A job, and what its bundle records besides.
pub struct Prepared {
    pub job: Job,
    pub provenance: Provenance,
}

pub fn open_logits(path: &Path, tensor: Option<&str>) -> Result<Logits> {
    let logits = Logits::open(path, tensor)?;
    logits.warnings()?.into_iter().for_each(warn);
    Ok(logits)
}

/// A sampler that flags name, with patches that are part of it.
pub fn load_patched(sampler: &str, patches: &[String], host: &Host) -> Result<(Source, Series)> {
    let patches =
        list::listed(patches, Path::new("")).iter().map(|listed| listed.read(None)).collect::<Result<_>>()?;
    engines::patched(&mut engines::load(sampler, Path::new(""), host)?, patches)
}

pub fn audit(
    sampler: &str,
    patches: &[String],
    settings: &Settings,
    selection: &Selection,
) -> Result<Prepared> {
    let gate = GateFile::default();
    let host = settings.machine.host(&gate)?;
    let (candidate, series) = load_patched(sampler, patches, &host)?;
    finish(Job::new(None, candidate, host), &series, &gate, settings, selection)
}

pub fn gate(samplers: &Samplers, settings: &Settings, selection: &Selection) -> Result<Prepared> {
    let is_shipped = samplers.gate.is_none() && samplers.baseline.is_none();
    let mut gate = match &samplers.gate {
        Some(path) => GateFile::read(path)?,
        None if is_shipped => GateFile::parse("gate.toml", shipped::file("gate.toml")?.as_bytes())?,
        None => GateFile::default(),
    };
    gate.donor = gate.donor.take().map(|donor| Donor { path: gate.folder.join(donor.path), ..donor });
    let donor_sha = gate.donor.as_ref().map(list::check_donor).transpose()?;
    let host = settings.machine.host(&gate)?;
    let (here, folder) = (Path::new(""), gate.folder.as_path());
    let load = |flag: &Option<String>, key: &Option<String>| match (flag, key) {
        (Some(spec), _) => engines::load(spec, here, &host).map(Some),
        (_, Some(_)) if is_shipped => engines::cuda::shipped_sampler().map(Some),
        (_, Some(spec)) => engines::load(spec, folder, &host).map(Some),
        _ => Ok(None),
    };
    let read = |listed: &[Listed]| {
        listed.iter().map(|listed| read_pinned(listed, &gate)).collect::<Result<Vec<_>>>()
    };

    let earlier =
        [list::listed(&gate.baseline_patches, folder), list::listed(&samplers.baseline_patches, here)]
            .concat();
    let (mut baseline, earlier) = engines::patched(
        &mut load(&samplers.baseline, &gate.baseline)?.context("name a --baseline")?,
        read(&earlier)?,
    )?;
    let flags_decide = samplers.candidate.is_some() || !samplers.patches.is_empty();
    let mut listed = list::listed(&gate.patches, folder);
    listed.extend(
        gate.series
            .as_ref()
            .map(|path| list::read_series(&folder.join(path)))
            .transpose()?
            .into_iter()
            .flatten(),
    );
    if let Some(name) = gate.pins.patches.keys().find(|name| {
        !listed.iter().map(|one| &one.written).chain(&gate.baseline_patches).any(|written| written == *name)
    }) {
        bail!("[pins.patches] names `{name}`, which is not among the gate's patches");
    }
    let patches = match () {
        () if flags_decide => read(&list::listed(&samplers.patches, here))?,
        () if is_shipped => gate.patches.iter().map(|name| shipped::patch(name)).collect::<Result<_>>()?,
        () => read(&listed)?,
    };
    let (candidate, mut series) =
        match load(&samplers.candidate, &gate.candidate.clone().filter(|_| !flags_decide))? {
            Some(candidate) if patches.is_empty() => (candidate, Series::default()),
            Some(_) => bail!("give either a `candidate` or `patches`, and not both"),
            None if patches.is_empty() => {
                bail!("there is nothing to compare the baseline with: give patches or a candidate")
            }
            None => engines::patched(&mut baseline, patches)?,
        };
    series.donor_sha = donor_sha;
    check_pin(&gate.pins.baseline, baseline.entry_sha256(), "the baseline")?;
    check_pin(&gate.pins.candidate, candidate.entry_sha256(), "the candidate")?;

    let mut prepared = finish(
        Job { series, ..Job::new(Some(baseline), candidate, host) },
        &earlier,
        &gate,
        settings,
        selection,
    )?;
    if is_shipped {
        // The embedded gate file is in no repository.
        (prepared.provenance.repository_revision, prepared.provenance.repository_is_dirty) = (None, None);
    }
    Ok(prepared)
}

fn read_pinned(listed: &Listed, gate: &GateFile) -> Result<Patch> {
    let patch = listed.read(gate.donor.as_ref())?;
    check_pin(&gate.pins.patches.get(&listed.written).cloned(), Some(patch.sha256()), &listed.written)?;
    Ok(patch)
}

fn check_pin(pin: &Option<String>, hash: Option<String>, what: &str) -> Result<()> {
    let Some(pin) = pin else { return Ok(()) };
    let hash = hash.with_context(|| format!("{what} is pinned, and has no source to hash"))?;
    ensure!(
        pin.trim_start_matches("sha256:").eq_ignore_ascii_case(&hash),
        "{what} has the SHA-256 {hash}, and the gate file pins {pin}"
    );
    Ok(())
}

/// `earlier` holds the patches that are part of a sampler, and not under test.
fn finish(
    mut job: Job,
    earlier: &Series,
    gate: &GateFile,
    settings: &Settings,
    selection: &Selection,
) -> Result<Prepared> {
    job.suite = settings.suite.or(gate.suite).unwrap_or_default();
    job.seed = settings.seed.or(gate.seed).unwrap_or_default();
    job.selection = if selection.cases.is_empty() { &gate.cases } else { &selection.cases }.clone();
    job.policy = Policy {
        must_fix: gate.must_fix.clone(),
        strict: settings.strict || gate.strict,
        block_still_failing: gate.block_still_failing,
        waive_precision: gate.waive_precision,
        waivers: gate.waive.iter().map(gate_file::Waive::waivers).collect::<Result<Vec<_>>>()?.concat(),
        accept: gate
            .accept
            .iter()
            .map(|name| gate_file::accepted_name(name))
            .chain(gate.semantics.keys())
            .collect(),
        max_slowdown: gate.speed.max_slowdown,
        max_peak_mib: gate.speed.max_peak_mib,
        counts: gate.counts.as_ref().map(CountSettings::limits).transpose()?,
    };
    (job.semantics, job.draws, job.trace, job.fail_fast) =
        (gate.semantics, gate.draws, settings.trace || gate.trace, selection.fail_fast);
    ensure!(
        !job.trace || !job.policy.needs_times() && job.policy.counts.is_none(),
        "{}",
        super::bench::NOT_WHILE_TRACING
    );
    let (given, profile_file) = settings.serving.as_deref().map(serving::read).transpose()?.unzip();
    job.serving = given.or(gate.serving.as_ref().map(ServingKeys::profile).transpose()?);
    for path in gate.logits.iter().map(|path| gate.folder.join(path)).chain(selection.logits.iter().cloned())
    {
        job.logits
            .push(Arc::new(open_logits(&path, selection.tensor.as_deref().or(gate.tensor.as_deref()))?));
    }

    let folder = if gate.folder.as_os_str().is_empty() { Path::new(".") } else { &gate.folder };
    let mut provenance = Provenance {
        declared: gate.identity.clone(),
        earlier_patches: earlier.patches.clone(),
        ..Provenance::default()
    };
    if let Some((name, _)) = &gate.file {
        let mut inputs = [name]
            .into_iter()
            .chain(&gate.baseline)
            .chain(&gate.candidate)
            .chain(&gate.patches)
            .chain(&gate.baseline_patches);
        let is_untracked = inputs.any(|path| folder.join(path).is_file() && !git::tracks(folder, path));
        provenance.repository_revision = git::head(folder);
        provenance.repository_is_dirty =
            git::changes(folder, false).map(|changes| is_untracked || !changes.is_empty());
    }
    let mut helpers: Vec<_> = gate.file.iter().cloned().chain(profile_file).collect();
    helpers.extend(
        earlier.steps.iter().chain(&job.series.steps).map(|step| (step.path.clone(), step.sha256.clone())),
    );
    for helper in &gate.helpers {
        let path = folder.join(helper);
        let hash =
            sha256_file(&path).with_context(|| format!("cannot read the helper {}", path.display()))?;
        helpers.push((relative_path(helper).unwrap_or(file_name(&path)), hash));
    }
    for (name, hash) in helpers {
        // Two files from outside a repository can have one name.
        let is_taken = provenance.helpers.get(&name).is_some_and(|other| *other != hash);
        provenance.helpers.insert(if is_taken { format!("{name} ({})", &hash[..8]) } else { name }, hash);
    }
    Ok(Prepared { job, provenance })
}
