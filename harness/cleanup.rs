//! Scratch folders and child processes that must not outlive the run, however it ends.

use std::collections::HashSet;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError, mpsc};
use std::{io, thread};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process_group, set_parent_process_death_signal};
use signal_hook::consts::{SIGABRT, SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

use crate::exhaustion;

#[derive(Default)]
struct Registry {
    folders: HashSet<PathBuf>,
    groups: HashSet<Pid>,
}

fn registry() -> MutexGuard<'static, Registry> {
    static REGISTRY: LazyLock<Mutex<Registry>> = LazyLock::new(Mutex::default);
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Kills every child, removes every scratch folder and ends the process.
pub fn abort(code: i32) -> ! {
    // The lock is held until exit, so that no other thread can start a child or publish a bundle meanwhile.
    let registry = registry();
    for &group in &registry.groups {
        let _ = kill_process_group(group, Signal::KILL);
    }
    for folder in &registry.folders {
        let _ = std::fs::remove_dir_all(folder);
    }
    std::process::exit(code)
}

/// Runs `work` with [`abort`] blocked. `work` must not start a child or make a scratch folder: both take the same lock.
pub fn uninterrupted<T>(work: impl FnOnce() -> T) -> T {
    let _held = registry();
    work()
}

/// Installs handlers that call [`abort`]: with 128 + the signal for SIGINT, SIGTERM and SIGHUP, and with
/// `when_exhausted` after a failed allocation.
pub fn abort_on_signals(when_exhausted: i32) -> Result<()> {
    // `nohup` sets SIGHUP to be ignored, and a handler would undo that.
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored =
        status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    let hang_up = ignored.is_none_or(|mask| mask & 1 << (SIGHUP - 1) == 0).then_some(SIGHUP);
    let mut signals =
        signal_hook::iterator::Signals::new([SIGINT, SIGTERM, SIGABRT].into_iter().chain(hang_up))?;
    exhaustion::exit_with(when_exhausted)?;
    // Caught, so that a write past the limit on file size fails and is reported, as on a full disk.
    signal_hook::flag::register(SIGXFSZ, std::sync::Arc::default())?;
    let code = move |signal| match signal {
        SIGABRT => exhaustion::has_happened().then_some(when_exhausted),
        _ => Some(128 + signal),
    };
    thread::spawn(move || signals.forever().find_map(code).map(|code| abort(code)));
    Ok(())
}

/// A folder that is removed when dropped or when the run is interrupted.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Result<Self> {
        Self::inside(&std::env::temp_dir())
    }

    pub fn inside(parent: &Path) -> Result<Self> {
        let mut registry = registry();
        let folder = tempfile::Builder::new()
            .prefix(".samplegate-")
            .tempdir_in(parent)
            .with_context(|| format!("cannot write in {}", parent.display()))?;
        registry.folders.insert(folder.path().to_owned());
        Ok(Self(folder))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let mut registry = registry();
        let _ = std::fs::remove_dir_all(self.path());
        registry.folders.remove(self.path());
    }
}

/// A child in a process group of its own. The whole group is killed when this is dropped.
pub struct Supervised {
    pub child: Child,
    ended: Option<ExitStatus>,
}

impl Supervised {
    #[allow(unsafe_code)]
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        type Job = (Command, mpsc::Sender<io::Result<Child>>);
        // PR_SET_PDEATHSIG fires when the spawning *thread* ends, so all children are spawned by a thread that never
        // ends.
        static SPAWNER: LazyLock<mpsc::Sender<Job>> = LazyLock::new(|| {
            let (sender, jobs) = mpsc::channel::<Job>();
            thread::spawn(move || {
                for (mut command, reply) in jobs {
                    let _ = reply.send(command.spawn());
                }
            });
            sender
        });

        command.process_group(0);
        // SAFETY: the closure makes one system call, and neither allocates nor takes a lock.
        unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
        let mut registry = registry();
        let (reply, spawned) = mpsc::channel();
        SPAWNER.send((command, reply)).map_err(io::Error::other)?;
        let child = spawned.recv().map_err(io::Error::other)??;
        registry.groups.insert(Pid::from_child(&child));
        Ok(Self { child, ended: None })
    }

    /// Kills what is left of the group, and tells how the child ended.
    pub fn stop(&mut self) -> Option<ExitStatus> {
        let group = Pid::from_child(&self.child);
        if registry().groups.remove(&group) {
            let _ = kill_process_group(group, Signal::KILL);
            self.ended = self.child.wait().ok();
        }
        self.ended
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        self.stop();
    }
}
