//! What a device must do to run a CUDA sampler. The GPU, the PTX executor and the C++ emulator all do it.

use evidence::{Cache, Hazard, Launched, Options, ThreadOrder};

use super::abi::{Address, Arguments, Launch};
use crate::call::Fault;
use crate::sampler::executor::Size;

pub type Attempt<T = ()> = Result<T, Fault>;

/// Device memory, with margins that belong to nothing and so must never change.
#[derive(Clone, Copy)]
pub struct Buffer {
    pub address: Address,
    pub bytes: usize,
    pub before: usize,
    pub after: usize,
}

/// Operations take effect in the order in which they are issued.
pub trait Backend {
    /// Tells of the call that comes next.
    fn begin(&mut self, _options: &Options, _size: Size) {}
    /// Those of the launches since the last time that it was asked.
    fn hazards(&mut self) -> Vec<Hazard> {
        Vec::new()
    }
    /// Likewise, of an instrumented sampler.
    fn probes(&mut self) -> samplegate_ptx::Readings {
        Default::default()
    }
    /// The same launches, where the call asked to be counted.
    fn counted(&mut self) -> Vec<Launched> {
        Vec::new()
    }
    /// What the sampler is told. `claimed` is what the case asks for.
    fn multiprocessors(&self, claimed: Option<u32>) -> u32;
    fn allocate(&mut self, bytes: usize) -> Attempt<Buffer>;
    /// Rows of `length` bytes, `stride` apart. Nothing touches what lies between them.
    fn allocate_rows(&mut self, rows: usize, length: usize, stride: usize) -> Attempt<Buffer> {
        self.allocate((rows - 1) * stride + length)
    }
    /// Frees every buffer.
    fn release(&mut self);
    fn upload(&mut self, to: Address, bytes: &[u8]) -> Attempt;
    /// Waits for all earlier work.
    fn download(&mut self, from: Address, bytes: &mut [u8]) -> Attempt;
    fn copy(&mut self, to: Address, from: Address, bytes: usize) -> Attempt;
    fn fill(&mut self, to: Address, value: u8, bytes: usize) -> Attempt;
    /// Leaves a new buffer as memory that nothing has written.
    fn poison(&mut self, buffer: Buffer, order: ThreadOrder) -> Attempt {
        self.fill(buffer.address, poison(order), buffer.bytes)
    }
    /// `plan` is the second argument, which only the `plan` kernel takes.
    fn launch(&mut self, launch: &Launch, call: Arguments, plan: Address, order: ThreadOrder) -> Attempt;
    /// None where a time would mean nothing.
    fn stopwatch(&mut self) -> Option<&mut dyn Stopwatch>;
}

pub trait Stopwatch {
    /// Records the launches as a graph.
    fn record(&mut self, launches: &[Launch], call: Arguments) -> Attempt;
    /// Restores `logits` from `pristine`, then replays the graph. In microseconds.
    fn replay(&mut self, logits: Buffer, pristine: Address, cache: Cache) -> Attempt<f64>;
    /// Bytes read and written in a second, by a large copy.
    fn bandwidth(&mut self) -> Attempt<f64>;
}

/// What uninitialised memory holds: a huge float, a NaN, or a tiny negative one. It differs between thread
/// orders, so that a result that depends on it does too.
pub fn poison(order: ThreadOrder) -> u8 {
    match order {
        ThreadOrder::Forward => 0x7f,
        ThreadOrder::Reversed => 0xff,
        ThreadOrder::Shuffled(_) => 0xa5,
    }
}
