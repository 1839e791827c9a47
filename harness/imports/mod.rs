//! Questions about imports. A Python answers them, since only it knows its path, its finders and its syntax.

use std::fs::File;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::cleanup::{Scratch, Supervised};
use crate::clock::AwakeClock;
use crate::sampler::python::{Files, embedded};
use crate::tree::{Tree, write_tree};

pub const PACKAGE: Files = embedded!("samplegate_imports":
    "__init__.py",
    "loading.py",
    "lookup.py",
    "project.py",
    "server.py",
    "statements.py",
    "survey.py",
);

/// Importing torch on a busy machine.
const LIMIT: Duration = Duration::from_secs(300);
const POLL: Duration = Duration::from_millis(5);

/// The last answer that a module of the package gave. `python` has the interpreter's options, and no program yet.
pub fn ask<T: DeserializeOwned>(mut python: Command, module: &str, question: &Value) -> Result<T> {
    let scratch = Scratch::new()?;
    let mut files: Tree = PACKAGE.iter().map(|&(path, text)| (path.into(), text.into())).collect();
    files.insert("start.py".into(), include_str!("start.py").into());
    files.insert("question.json".into(), question.to_string().into());
    write_tree(&files, scratch.path())?;
    let [start, printed, answer] =
        ["start.py", "printed", "answer.json"].map(|name| scratch.path().join(name));

    let program = python.get_program().display().to_string();
    python.arg("-B").arg(std::path::absolute(start)?).arg(module);
    python.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(&printed)?);
    let mut process = Supervised::spawn(python).with_context(|| format!("cannot start {program}"))?;
    let mut clock = AwakeClock::start();
    while process.child.try_wait()?.is_none() {
        ensure!(clock.elapsed() < LIMIT, "{program} did not end within {} s", LIMIT.as_secs());
        std::thread::sleep(POLL);
    }
    ensure!(answer.exists(), "{program} fails: {}", String::from_utf8_lossy(&std::fs::read(printed)?).trim());
    crate::json::read(&answer)
}
