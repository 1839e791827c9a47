//! The functions of nvml.h that samplegate needs.

use std::ffi::c_char;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::driver::export;
use crate::{NAME, memory_mib, setting, write_text};

/// `nvmlMemory_v2_t`
#[repr(C)]
struct Memory {
    version: u32,
    total: u64,
    reserved: u64,
    free: u64,
    used: u64,
}

fn give<T>(to: &mut T, value: T) -> i32 {
    *to = value;
    0
}

export! {
    fn nvmlInit_v2() { 0 }
    fn nvmlShutdown() { 0 }
    fn nvmlSystemGetDriverVersion(version: *mut c_char, room: u32) {
        // SAFETY: the caller gives the room.
        unsafe { write_text("580.00", version, room as usize) };
        0
    }
    fn nvmlDeviceGetHandleByPciBusId_v2(_: *const c_char, device: &mut usize) { give(device, 1) }
    fn nvmlDeviceGetName(_: usize, name: *mut c_char, room: u32) {
        // SAFETY: the caller gives the room.
        unsafe { write_text(NAME, name, room as usize) };
        0
    }
    fn nvmlDeviceGetCurrentClocksThrottleReasons(_: usize, reasons: &mut u64) { give(reasons, setting("THROTTLE", 0)) }
    fn nvmlDeviceGetClockInfo(_: usize, _: u32, megahertz: &mut u32) {
        static READINGS: AtomicU64 = AtomicU64::new(0);
        give(megahertz, (2000 - READINGS.fetch_add(1, Relaxed) % 2 * setting("CLOCK_STEP", 0)) as u32)
    }
    fn nvmlDeviceGetMemoryInfo_v2(_: usize, memory: &mut Memory) {
        let (total, free) = (96 << 30, setting("FREE_MIB", memory_mib()) << 20);
        give(memory, Memory { version: memory.version, total, reserved: 0, free, used: total - free })
    }
}
