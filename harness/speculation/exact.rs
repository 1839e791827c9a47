//! The reference crate's verification, as a verifier that the harness can call.

use anyhow::{Context, Result};
use evidence::VerifierSummary;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use samplegate_reference::{Distribution, Method, Params, Semantics, Speculation};

use super::{FAMILY, Verifier};
use crate::call::{Batch, Drafts, PLACEHOLDER};

pub fn declaration() -> Verifier {
    let declared = VerifierSummary {
        name: FAMILY.into(),
        summary: "Token by token, in float64.".into(),
        filters: false,
        draws_drafts: false,
        positions: true,
        placeholders: true,
        batch_invariant: true,
    };
    Verifier { declared, outcomes: None, most_requests: None, quick: Vec::new() }
}

pub fn verify(method: Method, logits: &Batch, drafts: &Drafts) -> Result<Vec<i64>> {
    each_round(logits, drafts, |round, _, rng| round.verify(method, rng))
}

/// `outcome` is given each request's round, its drafts and its generator.
pub(super) fn each_round(
    logits: &Batch,
    drafts: &Drafts,
    outcome: impl Fn(&Speculation, &[u32], &mut ChaCha8Rng) -> Vec<u32>,
) -> Result<Vec<i64>> {
    // A call has many copies of a few requests.
    const REMEMBERED: usize = 16;
    let mut known: Vec<(&[f32], Vec<Distribution>)> = Vec::new();
    let (rows, steps, mut answers) = (drafts.rows(), drafts.steps, Vec::new());
    for (request, values) in logits.logits.chunks(rows * logits.vocab).enumerate() {
        let place = match known.iter().position(|(seen, _)| *seen == values) {
            Some(place) => place,
            None => {
                known.truncate(REMEMBERED - 1);
                let law = |row| Distribution::new(row, &Params::OFF, &Semantics::default());
                known.push((values, values.chunks(logits.vocab).map(law).collect::<Result<_, _>>()?));
                known.len() - 1
            }
        };
        let (given, (target, draft)) =
            (&drafts.ids[request * steps..][..steps], known[place].1.split_at(steps + 1));
        let ids: Vec<_> = given.iter().map_while(|&id| u32::try_from(id).ok()).collect();
        let round = Speculation::new(target, drafts.is_sampled.then_some(draft), &ids)
            .context("a draft is outside the support of its own row")?;
        let mut rng = ChaCha8Rng::seed_from_u64(logits.seeds[request * rows]);
        rng.set_stream(drafts.positions[request]);
        answers.extend(given.iter().map(|&id| i64::from(id)));
        answers.extend(outcome(&round, &ids, &mut rng).into_iter().map(i64::from));
        answers.resize((request + 1) * drafts.answer_length(), PLACEHOLDER.into());
    }
    Ok(answers)
}
