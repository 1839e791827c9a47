//! Every kind of sampler behind one interface, each in a worker process.

mod batch;
mod call;
mod host;
mod profile;
pub mod worker;

use anyhow::{Result, bail};

pub use batch::{Batch, PADDING};
pub use call::{Answer, Fault, FaultKind, Masked, Options, Receipt, ThreadOrder, Trace};
pub use host::{Device, Host};
pub use profile::{Abilities, Build, Execution, Module, Pace, Profile};

use crate::source::Source;

/// An `Err` is a fault of the set-up, and ends the run. What the sampler itself does wrong is a [`Fault`].
pub trait Sampler {
    fn profile(&self) -> &Profile;

    fn mask(&mut self, batch: &Batch, options: &Options) -> Result<Answer<Masked>>;

    /// `draws` token ids for each row, row after row.
    fn sample(&mut self, batch: &Batch, draws: usize, options: &Options) -> Result<Answer<Vec<i64>>>;
}

/// Starts a worker for `source`.
pub fn open(source: &Source, host: &Host) -> Result<worker::Worker> {
    worker::Worker::native(source, host)
}

/// Loads a sampler into this process, which is a worker.
pub fn load_native(source: &Source, _device: Device) -> Result<Box<dyn Sampler>> {
    match source.kind {
        kind => bail!("a {kind:?} sampler does not run in a native worker"),
    }
}
