//! `samplegate executor`: runs a Python worker's kernels. samplegate_worker/executor.py is the other end.
//!
//! Messages are framed as a worker's are. A `run` is followed by the bytes of each of its buffers, and its reply by
//! those of each buffer that was stored to. No memory outlives a `run`: the worker's tensors are the only copy.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use anyhow::{Context, Result};
use evidence::{FaultKind, Hazard, Launched, Options, SourceLine};
use samplegate_ptx::{self as ptx, Card, Device, Dim3, Footprint, Frame, Kernel, Launch, Memory, Module};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Size, cost, findings, schedule};
use crate::call::Fault;
use crate::sampler::host::card_of_worker;
use crate::sampler::worker::protocol::{read_header, write_header};

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
enum Request {
    Card,
    Load { path: PathBuf, origin: Origin },
    Describe { module: usize, kernel: String },
    Occupancy { module: usize, kernel: String, threads: u32, shared: u32 },
    Run { options: Options, size: Size, buffers: Vec<Buffer>, steps: Vec<Step> },
}

/// Where a module came from.
#[derive(Deserialize)]
struct Origin {
    files: BTreeMap<String, Home>,
    by_triton: bool,
}

/// Maps a file of the PTX's debug information to its path in the source tree and an offset to its line numbers.
#[derive(Deserialize)]
struct Home {
    path: String,
    shift: u32,
}

#[derive(Deserialize)]
struct Buffer {
    address: u64,
    length: usize,
    /// Words that hold the poison pattern are treated as uninitialised.
    poisoned: bool,
}

#[derive(Deserialize)]
#[serde(tag = "step", rename_all = "snake_case")]
enum Step {
    Launch(Queued),
    Fill { address: u64, byte: u8, length: usize },
    Copy { to: u64, source: u64, length: usize },
}

#[derive(Deserialize)]
struct Queued {
    module: usize,
    kernel: String,
    label: String,
    grid: Dim3,
    block: Dim3,
    cluster: Option<Dim3>,
    shared: u32,
    max_shared: Option<u32>,
    non_portable_cluster: bool,
    cooperative: bool,
    parameters: Vec<Vec<u8>>,
}

#[derive(Default, Serialize)]
struct Ran {
    launches: BTreeMap<String, u64>,
    hazards: Vec<Hazard>,
    fault: Option<Fault>,
    probes: ptx::Readings,
    counted: Vec<Launched>,
    /// The indices of the buffers that were written.
    stored: Vec<usize>,
    #[serde(skip)]
    stored_at: BTreeSet<u64>,
}

struct Server {
    device: Device,
    modules: Vec<(Module, Origin)>,
    /// Staging memory for one buffer that is being received or sent.
    words: Vec<u32>,
}

/// Answers requests on standard input, which is a socket, until the worker hangs up.
pub fn serve() -> Result<()> {
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (mut from, mut to) = (BufReader::new(&socket), BufWriter::new(&socket));
    let mut server =
        Server { device: Device::with_memo(card_of_worker()), modules: Vec::new(), words: Vec::new() };
    loop {
        match read_header(&mut from) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(()),
            request => server.answer(request.context("only a worker may start this")?, &mut from, &mut to)?,
        }
        to.flush()?;
    }
}

impl Server {
    fn answer(&mut self, request: Request, from: &mut impl Read, to: &mut impl Write) -> Result<()> {
        let card = card_of_worker();
        let reply = match request {
            Request::Card => Ok(describe(card)),
            Request::Load { path, origin } => {
                let text = std::fs::read_to_string(&path).context("cannot read the PTX")?;
                Module::parse(text).map_err(|error| findings::undecoded(&error)).map(|module| {
                    self.modules.push((module, origin));
                    json!({ "module": self.modules.len() - 1 })
                })
            }
            Request::Describe { module, kernel } => self.kernel(module, &kernel).map(|kernel| {
                let sizes: Vec<_> = kernel.signature().params.iter().map(|param| param.size).collect();
                json!({ "parameters": sizes, "static_shared": kernel.signature().static_shared })
            }),
            Request::Occupancy { module, kernel, threads, shared } => {
                self.kernel(module, &kernel).map(|kernel| {
                    let shared_bytes = shared.saturating_add(kernel.signature().static_shared);
                    json!({ "blocks": card.occupancy(Footprint { threads, shared_bytes }) })
                })
            }
            Request::Run { options, size, buffers, steps } => {
                buffers.iter().try_for_each(|buffer| self.receive(buffer, from))?;
                let mut ran = self.run(steps, &options, size);
                ran.stored =
                    (0..buffers.len()).filter(|&at| ran.stored_at.contains(&buffers[at].address)).collect();
                write_header(to, &ran)?;
                ran.stored.iter().try_for_each(|&at| self.send(&buffers[at], to))?;
                return Ok(buffers.iter().try_for_each(|buffer| self.device.memory.free(buffer.address))?);
            }
        };
        Ok(write_header(to, &reply.unwrap_or_else(|fault| json!({ "refused": fault })))?)
    }

    fn kernel(&self, module: usize, name: &str) -> Result<Kernel, Fault> {
        self.modules[module].0.kernel(name).map_err(|error| findings::undecoded(&error))
    }

    fn receive(&mut self, buffer: &Buffer, from: &mut impl Read) -> Result<()> {
        let (memory, bytes) = (&mut self.device.memory, staged(&mut self.words, buffer.length));
        from.read_exact(bytes)?;
        memory.allocate_at(buffer.address, buffer.length)?;
        let write = if buffer.poisoned { Memory::write_all_but_poison } else { Memory::write };
        Ok(write(memory, buffer.address, bytes)?)
    }

    fn send(&mut self, buffer: &Buffer, to: &mut impl Write) -> Result<()> {
        let bytes = staged(&mut self.words, buffer.length);
        self.device.memory.read_into(buffer.address, bytes)?;
        Ok(to.write_all(bytes)?)
    }

    fn run(&mut self, steps: Vec<Step>, options: &Options, size: Size) -> Ran {
        self.device.card.sm_count = options.multiprocessors.unwrap_or(card_of_worker().sm_count);
        let how = ptx::Options {
            schedule: schedule(options.thread_order),
            check: options.checkers,
            budget: size.budget(),
            count_traffic: options.counted,
            ..ptx::Options::default()
        };
        let mut ran = Ran::default();
        ran.fault = steps.into_iter().try_for_each(|step| self.step(step, &how, &mut ran)).err();
        ran
    }

    fn step(&mut self, step: Step, how: &ptx::Options, ran: &mut Ran) -> Result<(), Fault> {
        let memory = &mut self.device.memory;
        let (address, done, cost) = match step {
            Step::Launch(queued) => return self.launch(queued, how, ran),
            Step::Fill { length: 0, .. } | Step::Copy { length: 0, .. } => return Ok(()),
            Step::Fill { address, byte, length } => {
                (address, memory.fill(address, length, byte), cost::of_transfer("memset", 0, length))
            }
            Step::Copy { to, source, length } => {
                let done = memory.read(source, length).and_then(|bytes| memory.write(to, &bytes));
                (to, done, cost::of_transfer("memcpy", length, length))
            }
        };
        ran.counted.extend(how.count_traffic.then_some(cost));
        ran.stored_at.extend(memory.buffer_at(address).map(|(base, _)| base));
        done.map_err(|error| Fault::new(FaultKind::Bounds, format!("a memset or a copy: {error}")))
    }

    fn launch(&mut self, queued: Queued, how: &ptx::Options, ran: &mut Ran) -> Result<(), Fault> {
        let (kernel, label) = (self.kernel(queued.module, &queued.kernel)?, queued.label);
        let launch = Launch {
            cluster: queued.cluster,
            dynamic_shared: queued.shared,
            max_dynamic_shared: queued.max_shared,
            non_portable_cluster: queued.non_portable_cluster,
            cooperative: queued.cooperative,
            params: queued.parameters,
            ..Launch::new(queued.grid, queued.block)
        };
        let mut report = self
            .device
            .launch(&kernel, &launch, how)
            .map_err(|refusal| findings::refused(&label, &refusal))?;
        let Origin { files: homes, by_triton } = &self.modules[queued.module].1;
        report.hazards.retain(|hazard| !(*by_triton && is_replicated_store(hazard)));
        let locate = |frame: &Frame| {
            homes
                .get(&*frame.file)
                .map(|home| SourceLine { file: home.path.clone(), line: frame.line + home.shift })
        };
        let fault = findings::of_launch(&label, &report, &locate, &mut ran.hazards);
        let cost = || cost::of_launch(&label, &self.device.card, &kernel, &launch, report.counts);
        ran.counted.extend(how.count_traffic.then(cost));
        *ran.launches.entry(label).or_default() += 1;
        ran.probes.merge(&report.probes);
        ran.stored_at.extend(report.stored);
        fault.map_or(Ok(()), Err)
    }
}

/// After a reduction, Triton has every lane store the result to one word of shared memory. The copies can differ in the
/// last bit, where a product was fused into the sum, or in a NaN. Any of them may win, and the kernel's author cannot
/// prevent it, so this is not reported as a race.
fn is_replicated_store(hazard: &ptx::Hazard) -> bool {
    let same_store = |other: &ptx::Access| other.ptx_line == hazard.access.ptx_line;
    (hazard.kind, hazard.space) == (ptx::HazardKind::Race, ptx::Space::Shared)
        && hazard.other.as_ref().is_some_and(same_store)
}

/// A slice of `length` bytes, aligned to 4.
fn staged(words: &mut Vec<u32>, length: usize) -> &mut [u8] {
    words.resize(words.len().max(length.div_ceil(4)), 0);
    &mut bytemuck::cast_slice_mut(words)[..length]
}

fn describe(card: Card) -> Value {
    json!({
        "name": card.name,
        "architecture": format!("sm_{}", card.architecture()),
        "major": card.compute_capability.0,
        "minor": card.compute_capability.1,
        "multiprocessors": card.sm_count,
        "threads_per_multiprocessor": card.threads_per_sm,
        "blocks_per_multiprocessor": card.blocks_per_sm,
        "shared_per_block": card.shared_per_block_opt_in,
        "shared_per_multiprocessor": card.shared_per_sm,
    })
}
