//! Runs a whole launch.
//!
//! A cluster runs to completion, which keeps its registers in cache. Others start beside it only when it
//! spins, up to the GPU's occupancy limit.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use super::cluster::{Cluster, Stop};
use super::geometry::{Geometry, volume};
use super::log::Log;
use super::observer::Observer;
use super::order::Order;
use super::run::{BufferUse, Latest, Run, Staging};
use crate::check::Detector;
use crate::lanes::Lanes;
use crate::launch::Options;
use crate::memo::{Cause, Memo, Touched};
use crate::memory::{Memory, Region};
use crate::program::{Program, Uniform};
use crate::report::{Counts, Fault, FaultKind, Report};

/// Finished clusters kept for their allocations.
const MAX_SPARE: usize = 16;

/// Allocations reused across launches. No value in them carries over.
#[derive(Default)]
pub struct Machine {
    spare: Vec<Cluster>,
    detector: Detector,
    pub memo: Option<Memo>,
}

impl Machine {
    /// `globals` has the address of each of the program's variables.
    pub fn launch(
        &mut self,
        program: &Arc<Program>,
        geometry: Geometry,
        params: &[Vec<u8>],
        globals: &[u64],
        memory: &mut Memory,
        options: Options,
    ) -> Report {
        let params = param_space(program, params);
        let uniforms = program.uniforms.iter().map(|&uniform| match uniform {
            Uniform::Literal(word) => word,
            Uniform::Param(offset) => params.get(offset as usize, 4),
            Uniform::Global { index, offset, high } => {
                (globals[index].wrapping_add_signed(offset) >> if high { 32 } else { 0 }) as u32
            }
        });
        let (uniforms, poison) = (uniforms.collect(), memory.poison());
        let all_params = Some(params.words.clone());
        let mut cause =
            Cause { program: program.clone(), geometry, options, uniforms, params: all_params, poison };
        if let Some(report) = self.memo.as_mut().and_then(|memo| memo.repeat(&cause, memory)) {
            return report;
        }
        if options.check {
            self.detector.reset(volume(geometry.grid));
            self.spare.iter_mut().for_each(Cluster::forget_shadows);
        }
        let mut run = Run {
            program,
            geometry,
            options,
            order: Order::new(options.schedule),
            uniforms: cause.uniforms.iter().copied().map(Lanes::splat).collect(),
            params,
            buffers: vec![BufferUse::default(); memory.buffers.len()],
            latest: vec![Latest::NOWHERE; program.sites.len()],
            memory,
            detector: &mut self.detector,
            copied_taint: HashMap::new(),
            staging: Staging::default(),
            log: Log::new(program),
            observer: Observer::new(program, options.observe),
            is_routine: vec![false; program.instructions.len()],
            is_memorable: self.memo.is_some(),
            has_addressed_params: false,
            probes: Default::default(),
            counts: Counts::default(),
            approximate: false,
            races_incomplete: false,
            progress: 1,
            global_progress: 0,
        };
        let fault = run_clusters(&mut run, &mut self.spare).err().map(|fault| *fault);
        self.spare.truncate(MAX_SPARE);

        let stored = run.memory.buffers.iter().zip(&run.buffers).filter(|(_, usage)| usage.is_stored_to);
        let report = Report {
            fault,
            stored: stored.map(|(buffer, _)| buffer.address).collect(),
            hazards: run.log.hazards,
            counts: run.counts,
            coverage: run.observer.map(|observer| observer.finish(program)).unwrap_or_default(),
            probes: run.probes,
            approximate: run.approximate,
            races_incomplete: run.races_incomplete || options.check && run.detector.history.is_full(),
        };
        if let Some(memo) = self.memo.as_mut().filter(|_| run.is_memorable)
            && let Some(touched) = touched(run.memory, run.buffers, &report)
        {
            cause.params.take_if(|_| !run.has_addressed_params);
            memo.keep(cause, touched, report.clone());
        }
        report
    }
}

/// Copies of the buffers that a launch touched, if the memo wants it.
fn touched(memory: &mut Memory, uses: Vec<BufferUse>, report: &Report) -> Option<Vec<Touched>> {
    let touched: Vec<_> = memory.buffers.iter_mut().zip(uses).filter(|(_, usage)| usage.is_touched).collect();
    let bytes = touched.iter().map(|(buffer, _)| buffer.region.len).sum();
    let copies = touched.into_iter().map(|(buffer, usage)| {
        let (address, now) = (buffer.address, buffer.snapshot());
        match usage.before {
            Some(before) => Touched { address, before, after: Some(now) },
            None => Touched { address, before: now, after: None },
        }
    });
    Memo::wants(report, bytes).then(|| copies.collect())
}

fn param_space(program: &Program, values: &[Vec<u8>]) -> Region {
    let params = &program.signature.params;
    let len = params.last().map_or(0, |last| last.offset + last.size);
    let mut region = Region::new(len, 0);
    region.fill(0..len, 0);
    params.iter().zip(values).for_each(|(param, bytes)| region.write(param.offset, bytes));
    region
}

fn run_clusters(run: &mut Run<'_>, spare: &mut Vec<Cluster>) -> Result<(), Box<Fault>> {
    let (total, capacity) = (volume(run.geometry.clusters()), run.geometry.resident_clusters as usize);
    let mut resident = VecDeque::new();
    let (mut started, mut wanted) = (0, run.order.overlap());
    // The instructions spent spinning since the last change that another cluster could see.
    let mut idle = 0;
    loop {
        while started < total && resident.len() < wanted.min(capacity) {
            let mut cluster = spare.pop().unwrap_or_default();
            cluster.start(started, run);
            resident.push_back(cluster);
            started += 1;
        }
        if resident.is_empty() {
            return Ok(());
        }

        let (before, global_progress) = (run.counts.warp_instructions, run.global_progress);
        let (mut spinning, mut any_finished) = (0, false);
        for _ in 0..resident.len() {
            let Some(mut cluster) = resident.pop_front() else { break };
            let stop = cluster.run(run)?;
            spinning += usize::from(stop == Stop::Spinning);
            any_finished |= stop == Stop::Finished;
            if stop == Stop::Finished { spare.push(cluster) } else { resident.push_back(cluster) }
        }
        if any_finished || run.global_progress != global_progress {
            idle = 0;
        }
        if any_finished {
            wanted = run.order.overlap().max(resident.len());
        } else if started < total && resident.len() < capacity {
            wanted += if spinning > 0 { wanted.div_ceil(2) } else { 0 };
        } else {
            idle += if spinning == resident.len() { run.counts.warp_instructions - before } else { 0 };
            let is_stuck = resident.iter().all(|cluster| cluster.is_stuck(run.progress));
            if is_stuck || idle > run.options.budget {
                let ranks = u64::from(run.geometry.ranks());
                let kind = match is_stuck {
                    _ if started < total => {
                        FaultKind::Residency { resident: capacity as u64 * ranks, blocks: total * ranks }
                    }
                    true => FaultKind::Deadlock,
                    false => FaultKind::Hang { budget: run.options.budget },
                };
                return Err(resident[0].fault(kind, run));
            }
        }
    }
}
