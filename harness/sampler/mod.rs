//! The interface of a running sampler, and the worker processes that hold one.

pub mod cache;
pub mod card;
pub mod executor;
mod host;
mod profile;
pub mod python;
mod timer;
pub mod worker;

use anyhow::Result;
pub use host::{CardName, Device, Host};
pub use profile::{Build, Profile};
pub use timer::{Staged, Timer, WallClock};

use crate::call::{Answer, Call};

pub trait Sampler {
    fn profile(&self) -> &Profile;

    /// An `Err` is a set-up error, and ends the run. The sampler's own faults are reported in the answer.
    fn call(&mut self, call: Call) -> Result<Answer>;

    /// Makes the next call start with no memory of earlier ones.
    fn restart(&mut self) {}

    /// Answers in another process than the one that took the last call.
    fn call_in_new_worker(&mut self, call: Call) -> Result<Answer> {
        self.restart();
        self.call(call)
    }
}
