//! Every kind of sampler behind one interface, each in a worker process.

mod batch;
mod call;
mod candle;
pub mod cuda;
mod host;
mod profile;
pub mod python;
pub mod reference;
mod timer;
pub mod worker;

use anyhow::{Result, bail};

pub use batch::{Batch, PADDING};
pub use call::{Answer, Fault, Masked, Output};
pub use evidence::build::Module;
pub use evidence::{Abilities, Cache, Dispatch, Execution, FaultKind, Function, Options, ThreadOrder, Trace};
pub use host::{Device, Host};
pub use profile::{Build, Pace, Profile};

use timer::WallClock;
pub use timer::{Staged, Timer};

use crate::source::{Kind, Source};

/// An `Err` is a fault of the set-up, and ends the run. What the sampler itself does wrong is a [`Fault`].
pub trait Sampler {
    fn profile(&self) -> &Profile;

    fn mask(&mut self, batch: &Batch, options: &Options) -> Result<Answer<Masked>>;

    /// `draws` token ids for each row, row after row.
    fn sample(&mut self, batch: &Batch, draws: usize, options: &Options) -> Result<Answer<Vec<i64>>>;

    /// Makes the next call start with no memory of earlier ones.
    fn restart(&mut self) {}

    /// Either function, by name. `draws` only matters to `sample`.
    fn call(
        &mut self,
        function: Function,
        batch: &Batch,
        draws: usize,
        options: &Options,
    ) -> Result<Answer<Output>> {
        Ok(match function {
            Function::Mask => self.mask(batch, options)?.map(Output::Masked),
            Function::Sample => self.sample(batch, draws, options)?.map(Output::Ids),
        })
    }
}

/// Starts a worker for `source`.
pub fn open(source: &Source, host: &Host) -> Result<worker::Worker> {
    match source.kind {
        Kind::Python | Kind::Vllm | Kind::Transformers => python::open(source, host),
        Kind::Cuda | Kind::Candle | Kind::Reference => worker::Worker::native(source, host),
    }
}

/// Loads a sampler into this process, which is a worker.
pub fn load_native(source: &Source, host: &Host) -> Result<Box<dyn Timer>> {
    Ok(match source.kind {
        Kind::Cuda => Box::new(cuda::CudaSampler::load(source, host)?),
        Kind::Candle => Box::new(WallClock::new(candle::Candle::default())),
        Kind::Reference => Box::new(WallClock::new(reference::Reference::default())),
        kind => bail!("a {kind:?} sampler does not run in a native worker"),
    })
}
