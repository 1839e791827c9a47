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

use crate::call::{Answer, Call, VerifyCall};

pub trait Sampler {
    fn profile(&self) -> &Profile;

    /// An `Err` is a set-up error, and ends the run. The sampler's own faults are reported in the answer.
    fn call(&mut self, call: Call) -> Result<Answer>;

    /// The same, for a verifier of drafts that its profile declares.
    fn verify(&mut self, call: VerifyCall) -> Result<Answer> {
        anyhow::bail!("the sampler has no verifier `{}`", call.verifier)
    }

    /// Makes the next call start with no memory of earlier ones.
    fn restart(&mut self) {}

    /// Answers in another process than the one that took the last call.
    fn call_in_new_worker(&mut self, call: Call) -> Result<Answer> {
        self.restart();
        self.call(call)
    }
}
