//! Runs the PTX that NVRTC, nvcc and Triton emit on a CPU. It reports data races, uses of uninitialised
//! memory, out-of-bounds accesses, and the source lines that ran.
//!
//! ```
//! use samplegate_ptx::{Card, Device, Launch, Module, Options};
//!
//! let module = Module::parse(
//!     ".version 8.0 .target sm_90 .address_size 64
//!      .visible .entry iota(.param .u64 out) {
//!          .reg .b32 %id;
//!          .reg .b64 %address;
//!          mov.u32 %id, %tid.x;
//!          ld.param.u64 %address, [out];
//!          mad.wide.u32 %address, %id, 1, %address;
//!          st.global.u8 [%address], %id;
//!      }",
//! )?;
//! let mut device = Device::new(Card::default());
//! let out = device.memory.allocate(4);
//! let launch = Launch::new([1, 1, 1], [4, 1, 1]).param(out.to_le_bytes());
//! let report = device.launch(&module.kernel("iota")?, &launch, &Options::default())?;
//!
//! assert!(report.fault.is_none() && report.hazards.is_empty());
//! assert_eq!(device.memory.read(out, 4)?, [0, 1, 2, 3]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Four things can go wrong, and each has its own type:
//!
//! | Type | Meaning |
//! |---|---|
//! | [`Error`] | The PTX is malformed, or uses something that is not modelled |
//! | [`Refusal`] | The card would not start the launch |
//! | [`Fault`] | The kernel started and could not finish |
//! | [`Hazard`] | The kernel did something undefined, and went on |
//!
//! A launch is single-threaded and deterministic: the same memory, launch and options give the same report.

mod card;
mod check;
mod coverage;
mod decode;
mod device;
mod error;
mod kernel;
mod lanes;
mod launch;
mod link;
mod machine;
mod memo;
mod memory;
mod module;
mod numeric;
mod probe;
mod program;
mod report;
mod signature;
mod simd;
mod source;
mod syntax;

pub use card::{Card, Footprint};
pub use coverage::{Comparison, Coverage, Number, Operands, Sides, Site};
pub use device::Device;
pub use error::Error;
pub use kernel::Kernel;
pub use launch::{Dim3, Launch, Observe, Options, Refusal, Schedule};
pub use memory::{Memory, MemoryError};
pub use module::Module;
pub use probe::{Reading, Readings};
pub use report::{Access, AccessKind, Counts, Fault, FaultKind, Hazard, HazardKind, Report, Space, Thread};
pub use signature::{Param, Signature};
pub use source::{Frame, Location};
