//! The reference as a sampler, to have something exact to put beside any other.

use anyhow::{Result, anyhow};
use samplegate_reference::{Distribution, RanksBy, Semantics, Ties, cut};

use super::{Abilities, Answer, Batch, Masked, Options, Pace, Profile, Sampler};

pub struct Reference(Profile);

impl Default for Reference {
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
            receipts: false,
        };
        Self(Profile::on_cpu(semantics, abilities, Pace::Fast))
    }
}

impl Sampler for Reference {
    fn profile(&self) -> &Profile {
        &self.0
    }

    fn mask(&mut self, batch: &Batch, _options: &Options) -> Result<Answer<Masked>> {
        let mut logits = batch.logits.clone();
        for (row, params) in logits.chunks_mut(batch.width()).zip(&batch.params) {
            let row = &mut row[..batch.vocab];
            match cut(row, params, &self.0.semantics) {
                Ok(cut) => cut.mask(row),
                Err(error) if error.is_undefined_row() => {}
                Err(error) => return Err(anyhow!(error)),
            }
        }
        Ok(Answer::untraced(Ok(Masked(logits))))
    }

    fn sample(&mut self, batch: &Batch, draws: usize, _options: &Options) -> Result<Answer<Vec<i64>>> {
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
        Ok(Answer::untraced(Ok(ids)))
    }
}
