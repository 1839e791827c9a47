//! Collects the probes of an instrumented sampler, which the emulator runs as host code.

use std::sync::{Mutex, PoisonError};

use samplegate_ptx::Readings;

/// `samplegate_probe_hook` of lines/probes.h.
pub type Hook = extern "C" fn(u32, i32, f64, f64);

static READINGS: Mutex<Readings> = Mutex::new(Readings(std::collections::BTreeMap::new()));

pub extern "C" fn record(probe: u32, outcome: i32, left: f64, right: f64) {
    READINGS.lock().unwrap_or_else(PoisonError::into_inner).entry(probe).record(outcome != 0, [left, right]);
}

pub fn take() -> Readings {
    std::mem::take(&mut READINGS.lock().unwrap_or_else(PoisonError::into_inner))
}
