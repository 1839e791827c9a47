//! What can be said of a sampler without a clock: its launches, and each kernel's resources.

use std::collections::BTreeMap;

use anyhow::Result;

use super::Options;
use crate::cases::aim::Route;
use crate::cases::rows::Dice;
use crate::digest::seeded_rng;
use crate::sampler::cuda::Program;
use crate::sampler::cuda::gpu::nvrtc;
use crate::sampler::{Batch, Execution, Function, Sampler};
use crate::source::{Kind, Source};
use evidence::Contender;

pub fn contender(
    source: &Source,
    sampler: &mut dyn Sampler,
    function: Function,
    options: &Options,
    warnings: &mut Vec<String>,
) -> Result<Contender> {
    let execution = sampler.profile().execution.clone();
    if !execution.is_gpu() && execution != Execution::Cpu {
        warnings.push(format!("{execution}, so no time is given for it."));
    }
    let mut launches = BTreeMap::new();
    if !sampler.profile().kernels.is_empty() {
        let row = Dice::new(seeded_rng(0, "launches"), 4096, Default::default()).normal(0.0, 1.0);
        for route in Route::ALL {
            let mut trace =
                sampler.call(function, &Batch::single(&row, route.usual(), 0), 1, &Default::default())?.trace;
            // The plan is the harness's way to learn the launches, and no part of a call.
            trace.launches.remove("plan");
            launches.insert(route.name().to_owned(), trace.launches);
        }
    }
    let (mut architecture, mut kernels) = (None, BTreeMap::new());
    if source.kind == Kind::Cuda {
        let target = if let Execution::Gpu { architecture, .. } = &execution {
            architecture
        } else {
            &options.architecture
        };
        match nvrtc::compile(&Program::read(source)?, target, &options.host.python) {
            Ok((compiled, _)) => (architecture, kernels) = (Some(target.clone()), compiled.resources),
            Err(error) => warnings.push(format!("Registers and spills are not known. {error}.")),
        }
        kernels.remove("plan");
    }
    Ok(Contender {
        name: source.name.clone(),
        sha256: source.entry_sha256(),
        execution,
        architecture,
        kernels,
        launches,
    })
}
