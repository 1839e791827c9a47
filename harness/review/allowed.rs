//! OpenSSH's allowed-signers file.

use std::ops::{Range, RangeInclusive};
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

    /// The principals of the key with this fingerprint.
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
    let (mut applies, now) = (true, jiff::Timestamp::now().as_second());
    for option in if at == 2 { fields(words[1], |c| c == ',') } else { Vec::new() } {
        let (name, value) = option.split_once('=').unwrap_or((option, ""));
        let value = value.trim_matches('"');
        let names_us = |pattern: &str| WildMatch::new(pattern).matches(NAMESPACE);
        applies &= match name.to_lowercase().as_str() {
            "namespaces" => {
                value.split(',').any(names_us)
                    && !value.split(',').filter_map(|one| one.strip_prefix('!')).any(names_us)
            }
            "valid-after" => time(value)? <= now,
            "valid-before" => now <= time(value)?,
            // A CA key only vouches for certificates, and may not sign reviews itself.
            "cert-authority" => false,
            _ => bail!("`{name}` is not an option"),
        };
    }
    Ok(applies.then(|| (words[0].trim_matches('"').to_owned(), key)))
}

/// `YYYYMMDD[HHMM[SS]]`, in local time unless `Z` or `UTC` follows. In seconds since 1970.
fn time(value: &str) -> Result<i64> {
    let upper = value.to_ascii_uppercase();
    let in_utc = upper.strip_suffix('Z').or(upper.strip_suffix("UTC"));
    let digits = in_utc.unwrap_or(value);
    let parse = || {
        if ![8, 12, 14].contains(&digits.len()) || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let digits = format!("{digits:0<14}");
        // The ranges that strptime accepts. mktime then normalises a date such as 31 February.
        let field = |at: Range<usize>, range: RangeInclusive<i32>| {
            digits[at].parse().ok().filter(|number| range.contains(number))
        };
        let date = [field(0..4, 0..=9999)?, field(4..6, 1..=12)?, field(6..8, 1..=31)?];
        let clock = [field(8..10, 0..=23)?, field(10..12, 0..=59)?, field(12..14, 0..=61)?];
        Some(seconds(date, clock, in_utc.is_some())).filter(|&seconds| seconds > 0)
    };
    parse().with_context(|| format!("`{value}` is not a time after 1970; write YYYYMMDD[HHMM[SS]][Z]"))
}

/// Converts a date with libc, as OpenSSH does, so that both interpret `TZ` alike. OpenSSH leaves `tm_isdst` at 0, so a
/// local time is the zone's standard time, in summer too.
#[allow(unsafe_code)]
fn seconds([year, month, day]: [i32; 3], [hour, minute, second]: [i32; 3], in_utc: bool) -> i64 {
    // SAFETY: all zeros is a valid `tm`, the calls touch only it, and samplegate never changes its environment.
    unsafe {
        let mut time: libc::tm = std::mem::zeroed();
        (time.tm_year, time.tm_mon, time.tm_mday) = (year - 1900, month - 1, day);
        (time.tm_hour, time.tm_min, time.tm_sec) = (hour, minute, second);
        if in_utc { libc::timegm(&mut time) } else { libc::mktime(&mut time) }
    }
}
