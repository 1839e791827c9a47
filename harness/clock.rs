//! A clock for time limits, which leaves out the time in which this process was stopped.

use std::sync::{Mutex, PoisonError};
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

/// The wall time during which any worker reported that it was compiling or running the executor.
pub static WORK: Pulses = Pulses(Mutex::new((None, Duration::ZERO)));

/// Workers' heartbeats: the time of the last one, and the total time that they cover.
pub struct Pulses(Mutex<(Option<Instant>, Duration)>);

impl Pulses {
    /// The interval between a busy worker's heartbeats.
    const PERIOD: Duration = Duration::from_secs(2);

    pub fn note(&self, now: Instant) {
        let (last, total) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        *total += last.replace(now).map_or(Self::PERIOD, |last| (now - last).min(Self::PERIOD));
    }

    pub fn total(&self) -> Duration {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_workers_that_compile_at_once_count_once_and_a_silence_does_not_count() {
        let (pulses, start) = (Pulses(Mutex::default()), Instant::now());
        (0..=1200).chain([5000]).for_each(|second| pulses.note(start + Duration::from_secs(second)));
        assert_eq!(pulses.total(), Duration::from_secs(1200) + 2 * Pulses::PERIOD);
    }
}
