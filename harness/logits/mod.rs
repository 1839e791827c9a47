//! The user's logits, in the forms that people save them. Rows are read a few at a time.

mod archive;
mod csv;
mod json;
mod npy;
mod safetensors;
mod spool;
mod tensor;
#[cfg(test)]
mod tests;
mod torch;

use std::fs::File;
use std::io::{Read, Seek};
use std::ops::Range;
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use samplegate_reference::Params;
use tensor::Tensor;

use crate::limits;
use crate::text::suggestion;

/// A tensor of a file. It is only unpacked, or found wanting, if it is needed.
struct Entry {
    name: String,
    load: Box<dyn FnOnce() -> Result<Tensor>>,
}

impl Entry {
    fn new(name: impl Into<String>, load: impl FnOnce() -> Result<Tensor> + 'static) -> Self {
        Self { name: name.into(), load: Box::new(load) }
    }
}

/// The names under which each per-row parameter is found: k, p, the temperature and min-p.
const PARAMETERS: [&[&str]; 4] = [&["k", "top_k"], &["p", "top_p"], &["temperature", "temp"], &["min_p"]];

fn parameter(name: &str) -> Option<usize> {
    PARAMETERS.iter().position(|names| names.contains(&name.trim().to_lowercase().replace('-', "_").as_str()))
}

pub struct Logits {
    pub path: PathBuf,
    pub rows: usize,
    pub vocab: usize,
    /// Of [`PARAMETERS`], each as long as the rows or the leading dimension, or one value for all.
    columns: [Option<Vec<f32>>; 4],
    tensor: Tensor,
    file: Arc<File>,
}

impl Logits {
    /// `name` picks the tensor of a file that has several.
    pub fn open(path: &Path, name: Option<&str>) -> Result<Self> {
        Self::select(path, name).with_context(|| format!("cannot use {}", path.display()))
    }

    fn select(path: &Path, name: Option<&str>) -> Result<Self> {
        let (mut columns, mut others) = ([const { None }; 4], Vec::new());
        let file = seekable(path)?;
        let entries = entries(file.clone(), path)?;
        let lone = entries.len() == 1;
        for entry in entries {
            match parameter(&entry.name).filter(|_| !lone && name != Some(&entry.name)) {
                Some(column) => columns[column] = Some(entry),
                None => others.push(entry),
            }
        }
        let tensor = (choose(others, name)?.load)()?;
        ensure!(tensor.element.is_float(), "it holds {:?} values, and logits are floats", tensor.element);
        let (rows, vocab) = (tensor.rows(), tensor.shape.last().copied().unwrap_or(0));
        ensure!(
            (1..=3).contains(&tensor.shape.len()),
            "its shape is {:?}, not [V], [B, V] or [B, T, V]",
            tensor.shape
        );
        ensure!(rows > 0 && vocab > 0, "its shape is {:?}, so it holds no logits", tensor.shape);
        ensure!(vocab <= limits::VOCAB, "a row has {vocab} tokens, over the limit of {}", limits::VOCAB);
        ensure!(rows <= limits::ROWS, "it has {rows} rows, over the limit of {}", limits::ROWS);
        let mut logits =
            Self { path: path.to_owned(), rows, vocab, columns: Default::default(), tensor, file };
        for (index, Entry { name, load }) in
            columns.into_iter().enumerate().filter_map(|(at, entry)| Some((at, entry?)))
        {
            logits.set_column(index, load()).with_context(|| format!("`{name}`"))?;
        }
        for row in 0..if logits.has_params() { rows } else { 0 } {
            logits.params(row, Params::OFF).validate().with_context(|| format!("row {row}"))?;
        }
        Ok(logits)
    }

    fn set_column(&mut self, index: usize, column: Result<Tensor>) -> Result<()> {
        let column = column?;
        let count: usize = column.shape.iter().product();
        let sequences = if self.tensor.shape.len() == 3 { self.tensor.shape[0] } else { self.rows };
        ensure!([1, sequences, self.rows].contains(&count), "it has {count} values for {} rows", self.rows);
        let values = column.read(0..column.rows())?;
        if let Some(k) = values.iter().find(|k| index == 0 && (k.fract() != 0.0 || **k < -1.0)) {
            bail!("top-k must be a whole number, not {k}");
        }
        self.columns[index] = Some(values);
        Ok(())
    }

    pub fn read(&self, rows: Range<usize>) -> Result<Vec<f32>> {
        self.tensor.read(rows).with_context(|| format!("cannot read {}", self.path.display()))
    }

    /// Of the file as it is stored.
    pub fn sha256(&self) -> std::io::Result<String> {
        (&*self.file).rewind()?;
        crate::digest::sha256_stream(&*self.file)
    }

    /// As [`Self::read`], into a buffer that is used again.
    pub fn read_into(&self, rows: Range<usize>, buffer: &mut Vec<f32>) -> Result<()> {
        buffer.resize(rows.len() * self.vocab, 0.0);
        self.tensor
            .read_into(rows.start, buffer)
            .with_context(|| format!("cannot read {}", self.path.display()))
    }

    /// Whether rows are costly to read one at a time.
    pub fn is_transposed(&self) -> bool {
        self.tensor.is_transposed()
    }

    /// Runs of rows that are small enough to hold at once.
    pub fn chunks(&self, most_rows: usize, most_logits: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let (rows, step) = (self.rows, (most_logits / self.vocab).clamp(1, most_rows));
        (0..rows).step_by(step).map(move |start| start..rows.min(start + step))
    }

    pub fn has_params(&self) -> bool {
        self.columns.iter().any(Option::is_some)
    }

    /// Whether the file gives top-k, top-p or min-p.
    pub fn has_filters(&self) -> bool {
        [0, 1, 3].iter().any(|&column| self.columns[column].is_some())
    }

    /// The row's own parameters, and `others` where the file gives none. A top-k of 0 or -1 is off, as in vLLM.
    pub fn params(&self, row: usize, others: Params) -> Params {
        let [k, p, temperature, min_p] = self
            .columns
            .each_ref()
            .map(|column| column.as_ref().map(|values| values[row / (self.rows / values.len())]));
        Params {
            top_k: k.map_or(others.top_k, |k| if k < 1.0 { u32::MAX } else { k as u32 }),
            top_p: p.unwrap_or(others.top_p),
            temperature: temperature.unwrap_or(others.temperature),
            min_p: min_p.unwrap_or(others.min_p),
        }
    }

    /// A warning if the first rows are not negative and each sums to 1.
    pub fn looks_like_probabilities(&self) -> Result<Option<String>> {
        let sums_to_one = |row: &[f32]| {
            row.iter().all(|&value| value >= 0.0)
                && (row.iter().map(|&value| f64::from(value)).sum::<f64>() - 1.0).abs() < 0.02
        };
        let found = self.read(0..self.rows.min(2))?.chunks(self.vocab).all(sums_to_one);
        Ok(found.then(|| {
            format!(
                "the rows of {} look like probabilities, and are taken as logits; save their logarithms",
                self.path.display()
            )
        }))
    }
}

fn choose(mut entries: Vec<Entry>, name: Option<&str>) -> Result<Entry> {
    ensure!(!entries.is_empty(), "it holds no tensor of logits");
    let lone = (entries.len() == 1 && (name.is_none() || entries[0].name.is_empty())).then_some(0);
    if let Some(at) = lone.or_else(|| entries.iter().position(|entry| entry.name == name.unwrap_or("logits")))
    {
        return Ok(entries.swap_remove(at));
    }
    let mut names: Vec<_> = entries.iter().map(|entry| entry.name.as_str()).collect();
    names.sort_unstable();
    let listed = names.iter().take(40).map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
    match name {
        Some(name) => bail!("it has no tensor `{name}`, only {listed}{}", suggestion(name, names)),
        None => bail!("it holds several tensors: {listed}; choose one with --tensor NAME"),
    }
}

/// A pipe is copied, since rows are read in any order.
fn seekable(path: &Path) -> Result<Arc<File>> {
    let file = File::open(path)?;
    let kind = file.metadata()?.file_type();
    ensure!(
        kind.is_file() || kind.is_fifo(),
        "it is {}",
        if kind.is_dir() { "a folder" } else { "not a file" }
    );
    Ok(Arc::new(if kind.is_file() { file } else { spool::copy(file.take(limits::UNPACKED_BYTES))? }))
}

/// The format is told by the content, since names mislead.
fn entries(file: Arc<File>, path: &Path) -> Result<Vec<Entry>> {
    let mut start = [0; 16];
    let length = file.read_at(&mut start, 0)?;
    let named = |extensions: &[&str]| {
        path.extension().is_some_and(|own| extensions.iter().any(|known| own.eq_ignore_ascii_case(known)))
    };
    match &start[..length] {
        [] => bail!("it is empty"),
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => {
            Ok(vec![Entry::new("", || npy::read(tensor::Extent::whole(file)?))])
        }
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => archive::entries(&file),
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => safetensors::entries(&file),
        _ if named(&["safetensors"]) => safetensors::entries(&file),
        [0x80, 2..=5, ..] => {
            bail!("it is a pickle, or torch's old format, and is not opened; {}", torch::ADVICE)
        }
        [0x1f, 0x8b, ..] => bail!("it is compressed with gzip; unpack it first"),
        _ if named(&["npy", "npz", "pt", "pth"]) => bail!("it does not start as such a file does"),
        _ => spool::text_entries(&file),
    }
}
