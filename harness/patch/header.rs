//! The file names in a diff's headers.

use anyhow::{Context, Result, bail, ensure};

use crate::tree::relative_path;

/// One side of a `---` and `+++` pair.
pub struct Side {
    /// None for /dev/null.
    pub name: Option<String>,
    /// `diff -N` dates a file that does not exist to the start of 1970, in local time.
    pub at_epoch: bool,
}

impl Side {
    pub fn parse(text: &str) -> Result<Self> {
        let (name, stamp) = match text.strip_prefix('"') {
            Some(quoted) => unquote(quoted)?,
            None => {
                let (name, stamp) = text.split_at(stamp_start(text));
                (name.trim().to_owned(), stamp)
            }
        };
        let at_epoch = ["1970-01-01 ", "1969-12-31 "].iter().any(|day| stamp.trim_start().starts_with(day));
        Ok(Self { name: (name != "/dev/null").then_some(name), at_epoch })
    }
}

/// A tab comes before the time stamp, unless an editor has turned it into spaces.
fn stamp_start(text: &str) -> usize {
    const SHAPE: &[u8] = b" 0000-00-00 00:00";
    let shape = |byte: &u8| if byte.is_ascii_digit() { b'0' } else { *byte };
    let dated = |window: &[u8]| window.iter().map(shape).eq(SHAPE.iter().copied());
    text.find('\t').or_else(|| text.as_bytes().windows(SHAPE.len()).position(dated)).unwrap_or(text.len())
}

/// A name that fills the rest of its line, as after `rename from`.
pub fn whole_name(text: &str) -> Result<String> {
    text.strip_prefix('"').map_or_else(|| Ok(text.to_owned()), |quoted| Ok(unquote(quoted)?.0))
}

/// The two names after `diff --git`. None if spaces make them ambiguous: then later lines name them.
pub fn git_names(text: &str) -> Result<Option<(String, String)>> {
    if let Some(quoted) = text.strip_prefix('"') {
        let (old, rest) = unquote(quoted)?;
        return Ok(Some((old, whole_name(rest.trim_start())?)));
    }
    fn tail(name: &str) -> &str {
        name.split_once('/').map_or(name, |(_, tail)| tail)
    }
    // Equal names leave the space between them near the middle, however long the prefixes are.
    let mut splits = text.match_indices(' ').filter(|(at, _)| at.abs_diff(text.len() / 2) < 256);
    Ok(splits.find_map(|(at, _)| {
        let (old, new) = (&text[..at], &text[at + 1..]);
        (tail(old) == tail(new)).then(|| (old.to_owned(), new.to_owned()))
    }))
}

/// Reads a C string from after its opening quote, and returns what follows it too.
fn unquote(text: &str) -> Result<(String, &str)> {
    let mut name = Vec::new();
    let mut bytes = text.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        name.push(match byte {
            b'"' => {
                return Ok((String::from_utf8(name).context("a file name is not UTF-8")?, &text[at + 1..]));
            }
            b'\\' => match bytes.next().map(|(_, escaped)| escaped) {
                Some(b'0'..=b'3') => {
                    bytes.nth(1);
                    let digits =
                        text.get(at + 1..at + 4).and_then(|digits| u8::from_str_radix(digits, 8).ok());
                    digits.context("a file name has a broken escape")?
                }
                Some(escaped @ (b'"' | b'\\')) => escaped,
                _ => bail!("a file name holds a control character"),
            },
            _ => byte,
        });
    }
    bail!("a file name lacks its closing quote")
}

/// Checks both names, and removes prefixes that are plainly no part of them. Tells whether it did.
pub fn settle(old: Option<&str>, new: Option<&str>, git: bool) -> Result<(String, String, bool)> {
    let clean = |name: &str| {
        let path = relative_path(&name.replace('\\', "/"))?;
        ensure!(!path.split('/').any(|part| part.eq_ignore_ascii_case(".git")), "{name:?} is inside .git");
        Ok(path)
    };
    let (old_path, new_path) = (old.map(clean).transpose()?, new.map(clean).transpose()?);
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
