//! The reference as a sampler, to have something exact to put beside any other.

use anyhow::{Result, anyhow};
use evidence::{Abilities, Function};
use samplegate_reference::{Distribution, Method, RanksBy, Semantics, Ties, cut};

use super::{Engine, Location};
use crate::call::{Answer, Batch, Call, Output, VerifyCall};
use crate::sampler::{Host, Profile, Sampler, Timer, WallClock};
use crate::source::Source;
use crate::speculation::exact;
use crate::suite::Pace;

pub const NAME: &str = "reference";

pub struct Reference;

impl Engine for Reference {
    fn name(&self) -> &'static str {
        NAME
    }

    fn forms(&self) -> &'static [&'static str] {
        &[NAME]
    }

    fn load(&self, _: Location, _: &Host) -> Result<Source> {
        Ok(Source::compiled_in(NAME))
    }

    fn in_worker(&self, _: &Source, _: &Host) -> Result<Box<dyn Timer>> {
        Ok(Box::new(WallClock::new(Exact::default())))
    }
}

pub struct Exact(Profile);

impl Default for Exact {
    fn default() -> Self {
        let lowest_id = Ties::LowestId;
        let semantics = Semantics {
            ties_k: lowest_id,
            ties_p: lowest_id,
            ranks_by: RanksBy::Logit,
            ..Semantics::default()
        };
        let abilities = Abilities {
            mask: true,
            sample: true,
            mask_takes_temperature: true,
            mask_takes_min_p: true,
            sample_takes_temperature: true,
            sample_takes_min_p: true,
            ..Abilities::default()
        };
        let profile = Profile::new(semantics, abilities, Pace::Fast, evidence::Execution::Cpu);
        Self(Profile { verifiers: vec![exact::declaration()], ..profile })
    }
}

impl Sampler for Exact {
    fn profile(&self) -> &Profile {
        &self.0
    }

    fn call(&mut self, Call { function, batch, draws, .. }: Call) -> Result<Answer> {
        Ok(Answer::untraced(Ok(match function {
            Function::Mask => Output::Floats(self.mask(batch)?),
            Function::Probs => anyhow::bail!("the reference is not called for probabilities"),
            Function::Logprobs => anyhow::bail!("the reference is not called for logprobs"),
            Function::Sample => Output::Ids(self.sample(batch, draws)?),
        })))
    }

    fn verify(&mut self, VerifyCall { logits, drafts, .. }: VerifyCall) -> Result<Answer> {
        Ok(Answer::untraced(Ok(Output::Ids(exact::verify(Method::TokenByToken, logits, drafts)?))))
    }
}

impl Exact {
    fn mask(&self, batch: &Batch) -> Result<Vec<f32>> {
        let mut logits = batch.logits.clone();
        for (row, params) in logits.chunks_mut(batch.width()).zip(&batch.params) {
            let row = &mut row[..batch.vocab];
            match cut(row, params, &self.0.semantics) {
                Ok(cut) => cut.mask(row),
                Err(error) if error.is_undefined_row() => {}
                Err(error) => return Err(anyhow!(error)),
            }
        }
        Ok(logits)
    }

    fn sample(&self, batch: &Batch, draws: usize) -> Result<Vec<i64>> {
        let mut ids = Vec::with_capacity(batch.rows() * draws);
        for row in 0..batch.rows() {
            match Distribution::new(batch.row(row), &batch.params[row], &self.0.semantics) {
                Ok(distribution) => {
                    ids.extend(distribution.draws(batch.seeds[row]).take(draws).map(i64::from))
                }
                Err(error) if error.is_undefined_row() => ids.resize(ids.len() + draws, 0),
                Err(error) => return Err(anyhow!(error)),
            }
        }
        Ok(ids)
    }
}
