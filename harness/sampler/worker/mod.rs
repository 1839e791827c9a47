//! A sampler in a process of its own, so that a crash or a hang is a finding and the run goes on.

mod process;
pub mod protocol;
mod serve;

use std::io;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use bytemuck::Pod;

use process::Process;
use protocol::{Open, Reply, Request, read_array, read_header, write_batch, write_header};
pub use serve::serve;

use super::{Answer, Batch, Host, Masked, Options, Pace, Profile, Sampler};
use crate::cleanup::Scratch;
use crate::source::Source;
use crate::tree::write_tree;

/// Importing torch, or compiling a large file, on a busy machine.
const OPEN_LIMIT: Duration = Duration::from_secs(300);

/// Builds the command that starts a worker. It is called again after a crash.
pub type Launch = Box<dyn Fn() -> Command + Send>;

pub struct Worker {
    launch: Launch,
    open: Open,
    process: Option<Process>,
    profile: Profile,
    call_timeout: Option<Duration>,
    /// Declared after `process`, so that the worker is gone before its files are.
    _scratch: Scratch,
}

impl Worker {
    /// Runs a sampler that is not Python, in another samplegate process.
    pub fn native(source: &Source, host: &Host) -> Result<Self> {
        let binary = host.worker.clone();
        let launch = move || {
            let mut command = Command::new(&binary);
            command.arg("worker");
            command
        };
        Self::start(source, host, Scratch::new()?, Box::new(launch))
    }

    /// Writes the source tree to `source/` in `scratch`, and opens it in a new worker.
    pub fn start(source: &Source, host: &Host, scratch: Scratch, launch: Launch) -> Result<Self> {
        let root = scratch.path().join("source");
        write_tree(&source.tree, &root)?;
        let open = Open { kind: source.kind, root, entry: source.entry.clone(), device: host.device };
        let (process, profile) =
            connect(&launch, &open).with_context(|| format!("cannot load {}", source.name))?;
        Ok(Self {
            launch,
            open,
            process: Some(process),
            profile,
            call_timeout: host.call_timeout,
            _scratch: scratch,
        })
    }

    /// Makes the next call start a new process, with no memory of earlier calls.
    pub fn restart(&mut self) {
        self.process = None;
    }

    /// Far above what an honest sampler needs on a busy machine, since a false hang is a false alarm.
    fn time_limit(&self, batch: &Batch, draws: usize, options: &Options) -> Duration {
        let (rows, logits) = (batch.rows() as f64, (batch.rows() * batch.vocab) as f64);
        let (start, work) = match self.profile.pace {
            Pace::Interpreted => (60.0, 30.0 * rows + 1e-3 * logits),
            Pace::Fast | Pace::PerDraw => {
                // The first call of each shape may compile kernels.
                let start = if self.profile.execution.is_gpu() { 120.0 } else { 20.0 };
                (start, 0.01 * rows + 1e-5 * logits + draws as f64 * (1e-4 * rows + 1e-7 * logits))
            }
        };
        self.call_timeout.unwrap_or(Duration::from_secs_f64(start + work * f64::from(options.queued + 1)))
    }

    fn call<T: Pod>(
        &mut self,
        request: &Request,
        batch: &Batch,
        length: usize,
        limit: Duration,
    ) -> Result<Answer<Vec<T>>> {
        let mut process = match self.process.take() {
            Some(process) => process,
            None => connect(&self.launch, &self.open).context("cannot restart the worker")?.0,
        };
        process.begin_call(limit);
        let mut exchange = || -> io::Result<(Reply, Vec<T>)> {
            write_header(&mut process, request)?;
            write_batch(&mut process, batch)?;
            let reply = read_header(&mut process)?;
            let length = if matches!(reply, Reply::Done { .. }) { length } else { 0 };
            Ok((reply, read_array(&mut process, length)?))
        };
        match exchange() {
            Ok((Reply::Done { trace }, values)) => {
                self.process = Some(process);
                Ok(Answer { output: Ok(values), trace })
            }
            Ok((Reply::Fault { fault, trace, restart }, _)) => {
                self.process = (!restart).then_some(process);
                Ok(Answer { output: Err(fault), trace })
            }
            Ok((Reply::Error { message }, _)) => Err(anyhow!(message)),
            Ok((Reply::Ready { .. }, _)) => bail!("the worker answered a call as if it were `open`"),
            Err(error) => Ok(Answer::untraced(Err(process.into_fault(&error)))),
        }
    }
}

impl Sampler for Worker {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn mask(&mut self, batch: &Batch, options: &Options) -> Result<Answer<Masked>> {
        let request = Request::Mask { layout: batch.into(), options: *options };
        let Answer { output, trace } =
            self.call(&request, batch, batch.logits.len(), self.time_limit(batch, 0, options))?;
        Ok(Answer { output: output.map(Masked), trace })
    }

    fn sample(&mut self, batch: &Batch, draws: usize, options: &Options) -> Result<Answer<Vec<i64>>> {
        let request = Request::Sample { layout: batch.into(), options: *options, draws };
        self.call(&request, batch, batch.rows() * draws, self.time_limit(batch, draws, options))
    }
}

fn connect(launch: &Launch, open: &Open) -> Result<(Process, Profile)> {
    let command = launch();
    let program = command.get_program().display().to_string();
    let mut process = Process::spawn(command).with_context(|| format!("cannot start {program}"))?;
    process.begin_call(OPEN_LIMIT);
    match write_header(&mut process, &Request::Open(open.clone())).and_then(|()| read_header(&mut process)) {
        Ok(Reply::Ready { profile }) => Ok((process, *profile)),
        Ok(Reply::Error { message }) => Err(anyhow!(message)),
        Ok(Reply::Fault { fault, .. }) => Err(anyhow!(fault.detail)),
        Ok(Reply::Done { .. }) => bail!("the worker answered `open` as if it were a call"),
        Err(error) => Err(anyhow!(process.into_fault(&error).detail)),
    }
}
