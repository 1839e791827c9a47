//! A clock for time limits, which leaves out the time in which this process was stopped.

use std::time::{Duration, Instant};

/// How often an [`AwakeClock`] must be read.
pub const TICK: Duration = Duration::from_millis(100);

pub struct AwakeClock {
    read_at: Instant,
    awake: Duration,
}

impl AwakeClock {
    pub fn start() -> Self {
        Self { read_at: Instant::now(), awake: Duration::ZERO }
    }

    /// A gap of many ticks since the last reading was a pause (Ctrl-Z, a suspended machine), and counts as one tick.
    pub fn elapsed(&mut self) -> Duration {
        let gap = self.skip();
        self.awake += if gap > 5 * TICK { TICK } else { gap };
        self.awake
    }

    /// Leaves out the time since the last reading, and returns it.
    pub fn skip(&mut self) -> Duration {
        let now = Instant::now();
        now - std::mem::replace(&mut self.read_at, now)
    }
}
