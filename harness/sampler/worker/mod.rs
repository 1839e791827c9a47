//! A sampler in a process of its own, so that a crash or a hang is a finding and the run goes on.

mod allowance;
mod process;
pub mod protocol;
mod serve;
mod verify;

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use evidence::{Cache, FaultKind, Function, Options, ThreadOrder};
use process::Process;
use protocol::{Open, Reply, Request, write_batch, write_header};
pub use serve::serve;

use super::{Host, Profile, Sampler, Staged, Timer};
use crate::call::{Answer, Batch, Call, Fault, NotRun, Output, Trace, VerifyCall};
use crate::cleanup::Scratch;
use crate::functions;
use crate::source::Source;
use crate::suite::Pace;
use crate::text::without_paths;
use crate::tree::write_tree;

/// Importing torch, or compiling a large file, on a busy machine.
const OPEN_LIMIT: Duration = Duration::from_secs(300);

/// A fault of the machine may pass, so a call gets this many workers before it counts as not run.
const TRIES: usize = 3;

/// Builds the command that starts a worker. It is called again after a crash.
pub type Spawn = Box<dyn Fn() -> Command + Send>;

pub struct Worker {
    spawn: Spawn,
    open: Open,
    process: Option<Process>,
    profile: Profile,
    call_timeout: Option<Duration>,
    /// Room for the output of what is being timed.
    staged: Option<Output>,
    /// What an earlier process answered, by [`key`].
    rehearsed: BTreeMap<String, Answer>,
    /// Declared after `process`, so that the worker is gone before its files are.
    _scratch: Scratch,
}

impl Worker {
    /// Runs a sampler that is not Python, in another samplegate process.
    pub fn native(source: &Source, host: &Host) -> Result<Self> {
        let binary = host.worker.clone();
        let scratch = Scratch::new()?;
        // A worker is killed without warning, so its own scratch goes where this process will remove it.
        let temporary = scratch.path().to_owned();
        let spawn = move || {
            let mut command = Command::new(&binary);
            command.arg("worker").env("TMPDIR", &temporary);
            command
        };
        Self::start(source, host, scratch, Box::new(spawn))
    }

    /// Writes the source tree to `source/` in `scratch`, and opens it in a new worker.
    pub fn start(source: &Source, host: &Host, scratch: Scratch, spawn: Spawn) -> Result<Self> {
        let card = host.card.name;
        let spawn: Spawn = Box::new(move || {
            let mut command = spawn();
            command.env(super::host::CARD_VARIABLE, card);
            command
        });
        let root = scratch.path().join("source");
        write_tree(&source.tree, &root)?;
        if let Some(home) = &source.home {
            link_neighbours(&home.folder, &root);
        }
        let open = Open {
            engine: source.engine.into(),
            root,
            entry: source.entry.clone(),
            files: source.tree.keys().cloned().collect(),
            device: host.device,
            python: host.python.clone(),
        };
        let (process, profile) =
            connect(&spawn, &open).with_context(|| format!("cannot load {}", source.name))?;
        Ok(Self {
            spawn,
            open,
            process: Some(process),
            profile,
            call_timeout: host.call_timeout,
            staged: None,
            rehearsed: BTreeMap::new(),
            _scratch: scratch,
        })
    }

    /// Records the hashes of the code between the harness and the sampler.
    pub fn through(mut self, adapters: BTreeMap<String, String>) -> Self {
        self.profile.build.adapters.extend(adapters);
        self
    }

    /// Learns what the worker has compiled since it started. One that has died has nothing to tell.
    pub fn refresh_build(&mut self) {
        if self.process.is_some()
            && let Ok(Reply::Ready { profile }) = self.exchange(&Request::Profile, None, &mut [], OPEN_LIMIT)
        {
            self.profile.build.absorb(profile.build);
        }
    }

    /// Makes a call now, for [`Sampler::call_in_new_worker`] to give after the next restart.
    pub fn rehearse(&mut self, call: Call) -> Result<()> {
        let answer = self.call(call)?;
        if let Err(fault) = answer.output {
            bail!(NotRun(fault));
        }
        self.rehearsed.insert(key(call), answer);
        Ok(())
    }

    /// Far above what an honest sampler needs on a busy machine, since a false hang is a false alarm.
    fn time_limit(&self, Call { batch, draws, options, .. }: Call) -> Duration {
        let (rows, logits) = (batch.rows() as f64, (batch.rows() * batch.vocab) as f64);
        let (start, work) = match self.profile.pace {
            Pace::Interpreted => (60.0, 30.0 * rows + 1e-3 * logits),
            // The executor counts instructions to find a hang, so this only bounds the code around it.
            _ if self.profile.execution.is_executor() => {
                (120.0, 0.1 * rows + 1e-4 * logits + draws as f64 * (1e-2 * rows + 1e-6 * logits))
            }
            Pace::Fast | Pace::PerDraw | Pace::Specialised => {
                // The first call of each shape may compile kernels.
                let start = if self.profile.execution.is_gpu() { 120.0 } else { 20.0 };
                (start, 0.01 * rows + 1e-5 * logits + draws as f64 * (1e-4 * rows + 1e-7 * logits))
            }
        };
        self.call_timeout.unwrap_or(Duration::from_secs_f64(start + work * f64::from(options.queued + 1)))
    }

    /// One request and its reply, which fills `output` after a `done`. A worker that breaks off is a fault.
    fn exchange(
        &mut self,
        request: &Request,
        batch: Option<&Batch>,
        output: &mut [u8],
        limit: Duration,
    ) -> Result<Reply> {
        let mut process = match self.process.take() {
            Some(process) => process,
            // It loaded before, so only the machine can keep it from loading now.
            None => match connect(&self.spawn, &self.open) {
                Ok((process, _)) => process,
                Err(error) => {
                    let detail =
                        without_paths(&format!("cannot restart the worker: {error:#}"), &self.open.root);
                    bail!(NotRun(Fault::new(FaultKind::Machine, detail)))
                }
            },
        };
        process.begin_call(limit);
        let mut exchange = || -> io::Result<Reply> {
            write_header(&mut process, request)?;
            batch.map_or(Ok(()), |batch| write_batch(&mut process, batch))?;
            let reply = process.reply()?;
            if matches!(reply, Reply::Done { .. }) {
                process.read_exact(output)?;
            }
            Ok(reply)
        };
        let mut reply = match exchange() {
            Ok(Reply::Error { message }) => bail!(message),
            Ok(
                reply @ (Reply::Fault { restart: true, .. }
                | Reply::Fault { fault: Fault { kind: FaultKind::Machine, .. }, .. }),
            ) => reply,
            Ok(reply) => {
                self.process = Some(process);
                reply
            }
            Err(error) => {
                Reply::Fault { fault: process.into_fault(&error), trace: Trace::default(), restart: true }
            }
        };
        if let Reply::Fault { fault, .. } = &mut reply {
            fault.detail = without_paths(&fault.detail, &self.open.root);
        }
        Ok(reply)
    }

    /// Asks again in a new worker after a fault of the machine. `is_even` is for a call under the even schedule.
    fn settled(&mut self, is_even: bool, ask: impl Fn(&mut Self) -> Result<Answer>) -> Result<Answer> {
        let mut tries_left = TRIES;
        loop {
            tries_left -= 1;
            let mut answer = ask(self)?;
            if is_even {
                answer.trace.even_hazards = answer.trace.hazards.clone();
            }
            match answer.output {
                Err(Fault { kind: FaultKind::Machine, .. }) if tries_left > 0 => {}
                Err(fault @ Fault { kind: FaultKind::Machine | FaultKind::Unmodelled, .. }) => {
                    bail!(NotRun(fault))
                }
                _ => return Ok(answer),
            }
        }
    }

    fn answer(
        &mut self,
        request: &Request,
        batch: Option<&Batch>,
        mut output: Output,
        limit: Duration,
    ) -> Result<Answer> {
        let answer = match self.exchange(request, batch, output.bytes_mut(), limit)? {
            Reply::Done { trace } => Answer { output: Ok(output), trace },
            Reply::Fault { fault, trace, .. } => Answer { output: Err(fault), trace },
            reply => return Err(unexpected(reply)),
        };
        // Evidence must hold all the code that ran.
        let is_stray = |file: &&String| file.ends_with(".py") && !self.open.files.contains(*file);
        if let Some(file) = answer.trace.files.iter().find(is_stray) {
            bail!(
                "{} imports {file}, which is not among its hashed files: a patch removed it, or it is imported by \
                 a computed name inside a function; import it at the top of the module",
                self.open.entry
            );
        }
        Ok(answer)
    }
}

fn key(Call { function, batch, draws, options }: Call) -> String {
    format!("{function:?} {:?} {:?} {draws} {}", options.route, options.multiprocessors, batch.sha256())
}

/// Lets a sampler find the data files that lay beside it. What the source tree holds is never replaced.
fn link_neighbours(home: &Path, root: &Path) {
    const MOST: usize = 4096;
    for neighbour in home.read_dir().into_iter().flatten().flatten().take(MOST) {
        let place = root.join(neighbour.file_name());
        if place.is_dir() {
            link_neighbours(&neighbour.path(), &place);
        } else if neighbour.file_name() != "__pycache__" {
            let _ = std::os::unix::fs::symlink(neighbour.path(), place);
        }
    }
}

fn unexpected(reply: Reply) -> anyhow::Error {
    match reply {
        Reply::Fault { fault: fault @ Fault { kind: FaultKind::Machine, .. }, .. } => NotRun(fault).into(),
        Reply::Fault { fault, .. } => anyhow!(fault.detail),
        Reply::Error { message } => anyhow!(message),
        reply => anyhow!("the worker sent an unexpected reply: {reply:?}"),
    }
}

impl Sampler for Worker {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn call(&mut self, call @ Call { function, batch, draws, options }: Call) -> Result<Answer> {
        let route = self.profile.route(options.route.as_deref()).map(|route| route.name().to_owned());
        let request = Request::Call {
            function,
            layout: batch.into(),
            options: Options { route, ..options.clone() },
            draws,
        };
        let limit = self.time_limit(call);
        self.settled(options.thread_order == ThreadOrder::default(), |worker| {
            worker.answer(&request, Some(batch), functions::of(function).blank(batch, draws), limit)
        })
    }

    fn verify(&mut self, call: VerifyCall) -> Result<Answer> {
        self.verified(call)
    }

    fn restart(&mut self) {
        self.refresh_build();
        self.process = None;
    }

    fn call_in_new_worker(&mut self, call: Call) -> Result<Answer> {
        self.rehearsed.remove(&key(call)).map(Ok).unwrap_or_else(|| {
            self.restart();
            self.call(call)
        })
    }
}

impl Timer for Worker {
    fn stage(&mut self, batch: &Batch, function: Function) -> Result<Staged> {
        self.staged = Some(functions::of(function).blank(batch, 1));
        let request = Request::Stage { layout: batch.into(), function };
        let mut reply = self.exchange(&request, Some(batch), &mut [], OPEN_LIMIT)?;
        if matches!(reply, Reply::Staged { staged } if staged.is_inflated) {
            self.restart();
            reply = self.exchange(&request, Some(batch), &mut [], OPEN_LIMIT)?;
        }
        match reply {
            Reply::Staged { staged } => Ok(staged),
            reply => Err(unexpected(reply)),
        }
    }

    fn time(&mut self, cache: Cache) -> Result<f64> {
        match self.exchange(&Request::Time { cache }, None, &mut [], OPEN_LIMIT)? {
            Reply::Timed { microseconds } => Ok(microseconds),
            reply => Err(unexpected(reply)),
        }
    }

    fn timed_output(&mut self) -> Result<Output> {
        let output = self.staged.take().context("no batch is staged")?;
        self.answer(&Request::TimedOutput, None, output, OPEN_LIMIT)?
            .output
            .map_err(|fault| anyhow!(fault.detail))
    }
}

fn connect(spawn: &Spawn, open: &Open) -> Result<(Process, Profile)> {
    (1..TRIES).fold(connect_once(spawn, open), |last, _| match last {
        Err(error) if error.is::<NotRun>() => connect_once(spawn, open),
        settled => settled,
    })
}

fn connect_once(spawn: &Spawn, open: &Open) -> Result<(Process, Profile)> {
    let command = spawn();
    let program = command.get_program().display().to_string();
    let mut process = Process::spawn(command).with_context(|| format!("cannot start {program}"))?;
    process.begin_call(OPEN_LIMIT);
    match write_header(&mut process, &Request::Open(open.clone())).and_then(|()| process.reply()) {
        Ok(Reply::Ready { profile }) => Ok((process, *profile)),
        Ok(reply @ Reply::Fault { .. }) => Err(unexpected(reply)),
        Ok(reply) => bail!(unexpected(reply).to_string().replace(&format!("{}/", open.root.display()), "")),
        // The only part of the reply that is not ours.
        Err(error) if error.kind() == io::ErrorKind::InvalidData => bail!("SEMANTICS is not valid: {error}"),
        Err(error) => match process.into_fault(&error) {
            fault @ Fault { kind: FaultKind::Machine, .. } => bail!(NotRun(fault)),
            fault => Err(fault.into()),
        },
    }
}
