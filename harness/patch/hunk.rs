//! One hunk: its header, and exactly the lines that the header counts.

use anyhow::{Context, Result, bail, ensure};

use super::parse::Lines;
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

impl Hunk {
    /// Reads the hunk whose header is the next line. `crlf`: the patch itself was saved with CRLF.
    pub fn parse(lines: &mut Lines, crlf: bool) -> Result<Self> {
        let header = lines.next().unwrap_or_default();
        let (mut hunk, mut old, mut new) =
            Self::from_header(header).with_context(|| format!("{} is not a hunk header", quote(header)))?;
        while old + new > 0 {
            let line = lines.next().unwrap_or_else(|| {
                hunk.padded = true;
                b"\n"
            });
            let trimmed = || old == new && old <= TRIMMED_LINES && hunk.changes_something();
            ensure!(!hunk.padded || trimmed(), "the patch ends in the middle of hunk {}", hunk.header);
            let (role, text) = match line {
                [b' ', text @ ..] if old > 0 && new > 0 => (Role::Context, text),
                [b'-', text @ ..] if old > 0 => (Role::Removed, text),
                [b'+', text @ ..] if new > 0 => (Role::Added, text),
                _ if content(line).is_empty() && old > 0 && new > 0 => (Role::Context, line),
                _ => bail!(
                    "hunk {} does not have the lines that its header counts: {old} old and {new} new are still due at {}",
                    hunk.header,
                    quote(line)
                ),
            };
            old -= usize::from(role != Role::Added);
            new -= usize::from(role != Role::Removed);
            let mut text =
                if crlf { content(text) } else { text.strip_suffix(b"\n").unwrap_or(text) }.to_vec();
            // diff translates the words of "\ No newline at end of file".
            if lines.next_if(b"\\").is_none() {
                text.push(b'\n');
            }
            hunk.lines.push((role, text));
        }
        hunk.refuse_surplus(lines)?;
        ensure!(hunk.changes_something(), "hunk {} changes nothing", hunk.header);
        Ok(hunk)
    }

    fn from_header(line: &[u8]) -> Option<(Self, usize, usize)> {
        let range = |text: &str| {
            let (first, count) = text.split_once(',').unwrap_or((text, "1"));
            let (first, count) = (first.parse::<u32>().ok()? as usize, count.parse::<u32>().ok()? as usize);
            // An empty range names the line before it.
            Some((first.saturating_sub(usize::from(count > 0)), count))
        };
        let line = String::from_utf8_lossy(line);
        let (old, new) = line.strip_prefix("@@ -")?.split_once(" @@")?.0.split_once(" +")?;
        let ((old_start, old_count), (new_start, new_count)) = (range(old)?, range(new)?);
        let header = format!("@@ -{old} +{new} @@");
        Some((Self { header, old_start, new_start, lines: Vec::new(), padded: false }, old_count, new_count))
    }

    /// Lines beyond the header's counts would otherwise be dropped in silence, as if they were prose.
    fn refuse_surplus(&self, lines: &mut Lines) -> Result<()> {
        while lines.peek(0).is_some_and(|line| line.trim_ascii().is_empty()) {
            lines.next();
        }
        let Some(line @ [b' ' | b'+' | b'-', ..]) = lines.peek(0) else { return Ok(()) };
        let follows_diff = lines.peek(1).is_some_and(|next| next.starts_with(b"+"));
        let signature = line.trim_ascii_end() == b"--" && !follows_diff;
        if signature || lines.at_file_pair() {
            return Ok(());
        }
        lines.next();
        bail!("hunk {} has more lines than its header counts, from {}", self.header, quote(line))
    }

    fn changes_something(&self) -> bool {
        self.lines.iter().rev().any(|(role, _)| *role != Role::Context)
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
