//! Timing with device events, around the replay of a graph.

use cudarc::driver::{result as driver, sys};
use evidence::{Cache, FaultKind, ThreadOrder};

use super::Gpu;
use crate::call::Fault;
use crate::engines::cuda::abi::{Address, Arguments, Launch};
use crate::engines::cuda::backend::{Attempt, Backend, Buffer, Stopwatch};

pub struct Bench {
    graph: sys::CUgraphExec,
    start: sys::CUevent,
    stop: sys::CUevent,
    /// Several times the size of the L2 cache, so that writing it evicts all else.
    sweep: Buffer,
}

impl Gpu {
    fn bench(&self) -> Attempt<&Bench> {
        self.bench.as_ref().ok_or_else(|| Fault::new(FaultKind::Exception, "no graph is recorded"))
    }

    fn microseconds(&mut self, work: impl FnOnce(&mut Self) -> Attempt) -> Attempt<f64> {
        let &Bench { start, stop, .. } = self.bench()?;
        type ElapsedTime = unsafe extern "C" fn(*mut f32, sys::CUevent, sys::CUevent) -> sys::CUresult;
        let mut milliseconds = 0.0;
        // SAFETY: the events and the stream are live, and the signature is that of cuda.h.
        unsafe {
            // cudarc would call `cuEventElapsedTime_v2`, which drivers before CUDA 12.8 lack.
            let elapsed = sys::culib().get::<ElapsedTime>("cuEventElapsedTime");
            let elapsed = elapsed.map_err(|error| Fault::new(FaultKind::Machine, error.to_string()))?;
            driver::event::record(start, self.queue.stream)?;
            work(self)?;
            driver::event::record(stop, self.queue.stream)?;
            driver::event::synchronize(stop)?;
            elapsed(&raw mut milliseconds, start, stop).result()?;
        }
        Ok(1e3 * f64::from(milliseconds))
    }
}

impl Stopwatch for Gpu {
    fn record(&mut self, launches: &[Launch], call: Arguments) -> Attempt {
        let sweep = self.allocate(4 * self.l2_bytes)?;
        self.synchronize()?;
        // SAFETY: the stream is live and idle, and each handle is destroyed once, after its last use.
        unsafe {
            if let Some(old) = self.bench.take() {
                driver::graph::exec_destroy(old.graph)?;
                driver::event::destroy(old.start)?;
                driver::event::destroy(old.stop)?;
            }
            driver::stream::begin_capture(
                self.queue.stream,
                sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED,
            )?;
            for launch in launches {
                self.launch(launch, Arguments { step: launch.step, ..call }, 0, ThreadOrder::Forward)?;
            }
            let captured = driver::stream::end_capture(self.queue.stream)?;
            let graph = driver::graph::instantiate(captured, sys::CUgraphInstantiate_flags(0))?;
            driver::graph::destroy(captured)?;
            let event = || driver::event::create(sys::CUevent_flags::CU_EVENT_DEFAULT);
            self.bench = Some(Bench { graph, start: event()?, stop: event()?, sweep });
        }
        Ok(())
    }

    fn replay(&mut self, logits: Buffer, pristine: Address, cache: Cache) -> Attempt<f64> {
        let &Bench { graph, sweep, .. } = self.bench()?;
        // Filling the sweep buffer also keeps the GPU busy while the host queues the rest, so no launch gap is timed.
        // L2 holds whatever was written last: the logits (hot) or the sweep buffer (cold).
        self.fill(sweep.address, 0, sweep.bytes)?;
        self.copy(logits.address, pristine, logits.bytes)?;
        if cache == Cache::Cold {
            self.fill(sweep.address, 1, sweep.bytes)?;
        }
        // SAFETY: the graph, and the buffers that it names, are live.
        self.microseconds(|gpu| Ok(unsafe { driver::graph::launch(graph, gpu.queue.stream) }?))
    }

    fn bandwidth(&mut self) -> Attempt<f64> {
        let sweep = self.bench()?.sweep;
        let half = sweep.bytes / 2;
        let mut fastest = f64::INFINITY;
        for _ in 0..5 {
            self.fill(sweep.address, 0, sweep.bytes)?;
            fastest = fastest
                .min(self.microseconds(|gpu| gpu.copy(sweep.address, sweep.address + half as u64, half))?);
        }
        Ok(2.0 * half as f64 / (1e-6 * fastest))
    }
}
