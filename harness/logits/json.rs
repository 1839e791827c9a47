//! JSON and JSON Lines, read as a stream. serde_json refuses the `-Infinity` and `NaN` that Python writes.

use std::collections::{BTreeMap, BTreeSet};
use std::io::BufRead;

use anyhow::{Context, Result, bail, ensure};

use super::names::parameter;
use super::spool::{MOST_KEYS, Spools, number};
use crate::limits;

const DEEPEST: usize = 16;
/// Longer strings are skipped, since they are neither keys nor numbers.
const WORD_BYTES: usize = 512;

struct Parser<R> {
    text: R,
    line: usize,
    spools: Spools,
    /// How many outermost objects there are, and how many of them have each parameter.
    records: usize,
    given: BTreeMap<String, usize>,
}

/// `line` is the number of the first.
pub fn read(text: impl BufRead, line: usize) -> Result<Spools> {
    let mut parser = Parser { text, line, spools: Spools::default(), records: 0, given: BTreeMap::new() };
    while parser.skip_space()?.is_some() {
        parser.value("", 0).with_context(|| format!("line {}", parser.line))?;
    }
    for (name, count) in parser.given {
        ensure!(
            count == parser.records,
            "`{name}` is in {count} of {} records; give it in each, as null where it is off",
            parser.records
        );
    }
    Ok(parser.spools)
}

impl<R: BufRead> Parser<R> {
    fn peek(&mut self) -> Result<Option<u8>> {
        Ok(self.text.fill_buf()?.first().copied())
    }

    fn take(&mut self) -> Result<u8> {
        let byte = self.peek()?.context("the JSON is cut short")?;
        self.line += usize::from(byte == b'\n');
        self.text.consume(1);
        Ok(byte)
    }

    fn skip_space(&mut self) -> Result<Option<u8>> {
        while self.peek()?.is_some_and(|byte| byte.is_ascii_whitespace()) {
            self.take()?;
        }
        self.peek()
    }

    /// Returns how deeply lists nest in the value.
    fn value(&mut self, name: &str, depth: usize) -> Result<usize> {
        ensure!(depth <= DEEPEST, "it nests more than {DEEPEST} deep");
        match self.skip_space()?.context("the JSON is cut short")? {
            b'[' => self.list(name, depth),
            b'{' => {
                self.records += usize::from(name.is_empty());
                let mut keys = BTreeSet::new();
                self.items(b'}', |parser| {
                    ensure!(parser.skip_space()? == Some(b'"'), "a key must be in double quotes");
                    let key = parser.word()?;
                    ensure!(keys.insert(key.clone()), "an object has the key {key:?} twice");
                    ensure!(keys.len() <= MOST_KEYS, "it has over {MOST_KEYS} keys");
                    ensure!(parser.skip_space()? == Some(b':'), "`:` must follow a key");
                    parser.take()?;
                    if name.is_empty() && parameter(&key).is_some() {
                        *parser.given.entry(key.trim().to_owned()).or_default() += 1;
                    }
                    parser
                        .value(&if name.is_empty() { key } else { format!("{name}.{key}") }, depth + 1)
                        .map(drop)
                })?;
                Ok(0)
            }
            first => {
                let (word, line) = (self.word()?, self.line);
                // JavaScript writes -Infinity as null. For a parameter, null is off.
                let null = [-1.0, 1.0, 1.0, 0.0]
                    .get(parameter(name).unwrap_or(4))
                    .copied()
                    .unwrap_or(f32::NEG_INFINITY);
                let spool = self.spools.named(name)?;
                match number(&word).or((word == "null").then_some(null)) {
                    Some(value) => spool.push(value)?,
                    None if first == b'"' || word == "true" || word == "false" => {
                        spool.spoil(format!("line {line}: {word:?} is not a number"))
                    }
                    None => bail!("{word:?} is not a number"),
                }
                Ok(0)
            }
        }
    }

    fn list(&mut self, name: &str, depth: usize) -> Result<usize> {
        let (mut count, mut inner, mut of_objects) = (0, None, false);
        self.items(b']', |parser| {
            of_objects |= parser.skip_space()? == Some(b'{');
            let nesting = parser.value(name, depth + 1)?;
            ensure!(*inner.get_or_insert(nesting) == nesting, "a list holds both numbers and lists");
            count += 1;
            ensure!(count <= limits::ROWS, "a list has over {} items", limits::ROWS);
            Ok(())
        })?;
        let (nesting, line) = (inner.unwrap_or(0) + 1, self.line);
        if !of_objects {
            let spool = self.spools.named(name)?;
            match nesting {
                1 => spool.end_row(line),
                2 => spool.end_sequence(count),
                3 => spool.sequences = Some(count),
                _ => spool.spoil("its shape is not [V], [B, V] or [B, T, V]".into()),
            }
        }
        Ok(nesting)
    }

    fn items(&mut self, close: u8, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.take()?;
        while self.skip_space()? != Some(close) {
            item(self)?;
            match self.skip_space()?.context("the JSON is cut short")? {
                b',' => _ = self.take()?,
                next => ensure!(next == close, "`,` or `{}` must follow a value", close as char),
            }
        }
        self.take().map(drop)
    }

    /// A string's content, or a bare word.
    fn word(&mut self) -> Result<String> {
        let mut word = Vec::new();
        if self.peek()? == Some(b'"') {
            self.take()?;
            loop {
                let byte = match self.take()? {
                    b'"' => break,
                    b'\\' => self.take()?,
                    byte => byte,
                };
                word.extend((word.len() < WORD_BYTES).then_some(byte));
            }
        } else {
            while self.peek()?.is_some_and(|byte| !byte.is_ascii_whitespace() && !b",]}".contains(&byte)) {
                ensure!(word.len() < WORD_BYTES, "a number is too long");
                word.push(self.take()?);
            }
        }
        Ok(String::from_utf8_lossy(&word).into_owned())
    }
}
