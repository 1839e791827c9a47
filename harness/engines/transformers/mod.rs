//! The logits warpers of Hugging Face's transformers, which only mask.

use anyhow::Result;

use super::{Engine, Location};
use crate::reproducer::Subject;
use crate::sampler::worker::Worker;
use crate::sampler::{Host, python};
use crate::source::Source;

pub const NAME: &str = "transformers";

pub struct Transformers;

impl Engine for Transformers {
    fn name(&self) -> &'static str {
        NAME
    }

    fn forms(&self) -> &'static [&'static str] {
        &[NAME]
    }

    fn load(&self, _: Location, _: &Host) -> Result<Source> {
        let warpers =
            Source::single_file(NAME, "transformers_warpers.py", include_str!("transformers_warpers.py"));
        Ok(Source { name: NAME.into(), ..warpers })
    }

    fn reproducer(&self, source: &Source, subject: Subject) -> Option<String> {
        super::python::reproducer::driver(source, subject)
    }

    fn open(&self, source: &Source, host: &Host) -> Result<Worker> {
        python::open(source, host, &python::MODULE)
    }
}
