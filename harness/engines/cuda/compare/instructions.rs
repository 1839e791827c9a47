//! Each form of instruction on the same operands, on the card and on the executor. The driver compiles the PTX.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use bytemuck::{cast_slice, pod_collect_to_vec};
use samplegate_ptx as ptx;

use super::super::backend::{Attempt, Backend, Buffer};
use super::super::gpu::{Gpu, Module, Shape};
use super::super::staging::read;
use super::probes::{self, BLOCKS, INPUTS, OPERANDS, Probe, THREADS};
use super::{allowance, values};
use crate::comparison::Comparison;
use crate::sampler::card::Card;

type Slot = [u64; OPERANDS.len()];

/// Enough probes to amortise the start-up cost of the driver's JIT compiler.
const PROBES_IN_A_MODULE: usize = 128;
/// The second parameter of every probe.
const PAIR: [u8; 8] = 0x0123_4567_89ab_cdef_u64.to_le_bytes();

/// The newest PTX version that this driver accepts, capped at the newest that any form needs.
fn ptx_version(cuda: (i32, i32)) -> u32 {
    let firsts = [((13, 0), 90), ((12, 9), 88), ((12, 8), 87), ((12, 3), 83)];
    firsts.into_iter().find(|&(first, _)| cuda >= first).map_or(0, |(_, version)| version)
}

/// Every probe that an architecture has, in the groups that share a module.
fn modules(all: &[Probe], architecture: u32) -> Vec<Vec<&Probe>> {
    let has = |probe: &&Probe| match probe.needs.is_specific {
        true => architecture == probe.needs.architecture,
        false => architecture >= probe.needs.architecture,
    };
    let sections = all.chunk_by(|one, next| one.needs == next.needs);
    let groups = sections.flat_map(|section| section.chunks(PROBES_IN_A_MODULE));
    groups
        .map(|group| group.iter().filter(has).collect::<Vec<_>>())
        .filter(|group| !group.is_empty())
        .collect()
}

pub fn compare(card: &Card) -> Result<Comparison> {
    let (all, architecture, version) = (probes::all(), card.limits.architecture(), ptx_version(card.cuda));
    let (groups, mut found) = (modules(&all, architecture), Comparison::new(card.execution(), "forms"));
    ensure!(!groups.is_empty(), "the forms are for sm_90 and later, and the card is sm_{architecture}");
    let mut gpu = Gpu::open(card)?;
    let buffer = gpu.allocate(size_of::<Slot>() * (THREADS * BLOCKS) as usize)?;
    let (mut executor, mut operands) = (ptx::Device::new(card.limits), HashMap::new());
    let total: usize = groups.iter().map(Vec::len).sum();
    found.notes.extend(
        (total < all.len()).then(|| format!("{} more are of other architectures.", all.len() - total)),
    );
    for group in groups {
        if group[0].needs.version > version {
            found.left_out.push(format!(
                "{} forms need a newer driver, such as `{}`.",
                group.len(),
                group[0].form
            ));
            continue;
        }
        let text = probes::module(&group, architecture, version);
        let (whole, ours) = (gpu.module(text.as_bytes()), ptx::Module::parse(text)?);
        for (index, probe) in group.iter().enumerate() {
            let slots = operands.entry(probe.inputs()).or_insert_with_key(|&kinds| values::slots(kinds));
            let expected = on_executor(&mut executor, &ours.kernel(&probes::name(index))?, slots)?;
            // If the module failed to compile, compile each probe alone, so that one bad form does not hide the others.
            let alone = whole
                .is_err()
                .then(|| gpu.module(probes::module(&[probe], architecture, version).as_bytes()));
            let outputs = match alone.as_ref().unwrap_or(&whole) {
                Ok(module) => {
                    on_card(&mut gpu, module, if alone.is_some() { 0 } else { index }, buffer, slots)
                }
                Err(error) => {
                    found
                        .left_out
                        .push(format!("The driver does not compile `{}`: {:?}.", probe.form, error.0));
                    continue;
                }
            };
            found.compared += 1;
            match outputs {
                Ok(outputs) => found.differences.extend(difference(probe, slots, &expected, &outputs)),
                Err(fault) => {
                    found.fault(&format!("`{}`", probe.form), &fault);
                    return Ok(found);
                }
            }
        }
    }
    Ok(found)
}

fn on_executor(device: &mut ptx::Device, kernel: &ptx::Kernel, slots: &[Slot]) -> Result<Vec<Slot>> {
    let address = device.memory.upload(cast_slice(slots));
    let launch = ptx::Launch::new([BLOCKS, 1, 1], [THREADS, 1, 1]).param(address.to_le_bytes()).param(PAIR);
    // A probe with a race could legitimately differ on a GPU, so test builds check the probes for races.
    let report =
        device.launch(kernel, &launch, &ptx::Options { check: cfg!(test), ..ptx::Options::default() })?;
    let ptx::Report { fault, hazards, .. } = report;
    ensure!(
        fault.is_none() && hazards.is_empty(),
        "this is a bug in samplegate: a probe has {fault:?} {hazards:?}"
    );
    let bytes = device.memory.read(address, size_of_val(slots))?;
    device.memory.free(address)?;
    Ok(pod_collect_to_vec(&bytes))
}

fn on_card(
    gpu: &mut Gpu,
    module: &Module,
    index: usize,
    buffer: Buffer,
    slots: &[Slot],
) -> Attempt<Vec<Slot>> {
    gpu.upload(buffer.address, cast_slice(slots))?;
    let shape = Shape { grid: [BLOCKS, 1, 1], block: [THREADS, 1, 1], shared_bytes: 0 };
    module.function(&probes::name(index))?.launch(
        gpu.queue,
        &shape,
        &[&buffer.address.to_le_bytes(), &PAIR],
    )?;
    read(gpu, buffer.address, slots.len())
}

/// Describes a mismatch: how many threads differ, and the operands of the first.
fn difference(probe: &Probe, slots: &[Slot], expected: &[Slot], found: &[Slot]) -> Option<String> {
    let opcode = probe.opcodes().next().unwrap_or_default();
    let wrong_output = |thread: usize| {
        let (inputs, ours, theirs) =
            ([slots[thread][0], slots[thread][1]], &expected[thread], &found[thread]);
        let is_wrong = |&at: &usize| {
            probe.kinds[at].is_some_and(|kind| !allowance::allows(opcode, kind, inputs, ours[at], theirs[at]))
        };
        (ours != theirs).then(|| (INPUTS..OPERANDS.len()).find(is_wrong)).flatten().map(|at| (thread, at))
    };
    let mut wrong = (0..slots.len()).filter_map(wrong_output);
    let (thread, at) = wrong.next()?;
    let inputs: Vec<_> =
        (0..INPUTS).map(|input| format!("{} = {:#x}", OPERANDS[input], slots[thread][input])).collect();
    Some(format!(
        "`{}` differs in {} of {} threads. With {}, {} is {:#x} on the card and {:#x} on the executor.",
        probe.form,
        1 + wrong.count(),
        slots.len(),
        inputs.join(", "),
        OPERANDS[at],
        found[thread][at],
        expected[thread][at]
    ))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::path::Path;
    use std::process::Command;

    use super::*;

    #[test]
    fn every_probe_runs_with_no_hazard_and_writes_an_output() {
        let (all, mut device, mut operands) =
            (probes::all(), ptx::Device::new(ptx::Card::B200), HashMap::new());
        let (groups, mut silent) = (modules(&all, 100), Vec::new());
        assert_eq!(groups.iter().map(Vec::len).sum::<usize>(), all.len());
        for group in groups {
            let module = ptx::Module::parse(probes::module(&group, 100, 88)).unwrap();
            for (index, probe) in group.iter().enumerate() {
                let slots = operands.entry(probe.inputs()).or_insert_with_key(|&kinds| values::slots(kinds));
                let kernel = module.kernel(&probes::name(index)).map_err(anyhow::Error::from);
                let ran = kernel.and_then(|kernel| on_executor(&mut device, &kernel, slots));
                let outputs = ran.unwrap_or_else(|error| panic!("{}: {error}", probe.form));
                silent.extend(outputs.iter().all(|slot| slot[INPUTS..] == [0; 4]).then_some(&probe.form));
            }
        }
        // A few outputs are legitimately all 0, such as `%tid.y`. A probe that stored nothing would agree with any GPU.
        assert!(silent.len() < all.len() / 50, "{silent:#?}");
    }

    fn assemble(architecture: u32, version: u32) {
        let packages =
            Path::new(env!("CARGO_MANIFEST_DIR")).join(".tools/venv/lib").read_dir().unwrap().next();
        let ptxas = packages
            .unwrap()
            .unwrap()
            .path()
            .join("site-packages/triton/backends/nvidia/bin/ptxas-blackwell");
        let (all, folder) = (probes::all(), tempfile::tempdir().unwrap());
        for group in modules(&all, architecture) {
            std::fs::write(folder.path().join("in.ptx"), probes::module(&group, architecture, version))
                .unwrap();
            let target =
                format!("-arch=sm_{architecture}{}", if group[0].needs.is_specific { "a" } else { "" });
            let ran = Command::new(&ptxas).args([&target, "in.ptx"]).current_dir(&folder).output().unwrap();
            assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
        }
    }

    #[test]
    #[ignore = "long: scripts/test-long runs it"]
    fn ptxas_takes_every_probe_for_every_card() {
        [(90, 83), (100, 88), (120, 88)]
            .into_iter()
            .for_each(|(architecture, version)| assemble(architecture, version));
    }

    /// An opcode's modifiers as a set, without the memory-ordering ones, which are probed on one operation only.
    fn essence(opcode: &str) -> BTreeSet<&str> {
        let orders = ["relaxed", "acquire", "release", "cta", "gpu", "aligned"];
        opcode.split('.').filter(|part| !orders.contains(part)).collect()
    }

    #[test]
    fn every_mnemonic_of_the_executor_and_every_form_in_real_samplers_has_a_probe() {
        let all = probes::all();
        let opcodes: BTreeSet<_> = all.iter().flat_map(Probe::opcodes).collect();
        let probed: BTreeSet<_> = opcodes.iter().map(|opcode| essence(opcode)).collect();
        let real = include_str!("../../../ptx/tests/executor/forms.txt").split_whitespace();
        assert_eq!(real.filter(|form| !probed.contains(&essence(form))).collect::<Vec<_>>(), [""; 0]);

        let decoder = include_str!("../../../ptx/src/decode/mod.rs").split_once("match mnemonic").unwrap().1;
        let has_probe =
            |word: &&str| opcodes.iter().any(|opcode| opcode.split('.').any(|part| part == *word));
        // `trap` would leave the CUDA context unusable, and `probe` exists only in the executor.
        assert_eq!(
            decoder.split('"').skip(1).step_by(2).filter(|word| !has_probe(word)).collect::<Vec<_>>(),
            ["trap", "probe"]
        );
    }
}
