//! Finds the sections of a patch among mail headers, messages, diffstats and signatures. diffy parses their hunks.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};

use super::hunk::{Hunk, Role};
use super::names::{self, Side};
use super::{Action, BOM, Section, content, quote};
use crate::limits;

/// The lines that are still to be read.
type Lines<'t> = &'t [&'t [u8]];

const GIT_HEADERS: [&str; 13] = [
    "old mode ",
    "new mode ",
    "new file mode ",
    "deleted file mode ",
    "rename from ",
    "rename to ",
    "copy from ",
    "copy to ",
    "similarity index ",
    "dissimilarity index ",
    "index ",
    "GIT binary patch",
    "Binary files ",
];

pub fn sections(text: &[u8]) -> Result<Vec<Section>> {
    ensure!(!text.trim_ascii().is_empty(), "it is empty");
    let lines = text.split_inclusive(|&byte| byte == b'\n');
    ensure!(lines.clone().count() <= limits::PATCH_LINES, "it has over {} lines", limits::PATCH_LINES);
    // Patches that were joined with `cat` have a byte-order mark each.
    let lines: Vec<_> = lines.map(|line| line.strip_prefix(BOM).unwrap_or(line)).collect();
    let mut rest = &lines[..];
    let sections = scan(&mut rest).with_context(|| format!("line {}", lines.len() - rest.len()))?;
    ensure!(
        !sections.is_empty(),
        "it holds no unified diff; make one with `diff -u` or `git diff --no-color`"
    );
    Ok(sections)
}

/// Takes the next line if it starts with `prefix`, and returns the rest of its text.
fn take(lines: &mut Lines, prefix: &str) -> Option<String> {
    let rest = lines.first()?.strip_prefix(prefix.as_bytes())?;
    *lines = &lines[1..];
    Some(String::from_utf8_lossy(content(rest)).into_owned())
}

fn start_with(lines: Lines, prefixes: &[&str]) -> bool {
    lines.len() >= prefixes.len()
        && lines.iter().zip(prefixes).all(|(line, prefix)| line.starts_with(prefix.as_bytes()))
}

fn scan(lines: &mut Lines) -> Result<Vec<Section>> {
    let (mut sections, mut mail) = (Vec::new(), 0);
    while let [line, rest @ ..] = *lines {
        if let Some(names) = take(lines, "diff --git ") {
            sections.push(Section { mail, ..git_section(&names, lines)? });
        } else if let Some(body) = body(lines)? {
            sections.push(Section { mail, ..plain_section(body)? });
        } else {
            *lines = rest;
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

/// A `---` and `+++` pair and its hunks, if that comes next.
fn body(lines: &mut Lines) -> Result<Option<(Side, Side, Vec<Hunk>)>> {
    if !start_with(lines, &["--- ", "+++ "]) {
        return Ok(None);
    }
    let crlf = lines[0].ends_with(b"\r\n");
    let [old, new] = ["--- ", "+++ "].map(|prefix| Side::parse(&take(lines, prefix).unwrap_or_default()));
    let mut hunks = Vec::new();
    while let [header @ [b'@', b'@', ..], rest @ ..] = *lines {
        let is_inside = |&at: &usize| {
            matches!(content(rest[at]), [] | [b' ' | b'+' | b'-' | b'\\', ..])
                && !start_with(&rest[at..], &["--- ", "+++ ", "@@"])
        };
        let (own, after) = rest.split_at((0..rest.len()).take_while(is_inside).count());
        *lines = rest;
        hunks.push(Hunk::parse(header, own, crlf, after.is_empty())?);
        *lines = after;
    }
    ensure!(!hunks.is_empty(), "no hunk follows the file's names");
    Ok(Some((old?, new?, hunks)))
}

fn plain_section((old, new, hunks): (Side, Side, Vec<Hunk>)) -> Result<Section> {
    let is_outside = |name: &str| name.starts_with('/') || name.starts_with("../");
    let outside = old.name.iter().chain(&new.name).find(|name| is_outside(name)).cloned();
    let [old_name, new_name] = [&old.name, &new.name].map(|name| {
        name.as_deref().and_then(|name| if is_outside(name) { name.rsplit('/').next() } else { Some(name) })
    });
    let (old_name, new_name, rooted) = names::settle(old_name, new_name, false)?;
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

fn git_section(names: &str, lines: &mut Lines) -> Result<Section> {
    let next = || GIT_HEADERS.iter().find_map(|key| Some((key.trim_end(), take(lines, key)?)));
    let headers: BTreeMap<_, _> = std::iter::from_fn(next).collect();
    let either = |first, second| headers.get(first).or(headers.get(second));
    let actions = [
        ("new file mode", Action::Add),
        ("deleted file mode", Action::Delete),
        ("rename from", Action::Rename),
        ("copy from", Action::Copy),
    ];
    let action =
        actions.iter().find(|(key, _)| headers.contains_key(key)).map_or(Action::Modify, |one| one.1);
    let new_mode = either("new file mode", "new mode").map(|mode| mode.trim());
    let mode = new_mode.or_else(|| Some(headers.get("index")?.split_once(' ')?.1));
    let unsupported = match mode {
        _ if either("GIT binary patch", "Binary files").is_some() => Some("binary patches are not supported"),
        Some("120000" | "160000") => Some("patches to symbolic links and submodules are not supported"),
        _ => None,
    };
    let executable = new_mode.and_then(|mode| mode.strip_prefix("100")).map(|bits| bits.starts_with('7'));
    let mut section = Section { action, executable, unsupported, ..Section::default() };

    let mut names = names::of_git_diff(names)?;
    if let Some((old, new, hunks)) = body(lines)? {
        section.hunks = hunks;
        match (old.name, new.name) {
            (Some(old), Some(new)) => names = Some((old, new)),
            (None, _) => section.action = Action::Add,
            (_, None) => section.action = Action::Delete,
        }
    }
    let climbs = |name: &str| name.split('/').nth(1) == Some("..");
    let moved = (either("rename from", "copy from"), either("rename to", "copy to"));
    (section.old, section.new, section.rooted) = match (moved, names) {
        // These two lines never have prefixes, so a folder called `a` must not be taken for one.
        ((Some(from), Some(to)), _) => (names::whole(from)?, names::whole(to)?, true),
        ((Some(_), _) | (_, Some(_)), _) => bail!("a rename or copy names only one of its ends"),
        // As `git diff --no-index ../x x` writes.
        (_, Some((old, new))) if climbs(&old) != climbs(&new) => {
            section.outside = [&old, &new].into_iter().find(|name| climbs(name)).cloned();
            names::settle(old.rsplit('/').next(), new.rsplit('/').next(), false)?
        }
        (_, Some((old, new))) => names::settle(Some(&old), Some(&new), true)?,
        (_, None) => bail!("the `diff --git` line does not name one file"),
    };
    let idle = section.action == Action::Modify && executable.is_none() && section.hunks.is_empty();
    ensure!(!idle || unsupported.is_some(), "no change follows the header for {}", section.new);
    Ok(section)
}
