//! The device interface of a CUDA sampler. The GPU, the PTX executor and the C++ emulator implement it.

use evidence::{Cache, Hazard, Launched, Options, ThreadOrder};

use super::abi::{Address, Arguments, Launch};
use crate::call::Fault;
use crate::sampler::executor::Size;

pub type Attempt<T = ()> = Result<T, Fault>;

/// Device memory, with guard regions of `before` and `after` bytes that a kernel must not write.
#[derive(Clone, Copy)]
pub struct Buffer {
    pub address: Address,
    pub bytes: usize,
    pub before: usize,
    pub after: usize,
}

/// Operations take effect in the order in which they are issued.
pub trait Backend {
    /// Configures the device for the next call.
    fn begin(&mut self, _options: &Options, _size: Size) {}
    /// Takes the hazards found since this method was last called.
    fn hazards(&mut self) -> Vec<Hazard> {
        Vec::new()
    }
    /// Takes the probe readings of an instrumented sampler, recorded since this method was last called.
    fn probes(&mut self) -> samplegate_ptx::Readings {
        Default::default()
    }
    /// Takes the executor's counts for each launch, if the call asked for counts.
    fn counted(&mut self) -> Vec<Launched> {
        Vec::new()
    }
    /// The SM count that the sampler is given. `claimed` is the count that the case asks for.
    fn multiprocessors(&self, claimed: Option<u32>) -> u32;
    fn allocate(&mut self, bytes: usize) -> Attempt<Buffer>;
    /// Allocates rows of `length` bytes, `stride` bytes apart. The gaps between rows are never accessed.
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
    /// Makes a new buffer behave as uninitialised memory.
    fn poison(&mut self, buffer: Buffer, order: ThreadOrder) -> Attempt {
        self.fill(buffer.address, poison(order), buffer.bytes)
    }
    /// `plan` is the second argument, which only the `plan` kernel takes.
    fn launch(&mut self, launch: &Launch, call: Arguments, plan: Address, order: ThreadOrder) -> Attempt;
    /// None for a device that is not a real GPU.
    fn stopwatch(&mut self) -> Option<&mut dyn Stopwatch>;
}

pub trait Stopwatch {
    /// Records the launches as a graph.
    fn record(&mut self, launches: &[Launch], call: Arguments) -> Attempt;
    /// Restores `logits` from `pristine`, replays the graph, and returns its time in microseconds.
    fn replay(&mut self, logits: Buffer, pristine: Address, cache: Cache) -> Attempt<f64>;
    /// The bandwidth of a large device copy, in bytes read plus written per second.
    fn bandwidth(&mut self) -> Attempt<f64>;
}

/// The byte that fills uninitialised memory. As a float it reads as huge, NaN, or tiny and negative. It differs between
/// thread orders, so a result that depends on it varies too.
pub fn poison(order: ThreadOrder) -> u8 {
    match order {
        ThreadOrder::Forward => 0x7f,
        ThreadOrder::Reversed => 0xff,
        ThreadOrder::Shuffled(_) => 0xa5,
    }
}
