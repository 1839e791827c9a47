//! A libcuda and an NVML for tests, with no GPU behind them. It holds its caller to the rules of cuda.h, and runs
//! kernels on the PTX executor, under the limits of an sm_120 card.
//!
//! | Variable | Sets | Default |
//! |---|---|---|
//! | `STAND_IN_INIT_ERROR` | What `cuInit` returns | 0 |
//! | `STAND_IN_DRIVER` | The driver's CUDA version | 13000 |
//! | `STAND_IN_SMS` | The multiprocessors | 12 |
//! | `STAND_IN_MEMORY_MIB` | What one process may allocate | 16384 |
//! | `STAND_IN_FREE_MIB` | What NVML says is free | The same |
//! | `STAND_IN_THROTTLE` | NVML's reasons for throttling | 0 |
//! | `STAND_IN_CLOCK_STEP` | The MHz by which every other reading of the clock is lower | 0 |
//! | `STAND_IN_REWRITE` | `OLD=NEW` in all PTX that it loads: a card that differs from the executor | |
//!
//! `unsafe` here: it exports C functions. Each has the signature and the contract that NVIDIA's header gives it.
#![allow(unsafe_code, non_snake_case)]

mod device;
mod driver;
mod image;
mod nvml;

use std::ffi::c_char;

/// A real card's name, so that tests can check that a name alone is not taken as proof of a GPU.
const NAME: &str = "NVIDIA RTX PRO 6000";

/// samplegate looks for this symbol.
#[unsafe(export_name = "samplegate_stand_in")]
static IS_STAND_IN: i32 = 1;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(format!("STAND_IN_{name}")).map_or(default, |value| value.parse().expect("a number"))
}

fn memory_mib() -> u64 {
    setting("MEMORY_MIB", 16 << 10)
}

/// # Safety
/// `to` has room for `room` bytes.
unsafe fn write_text(text: &str, to: *mut c_char, room: usize) {
    assert!(text.len() < room);
    // SAFETY: the text and its NUL fit.
    unsafe { to.copy_from(format!("{text}\0").as_ptr().cast(), text.len() + 1) }
}
