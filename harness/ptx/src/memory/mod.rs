//! Memory: the bytes of one allocation, and the device's global address space.

mod global;
mod region;

pub use global::{Memory, MemoryError};
pub(crate) use region::{Region, WRITTEN};
