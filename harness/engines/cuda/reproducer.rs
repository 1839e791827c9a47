//! The part of a reproducer that compiles a `.cu` file and runs its plan, through ctypes.

use askama::Template;

use crate::reproducer::{Subject, quoted};
use crate::source::Source;

#[derive(Template)]
#[template(path = "engines/cuda/reproducer.py.j2", escape = "none")]
struct Driver<'d> {
    subject: Subject<'d>,
    file: String,
}

pub fn driver(source: &Source, subject: Subject) -> Option<String> {
    let file = quoted(&format!("{}/{}", subject.sources, source.entry));
    subject.batch.features().is_empty().then(|| Driver { subject, file }.render().ok())?
}
