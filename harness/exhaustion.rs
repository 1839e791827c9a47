//! Distinguishes running out of memory or threads, which is a machine fault, from a bug in the harness.
//!
//! `unsafe` here: an allocator that forwards every call to the system's, and a signal handler.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use signal_hook::consts::SIGABRT;

/// A worker that ends with these words is known to have run out of memory.
pub const MESSAGE: &str = "cannot allocate memory or start a thread: the machine has no room for samplegate";

/// Panic messages of the standard library and Rayon when a thread cannot be spawned.
const NO_THREAD: [&str; 3] = ["failed to spawn thread", "ThreadPoolBuildError", "alternative stack"];
/// How long the SIGABRT handler waits for another thread to kill the workers and remove the scratch folders.
const TIME_TO_CLEAN_UP: Duration = Duration::from_secs(2);

static HAS_HAPPENED: AtomicBool = AtomicBool::new(false);

struct Watched;

#[global_allocator]
static ALLOCATOR: Watched = Watched;

#[inline]
fn watched(pointer: *mut u8) -> *mut u8 {
    if pointer.is_null() {
        HAS_HAPPENED.store(true, Relaxed);
    }
    pointer
}

// SAFETY: each method hands its arguments to `System`, and its result back.
unsafe impl GlobalAlloc for Watched {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract is the same.
        watched(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract is the same.
        watched(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's contract is the same.
        watched(unsafe { System.realloc(pointer, layout, size) })
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's contract is the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

pub fn has_happened() -> bool {
    HAS_HAPPENED.load(Relaxed)
}

/// Whether this panic, or an earlier one, was caused by running out of memory or threads.
pub fn explains_panic(message: &str) -> bool {
    HAS_HAPPENED.fetch_or(NO_THREAD.iter().any(|words| message.contains(words)), Relaxed);
    has_happened()
}

pub fn explains(error: &anyhow::Error) -> bool {
    error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .any(|io| io.kind() == ErrorKind::OutOfMemory)
}

/// Rust aborts when an allocation fails. This turns that abort into an exit with `code`.
pub fn exit_with(code: i32) -> io::Result<()> {
    let on_abort = move || {
        if has_happened() {
            for words in ["error: ", MESSAGE, "\n"] {
                let _ = rustix::io::write(rustix::stdio::stderr(), words.as_bytes());
            }
            std::thread::sleep(TIME_TO_CLEAN_UP);
            signal_hook::low_level::exit(code);
        }
    };
    // SAFETY: `write`, `nanosleep` and `_exit` are safe in a signal handler, and nothing allocates.
    unsafe { signal_hook::low_level::register(SIGABRT, on_abort) }.map(drop)
}
