//! A loaded CUDA sampler: each call is staged, planned and launched on its device.

use anyhow::{Context, Result};
use evidence::{Cache, Dispatch, Execution, FaultKind, Function, Options};

use super::abi::{Address, Arguments, RECEIPT_FIELDS, RECEIPT_ROWS};
use super::backend::{Attempt, Backend};
use super::directives::Directives;
use super::executor::Executor;
use super::nvrtc::Nvrtc;
use super::staging::{self, Staging};
use super::{Program, emulator, gpu};
use crate::call::{Answer, Batch, Call, Fault, Output, Trace};
use crate::sampler::{Build, Device, Host, Profile, Sampler, Staged, Timer, card};
use crate::source::Source;
use crate::suite::Pace;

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

/// The GPU; or else the PTX executor; or, where there is no NVRTC to make PTX, the C++ emulator.
fn device_for(program: &Program, host: &Host) -> Result<(Box<dyn Backend>, Execution, Build)> {
    if card::is_chosen(host.device)? {
        let (gpu, execution, build) = gpu::Gpu::load(program, host)?;
        return Ok((Box::new(gpu), execution, build));
    }
    let nvrtc = (host.device != Device::Cpp)
        .then(|| Nvrtc::find(program.needs(host.card.architecture(), None), host));
    if let Some(Ok(nvrtc)) = nvrtc {
        let (executor, execution, build) = Executor::load(program, &nvrtc, host.card)?;
        return Ok((Box::new(executor), execution, build));
    }
    let loaded = emulator::Emulator::load(program, host.card);
    let (emulator, build) = match nvrtc {
        Some(Err(cause)) => loaded.with_context(|| {
            format!("the PTX executor is unavailable, since {cause}. The C++ emulator failed too")
        })?,
        _ => loaded?,
    };
    Ok((Box::new(emulator), Execution::Emulated, build))
}

impl CudaSampler {
    pub fn load(source: &Source, host: &Host) -> Result<Self> {
        let program = Program::read(source)?;
        let (device, execution, build) = device_for(&program, host)?;
        let Directives { semantics, abilities, .. } = program.directives;
        let kernels = program.kernels.clone();
        let profile = Profile { kernels, build, ..Profile::new(semantics, abilities, Pace::Fast, execution) };
        Ok(Self { program, profile, device, timed: None })
    }

    fn prepare(&mut self, batch: &Batch, draws: usize, options: &Options) -> Attempt<Staging> {
        self.timed = None;
        let receipts = options.receipts && !self.program.directives.receipts.is_empty();
        let staging =
            Staging::new(&mut *self.device, batch, draws, &Options { receipts, ..options.clone() })?;
        match staging.launches.iter().find(|launch| !self.program.kernels.contains_key(&launch.kernel())) {
            None => Ok(staging),
            Some(launch) => {
                let detail = format!("the plan launches `{}`, and there is no such kernel", launch.kernel());
                Err(Fault::new(FaultKind::Exception, detail))
            }
        }
    }

    fn run(&mut self, batch: &Batch, draws: usize, options: &Options, trace: &mut Trace) -> Attempt<Staging> {
        trace.files.insert(self.program.name.clone());
        trace.activity.launches.insert("plan".into(), 1);
        let staging = self.prepare(batch, draws, options)?;
        let device = &mut *self.device;
        let pristine = if options.queued > 0 { staging.keep_pristine(device)? } else { 0 };
        for repeat in 0..=options.queued {
            if repeat > 0 {
                device.copy(staging.logits.address, pristine, staging.logits.bytes)?;
            }
            for launch in &staging.launches {
                *trace.activity.launches.entry(launch.kernel()).or_default() += 1;
                device.launch(
                    launch,
                    Arguments { step: launch.step, ..staging.call },
                    0,
                    options.thread_order,
                )?;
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
            trace.activity.receipts = numbers.chunks(RECEIPT_FIELDS).map(receipt).collect();
        }
        Ok(staging)
    }
}

impl Sampler for CudaSampler {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn call(&mut self, Call { function, batch, draws, options }: Call) -> Result<Answer> {
        let (mut trace, draws) = (Trace::default(), if function == Function::Sample { draws } else { 0 });
        let ran = self.run(batch, draws, options, &mut trace);
        let output = ran.and_then(|staging| staging.read_output(&mut *self.device, batch));
        self.device.release();
        trace.absorb(Trace {
            hazards: self.device.hazards(),
            probes: self.device.probes(),
            ..Trace::default()
        });
        trace.cost.launches = self.device.counted();
        Ok(Answer { output, trace })
    }
}

const NO_STOPWATCH: &str = "an emulated kernel cannot be timed";
const NOT_STAGED: &str = "no batch is staged";

impl Timer for CudaSampler {
    fn stage(&mut self, batch: &Batch, function: Function) -> Result<Staged> {
        let draws = usize::from(function == Function::Sample);
        let staging = self.prepare(batch, draws, &Options::default())?;
        let pristine = staging.keep_pristine(&mut *self.device)?;
        let stopwatch = self.device.stopwatch().context(NO_STOPWATCH)?;
        stopwatch.record(&staging.launches, staging.call)?;
        let bandwidth = Some(stopwatch.bandwidth()?);
        let peak_bytes = Some(staging.logits.bytes as u64 + staging.scratch_bytes);
        self.timed = Some(Timed { batch: batch.clone(), staging, pristine });
        Ok(Staged { graph: true, peak_bytes, bandwidth, ..Staged::default() })
    }

    fn time(&mut self, cache: Cache) -> Result<f64> {
        let timed = self.timed.as_ref().context(NOT_STAGED)?;
        let stopwatch = self.device.stopwatch().context(NO_STOPWATCH)?;
        Ok(stopwatch.replay(timed.staging.logits, timed.pristine, cache)?)
    }

    fn timed_output(&mut self) -> Result<Output> {
        let Timed { batch, staging, .. } = self.timed.take().context(NOT_STAGED)?;
        let device = &mut *self.device;
        let output = staging.check_untouched(device).and_then(|()| staging.read_output(device, &batch));
        device.release();
        Ok(output?)
    }
}
