//! A `.cu` file that holds its kernels and its launch plan, run on a GPU or emulated.

mod abi;
mod backend;
mod cache;
mod directives;
pub mod emulator;
pub mod gpu;
mod kernels;
mod staging;

use anyhow::{Context, Result, ensure};

use abi::{Address, Call, RECEIPT_FIELDS, RECEIPT_ROWS};
use backend::{Backend, Outcome, Trouble};
pub use directives::Directives;
use staging::Staging;

use super::{
    Answer, Batch, Cache, Dispatch, Function, Host, Masked, Options, Output, Pace, Profile, Sampler, Staged,
    Timer, Trace,
};
use crate::source::Source;

/// The text of a sampler, and what can be read off it.
pub struct Program {
    pub name: String,
    pub text: String,
    pub directives: Directives,
    pub kernels: std::collections::BTreeMap<String, String>,
}

impl Program {
    pub fn read(source: &Source) -> Result<Self> {
        let text = crate::text::decode(&source.tree[&source.entry]).replace("\r\n", "\n");
        let directives = Directives::parse(&text)?;
        let kernels = kernels::hashes(&text);
        ensure!(
            kernels.contains_key("plan"),
            "it has no `extern \"C\" __global__ void plan(Call, Plan*)`; `samplegate init cuda` writes a sampler to start from"
        );
        Ok(Self { name: source.entry.clone(), text, directives, kernels })
    }

    /// The text, with a name for compilers to put in their messages.
    fn labelled(&self, text: &str) -> String {
        format!("#line 1 \"{}\"\n{text}\n", self.name.replace(['\\', '"', '\n'], "_"))
    }
}

pub struct CudaSampler {
    program: Program,
    profile: Profile,
    device: Box<dyn Backend>,
    timed: Option<Timed>,
}

struct Timed {
    batch: Batch,
    staging: Staging,
    pristine: Address,
}

impl CudaSampler {
    pub fn load(source: &Source, host: &Host) -> Result<Self> {
        let program = Program::read(source)?;
        let (device, execution, build): (Box<dyn Backend>, _, _) = if gpu::is_chosen(host.device)? {
            let (gpu, execution, build) = gpu::Gpu::load(&program, host)?;
            (Box::new(gpu), execution, build)
        } else {
            let (emulator, build) = emulator::Emulator::load(&program)?;
            (Box::new(emulator), super::Execution::Emulated, build)
        };
        let Directives { semantics, abilities, .. } = program.directives;
        let kernels = program.kernels.clone();
        let profile = Profile { semantics, abilities, pace: Pace::Fast, execution, kernels, build };
        Ok(Self { program, profile, device, timed: None })
    }

    fn prepare(&mut self, batch: &Batch, draws: usize, options: &Options) -> Outcome<Staging> {
        self.timed = None;
        let receipts = options.receipts && !self.program.directives.receipts.is_empty();
        let staging = Staging::new(&mut *self.device, batch, draws, &Options { receipts, ..*options })?;
        match staging.launches.iter().find(|launch| !self.program.kernels.contains_key(&launch.kernel())) {
            None => Ok(staging),
            Some(launch) => {
                let detail = format!("the plan launches `{}`, and there is no such kernel", launch.kernel());
                Err(Trouble::fault(super::FaultKind::Exception, detail))
            }
        }
    }

    fn run(&mut self, batch: &Batch, draws: usize, options: &Options, trace: &mut Trace) -> Outcome<Staging> {
        trace.files.insert(self.program.name.clone());
        trace.launches.insert("plan".into(), 1);
        let staging = self.prepare(batch, draws, options)?;
        let device = &mut *self.device;
        let pristine = if options.queued > 0 { staging.keep_pristine(device)? } else { 0 };
        for repeat in 0..=options.queued {
            if repeat > 0 {
                device.copy(staging.logits.address, pristine, staging.logits.bytes)?;
            }
            for launch in &staging.launches {
                *trace.launches.entry(launch.kernel()).or_default() += 1;
                device.launch(launch, Call { step: launch.step, ..staging.call }, 0, options.thread_order)?;
            }
        }
        staging.check_untouched(device)?;
        if staging.call.receipts != 0 {
            let count = RECEIPT_FIELDS * RECEIPT_ROWS.min(batch.rows());
            let numbers = staging::read::<i32>(device, staging.call.receipts, count)?;
            let receipt = |row: &[i32]| -> Dispatch {
                let fields =
                    self.program.directives.receipts.iter().zip(row).filter(|(_, value)| **value != -1);
                fields.map(|(name, &value)| (name.clone(), value.into())).collect()
            };
            trace.receipts = numbers.chunks(RECEIPT_FIELDS).map(receipt).collect();
        }
        Ok(staging)
    }
}

fn answer<T>(outcome: Outcome<T>, trace: Trace) -> Result<Answer<T>> {
    match outcome {
        Ok(output) => Ok(Answer { output: Ok(output), trace }),
        Err(Trouble::Fault(fault)) => Ok(Answer { output: Err(fault), trace }),
        Err(Trouble::Setup(error)) => Err(error),
    }
}

impl Sampler for CudaSampler {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn mask(&mut self, batch: &Batch, options: &Options) -> Result<Answer<Masked>> {
        let mut trace = Trace::default();
        let ran = self.run(batch, 0, options, &mut trace);
        let logits = ran.and_then(|staging| staging.read_logits(&mut *self.device, batch));
        self.device.release();
        answer(logits.map(Masked), trace)
    }

    fn sample(&mut self, batch: &Batch, draws: usize, options: &Options) -> Result<Answer<Vec<i64>>> {
        let mut trace = Trace::default();
        let ran = self.run(batch, draws, options, &mut trace);
        let ids = ran.and_then(|staging| staging.read_ids(&mut *self.device));
        self.device.release();
        answer(ids, trace)
    }
}

const NO_STOPWATCH: &str = "an emulated kernel has no speed";
const NOT_STAGED: &str = "no batch is staged";

impl Timer for CudaSampler {
    fn stage(&mut self, batch: &Batch, function: Function) -> Result<Staged> {
        let draws = usize::from(function == Function::Sample);
        let staging = self.prepare(batch, draws, &Options::default()).map_err(Trouble::into_error)?;
        let pristine = staging.keep_pristine(&mut *self.device).map_err(Trouble::into_error)?;
        let stopwatch = self.device.stopwatch().context(NO_STOPWATCH)?;
        stopwatch.record(&staging.launches, staging.call).map_err(Trouble::into_error)?;
        let bandwidth = Some(stopwatch.bandwidth().map_err(Trouble::into_error)?);
        let peak_bytes = Some(staging.logits.bytes as u64 + staging.scratch_bytes);
        self.timed = Some(Timed { batch: batch.clone(), staging, pristine });
        Ok(Staged { graph: true, peak_bytes, bandwidth })
    }

    fn time(&mut self, cache: Cache) -> Result<f64> {
        let timed = self.timed.as_ref().context(NOT_STAGED)?;
        let stopwatch = self.device.stopwatch().context(NO_STOPWATCH)?;
        stopwatch.replay(timed.staging.logits, timed.pristine, cache).map_err(Trouble::into_error)
    }

    fn timed_output(&mut self) -> Result<Output> {
        let Timed { batch, staging, .. } = self.timed.take().context(NOT_STAGED)?;
        let device = &mut *self.device;
        let output = staging.check_untouched(device).and_then(|()| match staging.call.draws {
            0 => staging.read_logits(device, &batch).map(|logits| Output::Masked(Masked(logits))),
            _ => staging.read_ids(device).map(Output::Ids),
        });
        device.release();
        output.map_err(Trouble::into_error)
    }
}
