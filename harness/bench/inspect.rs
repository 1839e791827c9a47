//! What can be said of a sampler without a clock: its launches, and each kernel's resources.

use std::collections::BTreeMap;

use anyhow::Result;
use evidence::{Contender, Execution, Function};

use super::Setup;
use crate::call::{Batch, Call};
use crate::cases::aim::Filtering;
use crate::cases::rows::Dice;
use crate::digest::seeded_rng;
use crate::engines;
use crate::sampler::Sampler;
use crate::source::Source;

pub fn contender(
    source: &Source,
    sampler: &mut dyn Sampler,
    function: Function,
    options: &Setup,
    warnings: &mut Vec<String>,
) -> Result<Contender> {
    let execution = sampler.profile().execution.clone();
    if !execution.is_gpu() && execution != Execution::Cpu {
        warnings.push(format!("{execution}, so no time is given for it."));
    }
    let mut launches = BTreeMap::new();
    if !sampler.profile().kernels.is_empty() {
        let row = Dice::new(seeded_rng(0, "launches"), 4096, Default::default()).normal(0.0, 1.0);
        for filtering in Filtering::ALL {
            let batch = &Batch::single(&row, filtering.usual(), 0);
            let mut trace =
                sampler.call(Call { function, batch, draws: 1, options: &Default::default() })?.trace;
            // The plan is the harness's way to learn the launches, and no part of a call.
            trace.activity.launches.remove("plan");
            launches.insert(filtering.name().to_owned(), trace.activity.launches);
        }
    }
    let target = if let Execution::Gpu { architecture, .. } = &execution {
        architecture
    } else {
        &options.architecture
    };
    let resources = engines::of(source).resources(source, target, &options.host).unwrap_or_else(|error| {
        warnings.push(format!("Registers and spills are not known. {error}."));
        None
    });
    let (architecture, kernels) = (resources.as_ref().map(|_| target.clone()), resources.unwrap_or_default());
    Ok(Contender {
        name: source.name.clone(),
        sha256: source.entry_sha256(),
        execution,
        architecture,
        kernels,
        launches,
    })
}
