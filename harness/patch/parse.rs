//! Finds the sections of a patch among mail headers, messages, diffstats and signatures.

use anyhow::{Context, Result, bail, ensure};

use super::header::{self, Side};
use super::hunk::{Hunk, Role};
use super::{Action, BOM, Section, content, quote};
use crate::limits;

pub struct Lines<'a> {
    lines: Vec<&'a [u8]>,
    read: usize,
}

impl<'a> Lines<'a> {
    pub fn peek(&self, ahead: usize) -> Option<&'a [u8]> {
        // Patches that were joined with `cat` have a byte-order mark each.
        self.lines.get(self.read + ahead).map(|line| line.strip_prefix(BOM).unwrap_or(line))
    }

    pub fn next(&mut self) -> Option<&'a [u8]> {
        self.peek(0).inspect(|_| self.read += 1)
    }

    /// Takes the next line if it starts with `prefix`, and returns the rest of its text.
    pub fn next_if(&mut self, prefix: &[u8]) -> Option<String> {
        let rest = self.peek(0)?.strip_prefix(prefix)?;
        self.read += 1;
        Some(String::from_utf8_lossy(content(rest)).into_owned())
    }

    fn at(&self, ahead: usize, prefix: &[u8]) -> bool {
        self.peek(ahead).is_some_and(|line| line.starts_with(prefix))
    }

    pub fn at_file_pair(&self) -> bool {
        self.at(0, b"--- ") && self.at(1, b"+++ ")
    }
}

pub fn sections(text: &[u8]) -> Result<Vec<Section>> {
    let lines = text.split_inclusive(|&byte| byte == b'\n');
    ensure!(lines.clone().count() <= limits::PATCH_LINES, "it has over {} lines", limits::PATCH_LINES);
    let mut lines = Lines { lines: lines.collect(), read: 0 };
    let sections = scan(&mut lines).with_context(|| format!("line {}", lines.read))?;
    ensure!(!text.trim_ascii().is_empty(), "it is empty");
    ensure!(
        !sections.is_empty(),
        "it holds no unified diff; make one with `diff -u` or `git diff --no-color`"
    );
    Ok(sections)
}

fn scan(lines: &mut Lines) -> Result<Vec<Section>> {
    let (mut sections, mut mail) = (Vec::new(), 0);
    while let Some(line) = lines.peek(0) {
        if let Some(names) = lines.next_if(b"diff --git ") {
            sections.push(Section { mail, ..git_section(&names, lines)? });
        } else if lines.at_file_pair() {
            sections.push(Section { mail, ..plain_section(lines)? });
        } else {
            lines.next();
            refuse_lost_changes(content(line))?;
            mail += usize::from(line.starts_with(b"From ") || line.starts_with(b"commit "));
        }
    }
    Ok(sections)
}

/// Text between sections is ignored, unless it stands for a change that would then be lost or garbled.
fn refuse_lost_changes(line: &[u8]) -> Result<()> {
    if line.starts_with(b"@@ -") {
        bail!("hunk {} does not follow a `---` and `+++` pair or another hunk", quote(line));
    } else if line.starts_with(b"Binary files ") && line.ends_with(b" differ") {
        bail!("binary patches are not supported: {}", quote(line));
    } else if line.starts_with(b"diff --cc ") || line.starts_with(b"diff --combined ") {
        bail!("the combined diff of a merge cannot be applied; diff against one parent");
    } else if line == b"***************" {
        bail!("context diffs are not supported; make a unified one with `diff -u`");
    } else if let Some(encoding) = line.to_ascii_lowercase().strip_prefix(b"content-transfer-encoding:") {
        ensure!(
            !matches!(encoding.trim_ascii(), b"quoted-printable" | b"base64"),
            "the mail's body is encoded; decode it with `git mailinfo`"
        );
    }
    Ok(())
}

fn plain_section(lines: &mut Lines) -> Result<Section> {
    let (old, new, hunks) = body(lines)?;
    let is_outside = |name: &str| name.starts_with('/') || name.starts_with("../");
    let outside = old.name.iter().chain(&new.name).find(|name| is_outside(name)).cloned();
    let [old_name, new_name] = [&old.name, &new.name].map(|name| {
        name.as_deref().and_then(|name| if is_outside(name) { name.rsplit('/').next() } else { Some(name) })
    });
    let (old_name, new_name, rooted) = header::settle(old_name, new_name, false)?;
    let only = |role| matches!(&hunks[..], [hunk] if hunk.lines.iter().all(|line| line.0 == role));
    let action = if old.name.is_none() || (old.at_epoch && only(Role::Added)) {
        Action::Add
    } else if new.name.is_none() || (new.at_epoch && only(Role::Removed)) {
        Action::Delete
    } else {
        Action::Modify
    };
    Ok(Section { old: old_name, new: new_name, rooted, outside, action, hunks, ..Section::default() })
}

/// A `---` and `+++` pair, and its hunks.
fn body(lines: &mut Lines) -> Result<(Side, Side, Vec<Hunk>)> {
    let crlf = lines.peek(0).is_some_and(|line| line.ends_with(b"\r\n"));
    let old = Side::parse(&lines.next_if(b"--- ").unwrap_or_default())?;
    let new = Side::parse(&lines.next_if(b"+++ ").unwrap_or_default())?;
    let mut hunks = Vec::new();
    while lines.at(0, b"@@") {
        hunks.push(Hunk::parse(lines, crlf)?);
    }
    ensure!(!hunks.is_empty(), "no hunk follows the file's names");
    Ok((old, new, hunks))
}

fn git_section(names: &str, lines: &mut Lines) -> Result<Section> {
    let mut section = Section::default();
    let moved = extended_header(&mut section, lines)?;
    let mut names = header::git_names(names)?;
    let climbs = |name: &str| name.split('/').nth(1) == Some("..");
    if lines.at_file_pair() {
        let (old, new, hunks) = body(lines)?;
        section.hunks = hunks;
        match (old.name, new.name) {
            (Some(old), Some(new)) => names = Some((old, new)),
            (None, _) => section.action = Action::Add,
            (_, None) => section.action = Action::Delete,
        }
    }
    (section.old, section.new, section.rooted) = match (moved, names) {
        // These two lines never have prefixes, so a folder called `a` must not be taken for one.
        (Some((from, to)), _) => header::settle(Some(&format!("a/{from}")), Some(&format!("b/{to}")), true)?,
        // As `git diff --no-index ../x x` writes.
        (None, Some((old, new))) if climbs(&old) != climbs(&new) => {
            section.outside = [&old, &new].into_iter().find(|name| climbs(name)).cloned();
            header::settle(old.rsplit('/').next(), new.rsplit('/').next(), false)?
        }
        (None, Some((old, new))) => header::settle(Some(&old), Some(&new), true)?,
        (None, None) => bail!("the `diff --git` line does not name one file"),
    };
    let idle = section.action == Action::Modify && section.executable.is_none() && section.hunks.is_empty();
    ensure!(!idle || section.unsupported.is_some(), "no change follows the header for {}", section.new);
    Ok(section)
}

/// Reads git's lines on modes, renames and copies. Returns the two ends of a rename or copy.
fn extended_header(section: &mut Section, lines: &mut Lines) -> Result<Option<(String, String)>> {
    const IGNORED: [&[u8]; 3] = [b"old mode ", b"similarity index ", b"dissimilarity index "];
    let (mut from, mut to) = (None, None);
    let end = |name: String| header::whole_name(&name).and_then(|name| crate::tree::relative_path(&name));
    loop {
        if let Some(mode) = lines.next_if(b"new file mode ") {
            section.action = Action::Add;
            set_mode(section, &mode);
        } else if let Some(mode) = lines.next_if(b"new mode ") {
            set_mode(section, &mode);
        } else if lines.next_if(b"deleted file mode ").is_some() {
            section.action = Action::Delete;
        } else if let Some(name) = lines.next_if(b"rename from ") {
            (section.action, from) = (Action::Rename, Some(end(name)?));
        } else if let Some(name) = lines.next_if(b"copy from ") {
            (section.action, from) = (Action::Copy, Some(end(name)?));
        } else if let Some(name) = lines.next_if(b"rename to ").or_else(|| lines.next_if(b"copy to ")) {
            to = Some(end(name)?);
        } else if let Some(index) = lines.next_if(b"index ") {
            if index.ends_with(" 120000") || index.ends_with(" 160000") {
                section.unsupported = Some(NOT_A_FILE);
            }
        } else if lines.next_if(b"GIT binary patch").or_else(|| lines.next_if(b"Binary files ")).is_some() {
            section.unsupported = Some("binary patches are not supported");
        } else if !IGNORED.iter().any(|prefix| lines.next_if(prefix).is_some()) {
            ensure!(from.is_some() == to.is_some(), "a rename or copy names only one of its ends");
            return Ok(from.zip(to));
        }
    }
}

const NOT_A_FILE: &str = "patches to symbolic links and submodules are not supported";

fn set_mode(section: &mut Section, mode: &str) {
    match mode.trim().strip_prefix("100") {
        Some(permissions) => section.executable = Some(permissions.starts_with('7')),
        None => section.unsupported = Some(NOT_A_FILE),
    }
}
