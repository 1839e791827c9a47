//! Calling a sampler on a batch, in each of the ways that a recipe asks for.

use std::borrow::Cow;

use anyhow::Result;
use evidence::{Conventions, FaultKind, Function, Hazard, HazardKind, Options, Recipe, Variation};
use samplegate_reference::Edited;

use crate::call::{Answer, Batch, Call, Fault, Output, Trace};
use crate::digest::Hasher;
use crate::functions;
use crate::sampler::Sampler;

/// Under `Stepwise`, this many draws get a call each, and the rest share one.
const SINGLE_STEPS: usize = 4;

pub struct Observed<'b> {
    /// One for each function that was called.
    pub functions: Vec<OfFunction<'b>>,
    pub trace: Trace,
    pub outputs_sha256: String,
    /// Whether the batch has optional inputs.
    pub has_features: bool,
}

pub struct OfFunction<'b> {
    pub function: Function,
    pub takes_temperature: bool,
    pub conventions: Conventions,
    /// The batch as the sampler got it.
    pub sent: Cow<'b, Batch>,
    /// Each of its rows after the penalties and constraints, where it has any.
    pub edited: Vec<Option<Edited>>,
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
    /// The ids that the plain call of `sample` gave.
    pub fn drawn(&self) -> Option<Vec<i64>> {
        let called = self.functions.iter().find(|called| called.function == Function::Sample)?;
        called.observations.first()?.output.clone().ok().map(Output::into_ids)
    }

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
        let draws = functions::of(function).count(recipe, batch.vocab);
        let abilities = sampler.profile().abilities_on(recipe.options.route.as_deref());
        let (sent, mut observations) = (batch.fitted(abilities, function), Vec::new());
        let is_open = |way: &Variation| {
            way.needs().is_none_or(|feature| abilities.takes(function).has(feature))
                && (*way != Variation::Stepwise || function == Function::Sample)
        };
        let variations =
            std::iter::once(None).chain(recipe.variations.iter().copied().filter(is_open).map(Some));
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
                Some(Variation::InSlots | Variation::PaddingRows) => options.manner = variation,
                Some(Variation::AfterAnotherCall) => {
                    _ = sampler.call(Call { function, batch: &decoy(&sent), draws, options: &options })?
                }
                _ => {}
            }
            let call = Call { function, batch: &varied, draws, options: &options };
            let answer = match variation {
                Some(Variation::InNewWorker) => sampler.call_in_new_worker(call),
                Some(Variation::Stepwise) => stepwise(sampler, call),
                _ => sampler.call(call),
            }?;
            let explains = |hazard: &&Hazard| is_hostile && hazard.kind != HazardKind::Stray;
            let hazards = answer.trace.hazards.iter().filter(explains).cloned().collect();
            trace.absorb(answer.trace);
            if let (None, Ok(output)) = (variation, &answer.output) {
                // A row with no seed would make the hash differ from run to run.
                for row in (0..sent.rows()).filter(|&row| !sent.state(row).unseeded) {
                    hasher.update(output.row(row, sent.rows()));
                }
            }
            if observations
                .push_mut(Observation { variation, rows, output: answer.output, hazards })
                .output
                .is_err()
            {
                break;
            }
        }
        let (takes_temperature, conventions) = (abilities.takes_temperature(function), abilities.conventions);
        let edited = (0..sent.rows()).map(|row| sent.edited(row, conventions)).collect();
        all.push(OfFunction { function, takes_temperature, conventions, sent, edited, observations });
    }
    Ok(Observed {
        functions: all,
        trace,
        outputs_sha256: hasher.hex(),
        has_features: !batch.features().is_empty(),
    })
}

/// The draws of one call, made in several as a server decodes: each starts at the position where the last ended.
fn stepwise(sampler: &mut dyn Sampler, call: Call) -> Result<Answer> {
    let (mut batch, mut trace, mut made) = (call.batch.clone(), Trace::default(), 0);
    let mut streams = vec![Vec::new(); batch.rows()];
    while made < call.draws {
        let draws = if made < SINGLE_STEPS { 1 } else { call.draws - made };
        let answer = sampler.call(Call { batch: &batch, draws, ..call })?;
        trace.absorb(answer.trace);
        let ids = match answer.output {
            Ok(output) => output.into_ids(),
            fault => return Ok(Answer { output: fault, trace }),
        };
        for (row, ids) in ids.chunks(draws).enumerate() {
            streams[row].extend_from_slice(ids);
            batch.state_mut(row).position += draws as u64;
        }
        made += draws;
    }
    Ok(Answer { output: Ok(Output::Ids(streams.concat())), trace })
}

/// The rows of each call.
fn slots(variation: Option<Variation>, rows: usize) -> Vec<Vec<usize>> {
    match variation {
        Some(Variation::RowsReversed) => vec![(0..rows).rev().collect()],
        Some(Variation::LastAlone) => vec![vec![rows - 1]],
        Some(Variation::InTurn) => (0..rows).map(|row| vec![row]).collect(),
        Some(Variation::Crowded) => vec![(0..rows).cycle().take(Variation::CROWD.max(rows)).collect()],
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
    decoy.set_dtype(batch.dtype);
    decoy
}
