//! candle-transformers' `LogitsProcessor`, which only draws.

use anyhow::Result;
use candle_core::{Device, Tensor};
use candle_transformers::generation::{LogitsProcessor, Sampling};
use evidence::{Abilities, FaultKind};
use samplegate_reference::{Params, Semantics, TopPMass};

use super::{Engine, Location};
use crate::call::{Answer, Call, Fault, Output};
use crate::sampler::{Host, Profile, Sampler, Timer, WallClock};
use crate::source::Source;
use crate::suite::Pace;

pub const NAME: &str = "candle";

pub struct Candle;

impl Engine for Candle {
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
        Ok(Box::new(WallClock::new(Processor::default())))
    }
}

struct Processor(Profile);

impl Default for Processor {
    fn default() -> Self {
        let semantics = Semantics { top_p_mass: TopPMass::Joint, ..Semantics::default() };
        let abilities = Abilities { sample: true, sample_takes_temperature: true, ..Abilities::default() };
        Self(Profile::new(semantics, abilities, Pace::PerDraw, evidence::Execution::Cpu))
    }
}

/// The variant that candle's own examples pick for these parameters.
fn sampling(params: &Params, vocab: usize) -> Sampling {
    let (k, p, temperature) = (params.top_k as usize, f64::from(params.top_p), f64::from(params.temperature));
    match (k < vocab, p < 1.0) {
        _ if temperature == 0.0 => Sampling::ArgMax,
        (false, false) => Sampling::All { temperature },
        (true, false) => Sampling::TopK { k, temperature },
        (false, true) => Sampling::TopP { p, temperature },
        (true, true) => Sampling::TopKThenTopP { k, p, temperature },
    }
}

impl Sampler for Processor {
    fn profile(&self) -> &Profile {
        &self.0
    }

    fn call(&mut self, Call { batch, draws, .. }: Call) -> Result<Answer> {
        let mut ids = Vec::with_capacity(batch.rows() * draws);
        for row in 0..batch.rows() {
            let logits = Tensor::new(batch.row(row), &Device::Cpu)?;
            let mut processor =
                LogitsProcessor::from_sampling(batch.seeds[row], sampling(&batch.params[row], batch.vocab));
            for _ in 0..draws {
                match processor.sample(&logits) {
                    Ok(id) => ids.push(i64::from(id)),
                    // candle samples one row at a time, so an error on an undefined row does not affect the others.
                    Err(_) if !batch.is_defined(row) => ids.push(0),
                    Err(error) => {
                        return Ok(Answer::untraced(Err(Fault::new(
                            FaultKind::Exception,
                            error.to_string().lines().next().unwrap_or_default(),
                        ))));
                    }
                }
            }
        }
        Ok(Answer::untraced(Ok(Output::Ids(ids))))
    }
}
