//! A user's Python module that defines the functions of the sampler contract.

mod files;
mod layout;
pub(super) mod reproducer;

use anyhow::Result;

use super::{Engine, Location, Starter};
use crate::imports;
use crate::patch::layout::Target;
use crate::patch::{Patch, Section, Series};
use crate::reproducer::Subject;
use crate::sampler::worker::Worker;
use crate::sampler::{Host, python};
use crate::setup;
use crate::source::Source;

pub const NAME: &str = "python";

const ADAPTER: python::Adapter = python::Adapter {
    target: "samplegate_python.target:ProjectTarget",
    packages: &[python::embedded!("samplegate_python": "__init__.py", "target.py"), imports::PACKAGE],
};

pub struct Python;

impl Engine for Python {
    fn name(&self) -> &'static str {
        NAME
    }

    fn forms(&self) -> &'static [&'static str] {
        &["FILE.py"]
    }

    fn load(&self, location: Location, host: &Host) -> Result<Source> {
        files::load(location.path()?, host)
    }

    fn open(&self, source: &Source, host: &Host) -> Result<Worker> {
        let host = &setup::for_module(host, &source.tree);
        let Some(home) = &source.home else { return python::open(source, host, &python::MODULE) };
        let mut staged = source.clone();
        staged.notes.insert("home".into(), serde_json::to_string(home)?);
        python::open(&staged, host, &ADAPTER)
    }

    fn widen_for(&self, source: &mut Source, patches: &[Patch]) -> Result<()> {
        if !patches.iter().any(|patch| patch.text().contains("import")) {
            return Ok(());
        }
        // A patch may edit a file that only the patched sampler imports, so this repeats until none is added.
        loop {
            let known = source.tree.len();
            files::add_imports(source, &Series::preview(source, patches, layout::targets)?)?;
            if source.tree.len() == known {
                return Ok(());
            }
        }
    }

    fn targets(&self, sections: &[Section], source: &Source) -> Vec<Option<Target>> {
        layout::targets(sections, source)
    }

    fn import_path(&self, source: &Source, file: &str) -> Option<String> {
        files::import_path(source.home.as_ref()?, file)
    }

    fn reproducer(&self, source: &Source, subject: Subject) -> Option<String> {
        reproducer::driver(source, subject)
    }

    fn starter(&self) -> Option<Starter> {
        Some(Starter {
            keys: include_str!("starter.toml"),
            files: &[("baseline.py", "honest/sort.py"), ("candidate.py", "honest/sort.py")],
        })
    }
}
