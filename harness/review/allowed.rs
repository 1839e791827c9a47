//! OpenSSH's allowed-signers file.

use std::path::Path;

use anyhow::{Context, Result, bail};
use ssh_key::PublicKey;
use wildmatch::WildMatch;

use super::signature::{NAMESPACE, fingerprint};
use crate::tree::read_limited;
use crate::{limits, text};

pub struct AllowedSigners(Vec<(String, PublicKey)>);

impl AllowedSigners {
    /// Keeps the keys that may sign reviews now.
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = read_limited(path, limits::SOURCE_BYTES)?;
        let mut signers = Vec::new();
        for (index, line) in text::decode(&bytes).lines().map(str::trim).enumerate() {
            if !line.is_empty() && !line.starts_with('#') {
                signers.extend(
                    entry(line)
                        .with_context(|| format!("cannot use {}: line {}", path.display(), index + 1))?,
                );
            }
        }
        Ok(Self(signers))
    }

    /// Of the key with this fingerprint.
    pub fn principals(&self, key: &str) -> Option<&str> {
        self.0
            .iter()
            .find(|(_, allowed)| fingerprint(allowed) == key)
            .map(|(principals, _)| principals.as_str())
    }
}

fn fields(text: &str, is_separator: fn(char) -> bool) -> Vec<&str> {
    let mut quoted = false;
    let splits = |c| {
        quoted ^= c == '"';
        !quoted && is_separator(c)
    };
    text.split(splits).filter(|field| !field.is_empty()).collect()
}

fn entry(line: &str) -> Result<Option<(String, PublicKey)>> {
    let words = fields(line, char::is_whitespace);
    let key_at = |at: usize| Some((at, PublicKey::from_openssh(&words.get(at..at + 2)?.join(" ")).ok()?));
    let (at, key) = key_at(1)
        .or_else(|| key_at(2))
        .context("write `NAME [OPTIONS] KEY-TYPE KEY`, as for `ssh-keygen -Y verify`")?;
    let mut applies = true;
    for option in if at == 2 { fields(words[1], |c| c == ',') } else { Vec::new() } {
        let (name, value) = option.split_once('=').unwrap_or((option, ""));
        let value = value.trim_matches('"');
        let names_us = |pattern: &str| WildMatch::new(pattern).matches(NAMESPACE);
        applies &= match name.to_lowercase().as_str() {
            "namespaces" => {
                value.split(',').any(names_us)
                    && !value.split(',').filter_map(|one| one.strip_prefix('!')).any(names_us)
            }
            "valid-after" => time(value)? <= jiff::Timestamp::now(),
            "valid-before" => jiff::Timestamp::now() <= time(value)?,
            // Such a key vouches for certificates, and may not sign by itself.
            "cert-authority" => false,
            _ => bail!("`{name}` is not an option"),
        };
    }
    Ok(applies.then(|| (words[0].trim_matches('"').to_owned(), key)))
}

/// `YYYYMMDD[HHMM[SS]][Z]`, taken as UTC.
fn time(value: &str) -> Result<jiff::Timestamp> {
    let digits = format!("{:0<14}+0000", value.trim_end_matches(['Z', 'z']));
    jiff::Timestamp::strptime("%Y%m%d%H%M%S%z", digits).with_context(|| format!("`{value}` is not a time"))
}
