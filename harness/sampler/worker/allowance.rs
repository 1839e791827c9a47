//! A call's time limit. Time spent suspended or waiting for a free core does not count.

use std::time::Duration;
use std::{fs, io};

use crate::clock::AwakeClock;

/// How long a worker may stay stopped while the harness runs.
const LONGEST_STOP: Duration = Duration::from_secs(600);

pub struct Allowance {
    pub limit: Duration,
    worker: u32,
    clock: AwakeClock,
    queued_before: Duration,
    stopped: Duration,
}

impl Allowance {
    pub fn start(worker: u32, limit: Duration) -> Self {
        Self {
            limit,
            worker,
            clock: AwakeClock::start(),
            queued_before: queued(worker),
            stopped: Duration::ZERO,
        }
    }

    /// Fails once the limit is exceeded. Call it on every tick while waiting.
    pub fn check(&mut self) -> io::Result<()> {
        if is_stopped(self.worker) {
            self.stopped += self.clock.skip().min(crate::clock::TICK);
            if self.stopped > LONGEST_STOP {
                return Err(io::Error::new(
                    io::ErrorKind::ResourceBusy,
                    "the worker was stopped, and never continued",
                ));
            }
        } else if self.clock.elapsed() > self.limit + queued(self.worker).saturating_sub(self.queued_before) {
            return Err(io::ErrorKind::TimedOut.into());
        }
        Ok(())
    }
}

fn is_stopped(process: u32) -> bool {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
    status.contains("\nState:\tT")
}

/// How long the process has waited on a run queue. Zero where the kernel does not count that.
fn queued(process: u32) -> Duration {
    let counts = fs::read_to_string(format!("/proc/{process}/schedstat")).unwrap_or_default();
    Duration::from_nanos(
        counts.split(' ').nth(1).and_then(|nanoseconds| nanoseconds.parse().ok()).unwrap_or(0),
    )
}
