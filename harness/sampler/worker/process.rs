//! One running worker: its socket, with a deadline, and what it prints.

use std::collections::VecDeque;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use evidence::FaultKind;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use signal_hook::consts::{SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGTERM, SIGXCPU};

use super::allowance::Allowance;
use super::protocol::{EXIT_BARRIER, EXIT_BOUNDS, Reply, read_header};
use crate::call::Fault;
use crate::cleanup::Supervised;
use crate::clock::{AwakeClock, TICK, WORK};
use crate::limits;

/// Out-of-memory messages of Rust, C++, OpenBLAS, the dynamic loader and CPython.
const OUT_OF_MEMORY: [&str; 5] =
    ["memory allocation of", "std::bad_alloc", "Memory allocation", "annot allocate memory", "MemoryError"];
/// Signals that come from outside the process, and so are not the sampler's fault.
const FROM_OUTSIDE: [i32; 6] = [SIGKILL, SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGXCPU];
/// How much of what a worker last printed goes into a finding.
const TAIL_BYTES: usize = 4096;

#[derive(Default)]
struct Printed {
    tail: VecDeque<u8>,
    bytes: u64,
    closed: bool,
}

pub struct Process {
    worker: Supervised,
    socket: UnixStream,
    printed: Arc<Mutex<Printed>>,
    allowance: Allowance,
}

impl Process {
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_read_timeout(Some(TICK))?;
        socket.set_write_timeout(Some(TICK))?;
        let (output, their_output) = io::pipe()?;
        command.stdin(OwnedFd::from(theirs)).stdout(their_output.try_clone()?).stderr(their_output);
        let worker = Supervised::spawn(command)?;
        let printed = Arc::<Mutex<Printed>>::default();
        thread::spawn({
            let printed = Arc::clone(&printed);
            move || keep_tail(output, &printed)
        });
        let allowance = Allowance::start(worker.child.id(), Duration::ZERO);
        Ok(Self { worker, socket, printed, allowance })
    }

    /// Starts the clock, and the count of printed bytes, for one call.
    pub fn begin_call(&mut self, limit: Duration) {
        self.allowance = Allowance::start(self.worker.child.id(), limit);
        let mut printed = lock(&self.printed);
        printed.tail.clear();
        printed.bytes = 0;
    }

    /// Reads the next reply. Heartbeats from a compiling worker restart the time limit and are skipped.
    pub fn reply(&mut self) -> io::Result<Reply> {
        loop {
            match read_header(self)? {
                Reply::Working => {
                    WORK.note(Instant::now());
                    self.allowance = Allowance::start(self.worker.child.id(), self.allowance.limit)
                }
                reply => return Ok(reply),
            }
        }
    }

    /// Kills the worker after `error` broke a call, and classifies the failure.
    pub fn into_fault(mut self, error: &io::Error) -> Fault {
        let broke_off = match error.kind() {
            io::ErrorKind::TimedOut => {
                // Python's fault handler answers this signal with a traceback.
                let _ = kill_process(self.pid(), Signal::USR1);
                Some((
                    FaultKind::Hang,
                    format!("no answer within {:.0} s", self.allowance.limit.as_secs_f64()),
                ))
            }
            io::ErrorKind::QuotaExceeded => {
                lock(&self.printed).tail.clear();
                return Fault::new(FaultKind::Hang, error.to_string());
            }
            io::ErrorKind::ResourceBusy => Some((FaultKind::Machine, error.to_string())),
            io::ErrorKind::InvalidData => Some((FaultKind::Crash, format!("an unreadable reply: {error}"))),
            _ => None,
        };
        wait_briefly(|| self.has_ended());
        // Read before `stop`, so that our own SIGKILL is not mistaken for one from outside.
        let has_ended = self.has_ended();
        let status = self.worker.stop();
        wait_briefly(|| lock(&self.printed).closed);
        let caught = match status.and_then(|status| status.code()) {
            Some(EXIT_BOUNDS) => Some((FaultKind::Bounds, String::new())),
            Some(EXIT_BARRIER) => Some((FaultKind::Barrier, String::new())),
            _ => None,
        };
        let (kind, cause) = broke_off.or(caught).unwrap_or_else(|| {
            let how = match status.map(|status| (status.code(), status.signal())) {
                Some((Some(code), _)) => format!("exited with code {code}"),
                Some((_, Some(signal))) => {
                    format!(
                        "was killed by {}",
                        signal_hook::low_level::signal_name(signal).unwrap_or("a signal")
                    )
                }
                _ => "ended".to_owned(),
            };
            let from_outside = has_ended
                && status
                    .and_then(|status| status.signal())
                    .is_some_and(|signal| FROM_OUTSIDE.contains(&signal));
            (if from_outside { FaultKind::Machine } else { FaultKind::Crash }, format!("the worker {how}"))
        });
        let mut printed = lock(&self.printed);
        let is_cut = printed.bytes > printed.tail.len() as u64;
        let tail = String::from_utf8_lossy(printed.tail.make_contiguous());
        // Drop the first word: a truncated path would escape the removal of local paths.
        let tail = if is_cut { tail.split_once(char::is_whitespace).unwrap_or_default().1 } else { &tail };
        let ran_out = kind == FaultKind::Crash && OUT_OF_MEMORY.iter().any(|words| tail.contains(words));
        Fault::new(
            if ran_out { FaultKind::Machine } else { kind },
            format!("{cause}\n{}", tail.trim()).trim(),
        )
    }

    fn pid(&self) -> Pid {
        Pid::from_child(&self.worker.child)
    }

    /// Leaves the child unreaped, so that its id cannot be reused before its group is killed.
    fn has_ended(&self) -> bool {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        !matches!(waitid(WaitId::Pid(self.pid()), options), Ok(None))
    }

    fn patiently(
        &mut self,
        mut transfer: impl FnMut(&mut UnixStream) -> io::Result<usize>,
    ) -> io::Result<usize> {
        loop {
            match transfer(&mut self.socket) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                result => return result,
            }
            // A child of the sampler may hold the socket open after the worker has died.
            if self.has_ended() {
                return transfer(&mut self.socket).map_err(|_| io::ErrorKind::UnexpectedEof.into());
            }
            if lock(&self.printed).bytes > limits::PRINTED_BYTES {
                let message = format!("printed more than {} MiB in one call", limits::PRINTED_BYTES >> 20);
                return Err(io::Error::new(io::ErrorKind::QuotaExceeded, message));
            }
            self.allowance.check()?;
        }
    }
}

impl Read for Process {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.patiently(|socket| socket.read(buffer))
    }
}

impl Write for Process {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        self.patiently(|socket| socket.write(buffer))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn lock(printed: &Mutex<Printed>) -> MutexGuard<'_, Printed> {
    printed.lock().unwrap_or_else(PoisonError::into_inner)
}

fn keep_tail(mut output: PipeReader, printed: &Mutex<Printed>) {
    let mut chunk = vec![0; 1 << 16];
    while let Ok(read @ 1..) = output.read(&mut chunk) {
        let mut printed = lock(printed);
        printed.bytes += read as u64;
        printed.tail.extend(&chunk[read.saturating_sub(TAIL_BYTES)..read]);
        let surplus = printed.tail.len().saturating_sub(TAIL_BYTES);
        printed.tail.drain(..surplus);
    }
    lock(printed).closed = true;
}

/// Waits briefly for `done`: a process that has closed its files can take a while to free its memory and exit.
fn wait_briefly(done: impl Fn() -> bool) {
    let mut clock = AwakeClock::start();
    while !done() && clock.elapsed() < 10 * TICK {
        thread::sleep(TICK / 20);
    }
}
