//! Text and compressed data go to nameless temporary files, so that memory does not grow with the input.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::names::{is_nested_parameter, parameter};
use super::tensor::{Element, Extent, Tensor};
use super::{Entry, csv, json};
use crate::limits;

/// Enough for the first row of any real vocabulary.
const SNIFFED_BYTES: u64 = 8 << 20;
pub const MOST_KEYS: usize = 256;
const NO_ROOM: &str = "cannot write to the temporary folder";

pub fn copy(mut from: impl Read) -> Result<File> {
    let mut file = tempfile::tempfile().context(NO_ROOM)?;
    io::copy(&mut from, &mut file)?;
    file.rewind()?;
    Ok(file)
}

pub fn of(values: &[f32]) -> Result<Tensor> {
    let file = copy(bytemuck::cast_slice::<f32, u8>(values))?;
    Tensor::new(Extent::whole(Arc::new(file))?, Element::F32, vec![values.len()], None)
}

/// The numbers that a text file gives under one name.
#[derive(Default)]
pub struct Spool {
    file: Option<BufWriter<File>>,
    count: usize,
    /// The length of a row, and of the one being read.
    width: Option<usize>,
    in_row: usize,
    /// How many items the outermost of three nested lists has.
    pub sequences: Option<usize>,
    /// The rows in each list of rows, and whether two such lists differ.
    steps: Option<usize>,
    is_ragged: bool,
    /// Why this is no tensor, which only matters if it is wanted.
    flaw: Option<String>,
}

impl Spool {
    pub fn push(&mut self, value: f32) -> Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            empty => empty.insert(BufWriter::new(tempfile::tempfile().context(NO_ROOM)?)),
        };
        (self.count, self.in_row) = (self.count + 1, self.in_row + 1);
        file.write_all(&value.to_le_bytes()).context(NO_ROOM)
    }

    pub fn end_row(&mut self, line: usize) {
        let length = std::mem::take(&mut self.in_row);
        let width = *self.width.get_or_insert(length);
        if length != width {
            self.spoil(format!("line {line}: a row has {length} values, and the first has {width}"));
        }
    }

    pub fn push_row(&mut self, values: &[f32], line: usize) -> Result<()> {
        values.iter().try_for_each(|&value| self.push(value))?;
        self.end_row(line);
        Ok(())
    }

    pub fn end_sequence(&mut self, rows: usize) {
        self.is_ragged |= *self.steps.get_or_insert(rows) != rows;
    }

    /// Makes all that was read one row.
    pub fn flatten(&mut self) {
        self.width = Some(self.count);
    }

    pub fn spoil(&mut self, flaw: String) {
        self.flaw.get_or_insert(flaw);
    }

    fn into_tensor(self) -> Result<Tensor> {
        if let Some(flaw) = self.flaw {
            bail!(flaw);
        }
        let file = self
            .file
            .context("it holds no numbers")?
            .into_inner()
            .map_err(|error| error.into_error())
            .context(NO_ROOM)?;
        let width = self.width.unwrap_or(self.count).max(1);
        ensure!(self.count.is_multiple_of(width), "its rows differ in length");
        let shape = match (self.count / width, self.sequences) {
            (rows, Some(sequences))
                if !self.is_ragged && self.steps.map(|steps| steps * sequences) == Some(rows) =>
            {
                vec![sequences, rows / sequences, width]
            }
            (rows, _) => vec![rows, width],
        };
        Tensor::new(Extent::whole(Arc::new(file))?, Element::F32, shape, None)
    }
}

#[derive(Default)]
pub struct Spools(BTreeMap<String, Spool>);

impl Spools {
    pub fn named(&mut self, name: &str) -> Result<&mut Spool> {
        ensure!(self.0.len() < MOST_KEYS || self.0.contains_key(name), "it has over {MOST_KEYS} keys");
        Ok(self.0.entry(name.to_owned()).or_default())
    }
}

/// A number as Python, NumPy, JavaScript or a spreadsheet writes it.
pub fn number(text: &str) -> Option<f32> {
    let plain = text
        .parse::<f64>()
        .or_else(|_| text.replace('\u{2212}', "-").replace('∞', "inf").replace(',', ".").parse());
    plain.ok().map(|value| value as f32)
}

pub fn text_entries(file: &File, warnings: &mut Vec<String>) -> Result<Vec<Entry>> {
    ensure!(
        file.metadata()?.len() <= limits::UNPACKED_BYTES,
        "it is over the limit of {} GiB",
        limits::UNPACKED_BYTES >> 30
    );
    let mut decoded = crate::text::reader(file);
    // The format is told from the first buffer, so that must be a full one.
    let mut first = Vec::new();
    decoded.by_ref().take(SNIFFED_BYTES).read_to_end(&mut first)?;
    let mut text = first.chain(BufReader::with_capacity(1 << 16, decoded));
    let start = text.fill_buf()?;
    ensure!(!start.contains(&0), "it is not safetensors, npy, npz, a torch file, JSON or CSV");
    let is_remark = |line: &&[u8]| {
        line.trim_ascii().is_empty()
            || ["#", "//", "```"].iter().any(|mark| line.trim_ascii().starts_with(mark.as_bytes()))
    };
    let remarks: Vec<_> =
        start.split_inclusive(|&byte| byte == b'\n').take_while(is_remark).map(<[u8]>::len).collect();
    let skipped = remarks.iter().sum();
    let spools = match start[skipped..].trim_ascii_start().first() {
        Some(b'[' | b'{') => {
            text.consume(skipped);
            json::read(text, 1 + remarks.len())?
        }
        _ => csv::read(text, warnings)?,
    };
    // A lone number or a string beside the logits is a note, and no tensor to choose from.
    let lone = spools.0.len() == 1;
    let counts = |(name, spool): &(String, Spool)| {
        lone || name == "logits"
            || spool.width.is_some() && spool.count > 0
            || parameter(name).is_some()
            || is_nested_parameter(name)
    };
    Ok(spools
        .0
        .into_iter()
        .filter(counts)
        .map(|(name, spool)| Entry::new(name, || spool.into_tensor()))
        .collect())
}
