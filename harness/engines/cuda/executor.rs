//! Runs NVRTC's PTX on the CPU, under the limits of a card, and sees races and misuse of memory.

use anyhow::{Result, anyhow};
use bytemuck::bytes_of;
use evidence::{Execution, FaultKind, Hazard, Launched, Options, SourceLine, ThreadOrder};
use samplegate_ptx::{self as ptx, Card, Frame, Memory, MemoryError};

use super::Program;
use super::abi::{Address, Arguments, Launch};
use super::backend::{Attempt, Backend, Buffer, Stopwatch, poison};
use super::nvrtc::Nvrtc;
use crate::call::Fault;
use crate::sampler::Build;
use crate::sampler::executor::{Size, cost, findings, schedule};

pub struct Executor {
    card: Card,
    device: ptx::Device,
    module: ptx::Module,
    file: String,
    how: ptx::Options,
    buffers: Vec<Address>,
    hazards: Vec<Hazard>,
    probes: ptx::Readings,
    counted: Vec<Launched>,
}

impl From<MemoryError> for Fault {
    fn from(error: MemoryError) -> Self {
        Self::new(FaultKind::Machine, error.to_string())
    }
}

impl Executor {
    pub fn load(program: &Program, nvrtc: &Nvrtc, card: Card) -> Result<(Self, Execution, Build)> {
        let (text, build) = nvrtc.ptx(program, card.architecture())?;
        let module = ptx::Module::parse(text)
            .map_err(|error| anyhow!("the executor cannot read NVRTC's PTX: {error}"))?;
        let execution = Execution::Executor {
            card: card.name.into(),
            architecture: format!("sm_{}", card.architecture()),
        };
        let (device, file, how) =
            (ptx::Device::with_memo(card), program.name.clone(), ptx::Options::default());
        Ok((
            Self {
                card,
                device,
                module,
                file,
                how,
                buffers: Vec::new(),
                hazards: Vec::new(),
                probes: Default::default(),
                counted: Vec::new(),
            },
            execution,
            build,
        ))
    }
}

impl Backend for Executor {
    fn begin(&mut self, options: &Options, size: Size) {
        self.device.card.sm_count = self.multiprocessors(options.multiprocessors);
        self.device.memory.set_poison(u32::from_ne_bytes([poison(options.thread_order); 4]));
        self.how = ptx::Options {
            schedule: schedule(options.thread_order),
            check: options.checkers,
            budget: size.budget(),
            count_traffic: options.counted,
            ..self.how
        };
    }

    fn hazards(&mut self) -> Vec<Hazard> {
        std::mem::take(&mut self.hazards)
    }

    fn counted(&mut self) -> Vec<Launched> {
        std::mem::take(&mut self.counted)
    }

    fn probes(&mut self) -> ptx::Readings {
        std::mem::take(&mut self.probes)
    }

    fn multiprocessors(&self, claimed: Option<u32>) -> u32 {
        claimed.unwrap_or(self.card.sm_count)
    }

    /// Buffers need no guard regions, since the executor checks every access.
    fn allocate(&mut self, bytes: usize) -> Attempt<Buffer> {
        if bytes > Memory::MAX_BUFFER {
            return Err(Fault::new(
                FaultKind::Unmodelled,
                format!("a buffer of {bytes} bytes is over its limit of 4 GiB"),
            ));
        }
        let address = *self.buffers.push_mut(self.device.memory.allocate(bytes));
        Ok(Buffer { address, bytes, before: 0, after: 0 })
    }

    /// If the rows span more than the largest buffer, each gets its own buffer, so that the gaps take no memory.
    fn allocate_rows(&mut self, rows: usize, length: usize, stride: usize) -> Attempt<Buffer> {
        let bytes = (rows - 1) * stride + length;
        if bytes <= Memory::MAX_BUFFER {
            return self.allocate(bytes);
        }
        let first = self.allocate(length)?;
        for address in (1..rows).map(|row| first.address + (row * stride) as u64) {
            self.device.memory.allocate_at(address, length)?;
            self.buffers.push(address);
        }
        Ok(Buffer { bytes, ..first })
    }

    fn release(&mut self) {
        self.buffers.drain(..).for_each(|address| _ = self.device.memory.free(address));
    }

    fn upload(&mut self, to: Address, bytes: &[u8]) -> Attempt {
        Ok(self.device.memory.write(to, bytes)?)
    }

    fn download(&mut self, from: Address, bytes: &mut [u8]) -> Attempt {
        if bytes.is_empty() { Ok(()) } else { Ok(self.device.memory.read_into(from, bytes)?) }
    }

    fn copy(&mut self, to: Address, from: Address, bytes: usize) -> Attempt {
        self.upload(to, &self.device.memory.read(from, bytes)?)
    }

    fn fill(&mut self, to: Address, value: u8, bytes: usize) -> Attempt {
        if bytes == 0 { Ok(()) } else { Ok(self.device.memory.fill(to, bytes, value)?) }
    }

    fn poison(&mut self, _new: Buffer, _order: ThreadOrder) -> Attempt {
        Ok(())
    }

    fn launch(&mut self, launch: &Launch, call: Arguments, plan: Address, _order: ThreadOrder) -> Attempt {
        let name = launch.kernel();
        let kernel = self.module.kernel(&name).map_err(|error| match error {
            ptx::Error::NoSuchKernel(_) => {
                Fault::new(FaultKind::Exception, format!("the kernel `{name}` is not `extern \"C\"`"))
            }
            error => findings::undecoded(&error),
        })?;
        let params = [bytes_of(&call), bytes_of(&plan)].into_iter().take(kernel.signature().params.len());
        let launch = ptx::Launch {
            dynamic_shared: launch.shared_bytes,
            max_dynamic_shared: Some(launch.shared_bytes),
            params: params.map(<[u8]>::to_vec).collect(),
            ..ptx::Launch::new(launch.grid, [launch.threads, 1, 1])
        };
        let report = self
            .device
            .launch(&kernel, &launch, &self.how)
            .map_err(|refusal| findings::refused(&name, &refusal))?;
        // The `plan` kernel only tells the harness what to launch, so it does not count towards a call's cost.
        if self.how.count_traffic && name != "plan" {
            self.counted.push(cost::of_launch(&name, &self.device.card, &kernel, &launch, report.counts));
        }
        self.probes.merge(&report.probes);
        let locate = |frame: &Frame| {
            frame
                .file
                .ends_with(Program::LABEL)
                .then(|| SourceLine { file: self.file.clone(), line: frame.line })
        };
        findings::of_launch(&name, &report, &locate, &mut self.hazards).map_or(Ok(()), Err)
    }

    fn stopwatch(&mut self) -> Option<&mut dyn Stopwatch> {
        None
    }
}
