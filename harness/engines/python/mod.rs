//! A user's Python module that defines the functions of the sampler contract.

mod imports;

use anyhow::Result;

use super::{Engine, Location, Starter};
use crate::patch::Patch;
use crate::sampler::worker::Worker;
use crate::sampler::{Host, python};
use crate::setup;
use crate::source::Source;

pub const NAME: &str = "python";

pub struct Python;

impl Engine for Python {
    fn name(&self) -> &'static str {
        NAME
    }

    fn forms(&self) -> &'static [&'static str] {
        &["FILE.py"]
    }

    fn load(&self, location: Location, host: &Host) -> Result<Source> {
        imports::load(location.path()?, host)
    }

    fn open(&self, source: &Source, host: &Host) -> Result<Worker> {
        python::open(source, &setup::for_module(host, &source.tree), &python::MODULE)
    }

    fn widen_for(&self, source: &mut Source, patch: &Patch) -> Result<()> {
        let text = patch.text();
        let added: Vec<_> = text.lines().filter_map(|line| line.strip_prefix('+')).collect();
        imports::add_imports(source, &added.join("\n"))
    }

    fn starter(&self) -> Option<Starter> {
        Some(Starter {
            keys: include_str!("starter.toml"),
            files: &[("baseline.py", "honest/sort.py"), ("candidate.py", "honest/sort.py")],
        })
    }
}
