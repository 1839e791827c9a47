//! Validates the executor against a real GPU: its table of limits, each instruction form, and each kernel of a sampler.

mod allowance;
pub mod instructions;
pub mod kernels;
mod probes;
mod values;

use samplegate_ptx as ptx;

use crate::comparison::Comparison;
use crate::sampler::card::Card;

/// Compares the GPU's limits with the executor's. The SM count varies between products of one architecture, so it is
/// only noted.
pub fn limits(card: &Card) -> Comparison {
    let (real, mut found) = (card.limits, Comparison::new(card.execution(), "limits"));
    let Some(model) =
        ptx::Card::ALL.into_iter().find(|model| model.compute_capability == real.compute_capability)
    else {
        found.left_out.push(format!("The executor has no card of sm_{}.", real.architecture()));
        return found;
    };
    for (name, ours, theirs) in [
        ("shared memory for a block", model.shared_per_block_opt_in, real.shared_per_block_opt_in),
        ("shared memory of an SM", model.shared_per_sm, real.shared_per_sm),
        ("threads on an SM", model.threads_per_sm, real.threads_per_sm),
        ("blocks on an SM", model.blocks_per_sm, real.blocks_per_sm),
    ] {
        found.compared += 1;
        found.differences.extend(
            (ours != theirs)
                .then(|| format!("The {name}: {theirs} on the card, and {ours} on the executor.")),
        );
    }
    found.notes.push(format!(
        "The driver reports {} SMs, and the executor's sm_{} has {}.",
        real.sm_count,
        model.architecture(),
        model.sm_count
    ));
    found
}
