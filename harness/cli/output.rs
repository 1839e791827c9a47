//! Printing that survives a closed pipe, where `println!` would panic.

use std::cell::Cell;
use std::fmt::Display;
use std::io::{self, Write};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Prints a line to standard output. A closed pipe changes neither the work nor the exit code.
pub fn say(line: impl Display) -> Result<()> {
    match writeln!(io::stdout(), "{line}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

/// Prints a line of progress, a warning or an error.
pub fn note(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

pub fn warn(warning: impl Display) {
    note(format_args!("{} {warning}", console::style("warning:").for_stderr().yellow().bold()));
}

/// A bar on a terminal, and elsewhere a plain line for each tenth of the work.
pub struct Meter {
    bar: ProgressBar,
    tenth: Cell<Option<usize>>,
}

impl Meter {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed} {wide_msg}")
            .unwrap_or(ProgressStyle::default_bar());
        Self {
            bar: ProgressBar::new(0).with_style(style).with_finish(ProgressFinish::AndClear),
            tenth: Cell::new(None),
        }
    }

    pub fn step(&self, done: usize, total: usize, next: &str) {
        self.bar.set_length(total as u64);
        self.bar.set_position(done as u64);
        self.bar.set_message(next.to_owned());
        let tenth = Some(10 * done / total.max(1));
        if self.bar.is_hidden() && self.tenth.replace(tenth) != tenth {
            note(format_args!("[{done}/{total}] {next}"));
        }
    }
}
