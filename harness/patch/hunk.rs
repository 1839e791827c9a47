//! One hunk: its header, and exactly the lines that the header counts.

use anyhow::{Context, Result, ensure};
use diffy::{HunkRange, Line};

use super::{content, quote};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Context,
    Removed,
    Added,
}

#[derive(Clone, Debug)]
pub struct Hunk {
    /// Such as `@@ -1,3 +1,4 @@`.
    pub header: String,
    /// How many lines come before it, in the old file and in the new.
    pub old_start: usize,
    pub new_start: usize,
    /// Each with its line ending, unless the file ends without one.
    pub lines: Vec<(Role, Vec<u8>)>,
    /// The patch ended early, and the rest was taken to be blank context that an editor trimmed.
    pub padded: bool,
}

/// Blank context lines that may be missing from the very end of a patch.
const TRIMMED_LINES: usize = 3;
/// The most blank context lines that are told apart from blank lines after the hunk.
const BLANK_CONTEXT: usize = 16;

impl Hunk {
    /// `lines` are all that look like part of it. A mail's signature or blank lines may be among them, so each
    /// possible end is tried against the header's counts. `crlf`: the patch itself was saved with CRLF.
    pub fn parse(header: &[u8], lines: &[&[u8]], crlf: bool, ends_patch: bool) -> Result<Self> {
        let is_signature = |&at: &usize| {
            lines[at].trim_ascii_end() == b"--"
                && !lines.get(at + 1).is_some_and(|next| next.starts_with(b"+"))
        };
        let unsigned = &lines[..(0..lines.len()).rfind(is_signature).unwrap_or(lines.len())];
        let ends = [lines, unsigned].into_iter().flat_map(|lines| {
            let filled = lines.iter().rposition(|line| !line.trim_ascii().is_empty()).map_or(0, |at| at + 1);
            (filled..lines.len()).take(BLANK_CONTEXT).chain([lines.len()]).rev().map(|end| (end, 0))
        });
        let paddings = (1..=TRIMMED_LINES).filter(|_| ends_patch).map(|padding| (lines.len(), padding));
        let mut readings =
            ends.chain(paddings).map(|(end, padding)| Self::read(header, &lines[..end], crlf, padding));
        let hunk = readings.find_map(|hunk| hunk).with_context(|| {
            let cut_short = if ends_patch { "; the patch may be cut short" } else { "" };
            format!("hunk {} does not have the lines that its header counts{cut_short}", quote(header))
        })?;
        ensure!(
            hunk.lines.iter().any(|line| line.0 != Role::Context),
            "hunk {} changes nothing",
            hunk.header
        );
        Ok(hunk)
    }

    fn read(header: &[u8], lines: &[&[u8]], crlf: bool, padding: usize) -> Option<Self> {
        let mut text = [content(header), b"\n"].concat();
        for &line in lines {
            text.extend_from_slice(match line {
                // diff translates these words.
                [b'\\', ..] => b"\\ No newline at end of file",
                _ if crlf || content(line).is_empty() => content(line),
                _ => line.strip_suffix(b"\n").unwrap_or(line),
            });
            text.push(b'\n');
        }
        text.extend(b"\n".repeat(padding));
        let patch = diffy::Patch::from_bytes(&text).ok()?;
        let hunk = patch.hunks().first()?;
        let (old, new) = (hunk.old_range(), hunk.new_range());
        // An empty range names the line before it.
        let before = |range: HunkRange| {
            u32::try_from(range.start().saturating_sub(usize::from(!range.is_empty())))
                .ok()
                .map(|at| at as usize)
        };
        let owned = |line: &Line<[u8]>| match *line {
            Line::Context(text) => (Role::Context, text.to_vec()),
            Line::Delete(text) => (Role::Removed, text.to_vec()),
            Line::Insert(text) => (Role::Added, text.to_vec()),
        };
        Some(Self {
            header: format!("@@ -{old} +{new} @@"),
            old_start: before(old)?,
            new_start: before(new)?,
            lines: hunk.lines().iter().map(owned).collect(),
            padded: padding > 0,
        })
    }

    /// The lines that the file must have.
    pub fn old_lines(&self) -> Vec<&[u8]> {
        self.lines.iter().filter(|(role, _)| *role != Role::Added).map(|(_, text)| text.as_slice()).collect()
    }

    /// The number of context lines before the first change, and after the last.
    pub fn context(&self) -> (usize, usize) {
        let is_context = |line: &&(Role, Vec<u8>)| line.0 == Role::Context;
        (
            self.lines.iter().take_while(is_context).count(),
            self.lines.iter().rev().take_while(is_context).count(),
        )
    }

    pub fn reversed(&self) -> Self {
        let mut hunk = Self { old_start: self.new_start, new_start: self.old_start, ..self.clone() };
        for (role, _) in &mut hunk.lines {
            *role = match role {
                Role::Context => Role::Context,
                Role::Removed => Role::Added,
                Role::Added => Role::Removed,
            };
        }
        hunk
    }
}
