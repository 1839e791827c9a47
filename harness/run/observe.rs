//! Calling a sampler on a batch, in each of the ways that a recipe asks for.

use std::borrow::Cow;

use anyhow::Result;
use evidence::{FaultKind, Function, Hazard, HazardKind, Options, Recipe, Variation};

use crate::call::{Batch, Call, Fault, Output, Trace};
use crate::digest::Hasher;
use crate::functions;
use crate::sampler::Sampler;

/// The rows of a batch that is over every common threshold for a small one.
const CROWD: usize = 67;

pub struct Observed<'b> {
    /// One for each function that was called.
    pub functions: Vec<OfFunction<'b>>,
    pub trace: Trace,
    pub outputs_sha256: String,
}

pub struct OfFunction<'b> {
    pub function: Function,
    pub takes_temperature: bool,
    /// The batch as the sampler got it.
    pub sent: Cow<'b, Batch>,
    /// The plain call comes first.
    pub observations: Vec<Observation>,
}

pub struct Observation {
    pub variation: Option<Variation>,
    /// Which row of the batch each slot held.
    pub rows: Vec<usize>,
    pub output: Result<Output, Fault>,
    /// Under a hostile schedule, the hazards of this call. What went wrong in it is then their effect.
    pub hazards: Vec<Hazard>,
}

impl Observed<'_> {
    /// Each fault, with the function and the variation that it came under.
    pub fn faults(&self) -> impl Iterator<Item = (Function, Option<Variation>, FaultKind)> {
        let calls = self
            .functions
            .iter()
            .flat_map(|called| called.observations.iter().map(|one| (called.function, one)));
        calls
            .filter(|(_, one)| one.hazards.is_empty())
            .filter_map(|(function, one)| Some((function, one.variation, one.output.as_ref().err()?.kind)))
    }
}

/// Divides by the temperature for a sampler that does not.
pub fn prepared(batch: &Batch, takes_temperature: bool) -> Cow<'_, Batch> {
    let mut sent = Cow::Borrowed(batch);
    if !takes_temperature && batch.params.iter().any(|params| params.temperature != 1.0) {
        sent.to_mut().apply_temperature();
    }
    sent
}

pub fn observe<'b>(
    sampler: &mut dyn Sampler,
    batch: &'b Batch,
    recipe: &Recipe,
    due: &[Function],
) -> Result<Observed<'b>> {
    let (mut all, mut trace, mut hasher) = (Vec::<OfFunction>::new(), Trace::default(), Hasher::default());
    for &function in due {
        // Once is enough to wait for a hang.
        if all
            .iter()
            .flat_map(|earlier| &earlier.observations)
            .any(|one| one.output.as_ref().is_err_and(|fault| fault.kind == FaultKind::Hang))
        {
            break;
        }
        let draws = if functions::of(function).takes_draws() { recipe.draws } else { 0 };
        let takes_temperature =
            sampler.profile().abilities_on(recipe.options.route.as_deref()).takes_temperature(function);
        let (sent, mut observations) = (prepared(batch, takes_temperature), Vec::new());
        let variations = std::iter::once(None).chain(recipe.variations.iter().copied().map(Some));
        let each_call = |way| slots(way, batch.rows()).into_iter().map(move |rows| (way, rows));
        for (variation, rows) in variations.flat_map(each_call) {
            let varied = if rows.iter().copied().eq(0..batch.rows()) {
                Cow::Borrowed(&*sent)
            } else {
                Cow::Owned(sent.select(rows.iter().copied()))
            };
            let is_hostile = matches!(variation, Some(Variation::Threads(_)));
            let mut options = Options {
                receipts: recipe.options.receipts && variation.is_none(),
                checkers: recipe.options.checkers && (variation.is_none() || is_hostile),
                ..recipe.options.clone()
            };
            match variation {
                Some(Variation::Threads(order)) => options.thread_order = order,
                Some(Variation::Queued(count)) => options.queued = count,
                Some(Variation::AfterAnotherCall) => {
                    _ = sampler.call(Call { function, batch: &decoy(&sent), draws, options: &options })?
                }
                _ => {}
            }
            let call = Call { function, batch: &varied, draws, options: &options };
            let is_afresh = variation == Some(Variation::InNewWorker);
            let answer = if is_afresh { sampler.call_in_new_worker(call) } else { sampler.call(call) }?;
            let explains = |hazard: &&Hazard| is_hostile && hazard.kind != HazardKind::Stray;
            let hazards = answer.trace.hazards.iter().filter(explains).cloned().collect();
            trace.absorb(answer.trace);
            if variation.is_none() {
                hasher.update(answer.output.as_ref().map_or(&[][..], Output::bytes));
            }
            if observations
                .push_mut(Observation { variation, rows, output: answer.output, hazards })
                .output
                .is_err()
            {
                break;
            }
        }
        all.push(OfFunction { function, takes_temperature, sent, observations });
    }
    Ok(Observed { functions: all, trace, outputs_sha256: hasher.hex() })
}

/// The rows of each call.
fn slots(variation: Option<Variation>, rows: usize) -> Vec<Vec<usize>> {
    match variation {
        Some(Variation::RowsReversed) => vec![(0..rows).rev().collect()],
        Some(Variation::LastAlone) => vec![vec![rows - 1]],
        Some(Variation::InTurn) => (0..rows).map(|row| vec![row]).collect(),
        Some(Variation::Crowded) => vec![(0..rows).cycle().take(CROWD.max(rows)).collect()],
        _ => vec![(0..rows).collect()],
    }
}

/// A batch of the same shape, with other logits and seeds, to leave something stale behind.
fn decoy(batch: &Batch) -> Batch {
    let mut decoy = batch.clone();
    for (row, seed) in decoy.logits.chunks_mut(batch.width()).zip(&mut decoy.seeds) {
        row[..batch.vocab].reverse();
        row[..batch.vocab].iter_mut().for_each(|logit| *logit = 0.5 * *logit + 40.0);
        *seed = !*seed;
    }
    decoy
}
