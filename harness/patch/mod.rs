//! Unified diffs: read in the forms that people send them, and applied in memory with fuzz 0.

mod edit;
mod hunk;
pub mod layout;
pub mod list;
mod names;
mod parse;
mod series;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use evidence::manifest::{Action, Origin};
pub use series::Series;

use crate::digest::sha256;
use crate::limits;
use crate::tree::{file_name, read_limited};

#[derive(Clone, Debug)]
pub struct Patch {
    /// What reports call it: a file name, or a path below its origin's root. Never an absolute path.
    pub name: String,
    pub origin: Origin,
    bytes: Vec<u8>,
    sections: Vec<Section>,
    /// The `-p` of its line in a series file. Without one, the layout infers it.
    strip: Option<usize>,
}

impl Patch {
    pub fn parse(name: &str, bytes: impl Into<Vec<u8>>) -> Result<Self> {
        let bytes = bytes.into();
        let sections = parse::sections(&decode(&bytes)).with_context(|| format!("cannot use {name}"))?;
        Ok(Self { name: name.to_owned(), origin: Origin::Repo, bytes, sections, strip: None })
    }

    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&file_name(path), read_limited(path, limits::SOURCE_BYTES)?)
    }

    /// The file as it was stored.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn sha256(&self) -> String {
        sha256(&self.bytes)
    }

    /// The text to show to a reader.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&decode(&self.bytes)).replace("\r\n", "\n")
    }

    /// The sections, with as many leading folders removed from their paths as `strip` says.
    fn stripped(&self) -> Result<Cow<'_, [Section]>> {
        let Some(strip) = self.strip else { return Ok(Cow::Borrowed(&self.sections)) };
        let mut sections = self.sections.clone();
        for section in sections.iter_mut().filter(|section| section.outside.is_none()) {
            let left = strip.saturating_sub(usize::from(section.rooted));
            for path in [&mut section.old, &mut section.new] {
                ensure!(
                    path.matches('/').count() >= left,
                    "{}: -p{strip} leaves nothing of {path}",
                    self.name
                );
                *path = layout::strip(path, left).to_owned();
            }
            section.rooted = true;
        }
        Ok(Cow::Owned(sections))
    }
}

const BOM: &[u8] = b"\xef\xbb\xbf";

/// Undoes UTF-16, which PowerShell's `>` writes. Other bytes stay as they are, since sources may be in any encoding.
fn decode(bytes: &[u8]) -> Vec<u8> {
    let mut text = Vec::new();
    crate::text::reader(bytes).read_to_end(&mut text).expect("reading from memory cannot fail");
    text
}

/// A line without its LF or CRLF.
fn content(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}

/// A line as an error shows it: short, with invisible characters spelt out.
fn quote(line: &[u8]) -> String {
    const SHOWN: usize = 160;
    let line = content(line);
    let text = String::from_utf8_lossy(&line[..line.len().min(SHOWN)]);
    format!("{text:?}{}", if line.len() > SHOWN { "..." } else { "" })
}

/// The part of a patch that concerns one file.
#[derive(Clone, Debug, Default)]
pub struct Section {
    /// Safe relative paths. Where one side is /dev/null, both are the other side's.
    pub old: String,
    pub new: String,
    /// The paths had prefixes such as `a/` and `b/`, which are gone, so they start at the project's root.
    pub rooted: bool,
    /// A name that was absolute or climbed with `..`, as in a diff of two loose files. Only its last part is kept.
    outside: Option<String>,
    pub action: Action,
    executable: Option<bool>,
    /// Why it cannot be applied, which only matters if it is not skipped.
    unsupported: Option<&'static str>,
    /// Which of the file's mails it is in.
    mail: usize,
    hunks: Vec<hunk::Hunk>,
}
