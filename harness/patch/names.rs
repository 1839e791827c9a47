//! From the names in a diff's headers to safe relative paths.

use std::sync::LazyLock;

use anyhow::{Context, Result};
use regex::Regex;

use crate::tree::relative_path;

/// A tab comes before the time stamp, unless an editor has turned it into spaces.
static STAMP: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(\t| +[0-9]{4}-[0-9]{2}-[0-9]{2} [0-9]{2}:[0-9]{2}).*").unwrap());

/// One side of a `---` and `+++` pair.
pub struct Side {
    /// None for /dev/null.
    pub name: Option<String>,
    /// `diff -N` dates a file that does not exist to the start of 1970, in local time.
    pub at_epoch: bool,
}

impl Side {
    pub fn parse(text: &str) -> Result<Self> {
        let (name, stamp) = text.split_at(STAMP.find(text).map_or(text.len(), |stamp| stamp.start()));
        let name = unquote(name.trim())?.0;
        let at_epoch = ["1970-01-01 ", "1969-12-31 "].iter().any(|day| stamp.trim_start().starts_with(day));
        Ok(Self { name: (name != "/dev/null").then_some(name), at_epoch })
    }
}

/// A name in git's quotes and what follows it, or all of an unquoted text.
fn unquote(text: &str) -> Result<(String, &str)> {
    let (name, length) = gix_quote::ansi_c::undo(text.into()).ok().context("a file name is badly quoted")?;
    let name = String::from_utf8(name.to_vec()).context("a file name is not UTF-8")?;
    Ok((name, text.get(length..).unwrap_or_default()))
}

fn path_of(name: &str) -> Result<String> {
    relative_path(&name.replace('\\', "/"))
}

/// A path that fills the rest of its line, as after `rename from`.
pub fn whole(text: &str) -> Result<String> {
    path_of(&unquote(text)?.0)
}

/// The two names after `diff --git`. None if spaces make them ambiguous: then later lines name them.
pub fn of_git_diff(text: &str) -> Result<Option<(String, String)>> {
    if text.starts_with('"') {
        let (old, rest) = unquote(text)?;
        return Ok(Some((old, unquote(rest.trim_start())?.0)));
    }
    fn tail(name: &str) -> &str {
        name.split_once('/').map_or(name, |(_, tail)| tail)
    }
    // Equal names leave the space between them near the middle, however long the prefixes are.
    let splits = text.match_indices(' ').filter(|(at, _)| at.abs_diff(text.len() / 2) < 256);
    let mut pairs = splits.map(|(at, _)| (&text[..at], &text[at + 1..]));
    Ok(pairs.find(|(old, new)| tail(old) == tail(new)).map(|(old, new)| (old.into(), new.into())))
}

/// Checks both names, and removes prefixes that are plainly no part of them. Tells whether it did.
pub fn settle(old: Option<&str>, new: Option<&str>, git: bool) -> Result<(String, String, bool)> {
    let (old_path, new_path) = (old.map(path_of).transpose()?, new.map(path_of).transpose()?);
    let old = old_path.as_deref().or(new_path.as_deref()).context("both sides are /dev/null")?;
    let new = new_path.as_deref().unwrap_or(old);
    if let (Some((old_prefix, old_tail)), Some((new_prefix, new_tail))) =
        (old.split_once('/'), new.split_once('/'))
    {
        let usual = (old_path.is_none() || old_prefix == "a") && (new_path.is_none() || new_prefix == "b");
        if usual || (git && old_prefix != new_prefix) {
            return Ok((old_tail.to_owned(), new_tail.to_owned(), true));
        }
    }
    Ok((old.to_owned(), new.to_owned(), false))
}
