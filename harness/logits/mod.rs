//! The user's logits, in the forms that people save them. Rows are read a few at a time.

mod archive;
mod csv;
mod ids;
mod json;
mod names;
mod npy;
mod pickle;
mod safetensors;
mod spool;
mod stack;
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
use ids::Ids;
use samplegate_reference::Params;
use stack::Stack;
use tensor::Tensor;

use crate::limits;
use crate::text::suggestion;

/// A tensor of a file. It is only unpacked, or found wanting, if it is needed.
struct Entry {
    name: String,
    /// It is one of a list of tensors that is an entry too, so it is only taken by its name.
    is_part: bool,
    load: Box<dyn FnOnce() -> Result<Stack>>,
}

impl Entry {
    fn new(name: impl Into<String>, load: impl FnOnce() -> Result<Tensor> + 'static) -> Self {
        Self::stacked(name, || Ok(vec![load()?]))
    }

    fn stacked(name: impl Into<String>, load: impl FnOnce() -> Result<Vec<Tensor>> + 'static) -> Self {
        Self { name: name.into(), is_part: false, load: Box::new(|| Stack::new(load()?)) }
    }
}

/// A parameter's values. Each holds for `repeat` rows in turn, and after the last they start again.
struct Column {
    values: Vec<f32>,
    repeat: usize,
}

pub struct Logits {
    pub path: PathBuf,
    pub rows: usize,
    pub vocab: usize,
    /// k, p, the temperature and min-p.
    columns: [Option<Column>; 4],
    stack: Stack,
    ids: Option<Ids>,
    /// What was read in one of two ways, or left out.
    doubts: Vec<String>,
    file: Arc<File>,
}

impl Logits {
    /// `name` picks the tensor of a file that has several.
    pub fn open(path: &Path, name: Option<&str>) -> Result<Self> {
        Self::select(path, name).with_context(|| format!("cannot use {}", path.display()))
    }

    fn select(path: &Path, name: Option<&str>) -> Result<Self> {
        let (file, mut doubts) = (seekable(path)?, Vec::new());
        let mut entries = entries(file.clone(), path, &mut doubts)?;
        entries.retain(|entry| !entry.is_part || name == Some(&entry.name));
        let lone = entries.len() == 1;
        let mut take = |test: fn(&str) -> bool| -> Vec<_> {
            entries.extract_if(.., |entry| !lone && name != Some(&entry.name) && test(&entry.name)).collect()
        };
        let (parameters, ids) = (take(|name| names::parameter(name).is_some()), take(names::is_ids));
        for Entry { name, .. } in take(names::is_nested_parameter) {
            doubts.push(format!("`{name}` is not used: a parameter must be an outermost key"));
        }

        let stack = (choose(entries, name)?.load)()?;
        for Tensor { element, shape, .. } in &stack.parts {
            ensure!(element.is_float(), "it holds {element:?} values, and logits are floats");
            ensure!((1..=3).contains(&shape.len()), "its shape is {shape:?}, not [V], [B, V] or [B, T, V]");
            ensure!(!shape.contains(&0), "its shape is {shape:?}, so it holds no logits");
        }
        let (rows, vocab) = (stack.rows(), stack.width);
        ensure!(vocab <= limits::VOCAB, "a row has {vocab} tokens, over the limit of {}", limits::VOCAB);
        ensure!(rows <= limits::ROWS, "it has {rows} rows, over the limit of {}", limits::ROWS);
        if vocab == 1 && rows > 1 {
            doubts.push(format!("it has {rows} rows of one token; if they are one row, transpose it"));
        }
        let columns = Default::default();
        let mut logits = Self { path: path.to_owned(), rows, vocab, columns, stack, ids: None, doubts, file };
        for Entry { name, load, .. } in parameters {
            load()
                .and_then(|column| logits.set_column(&name, &column))
                .with_context(|| format!("`{name}`"))?;
        }
        for Entry { name, load, .. } in ids {
            // Text, or the tokens of prompts of several lengths, are not ids of the logits.
            load().map_or(Ok(()), |ids| logits.set_ids(&name, ids))?;
        }
        for row in 0..if logits.has_params() { rows } else { 0 } {
            logits.params(row, Params::OFF).validate().with_context(|| format!("row {row}"))?;
        }
        Ok(logits)
    }

    fn set_column(&mut self, name: &str, column: &Stack) -> Result<()> {
        let index = names::parameter(name).context("it is not a parameter")?;
        ensure!(self.columns[index].is_none(), "the file gives this parameter under another name too");
        let count = column.rows().saturating_mul(column.width);
        let axes: Vec<_> = self.stack.axes().into_iter().filter(|(length, _)| *length == count).collect();
        let repeat = match axes[..] {
            _ if count == 1 || count == self.rows => 1,
            [(_, repeat)] => repeat,
            [] => bail!("it has {count} values for {} rows", self.rows),
            _ => bail!("its {count} values could be for the steps or the sequences; give one for each row"),
        };
        let values = column.read(0..column.rows())?;
        if let Some(k) = values.iter().find(|k| index == 0 && (k.fract() != 0.0 || **k < -1.0)) {
            bail!("top-k must be a whole number, not {k}");
        }
        self.columns[index] = Some(Column { values, repeat });
        Ok(())
    }

    /// Takes them if there is one for each logit. Others, such as each row's sampled token, are left alone.
    fn set_ids(&mut self, name: &str, ids: Stack) -> Result<()> {
        let could_be_by_row =
            ids.width == self.rows || self.stack.axes().iter().any(|axis| axis.0 == ids.width);
        let is_shared = ids.rows() == 1 && !could_be_by_row;
        if ids.width != self.stack.width
            || ids.width == 1 && self.rows > 1
            || ids.rows() != self.rows && !is_shared
        {
            return Ok(());
        }
        let Some(ids) = Ids::new(ids).with_context(|| format!("`{name}`"))? else { return Ok(()) };
        ensure!(self.ids.is_none(), "`{name}` is not its only tensor of token ids");
        if ids.vocab > self.stack.width {
            let listed = self.stack.width;
            self.doubts.push(format!(
                "a row lists {listed} of the ids up to {}, and the rest are taken as -inf",
                ids.vocab - 1
            ));
        }
        (self.vocab, self.ids) = (ids.vocab, Some(ids));
        Ok(())
    }

    pub fn read(&self, rows: Range<usize>) -> Result<Vec<f32>> {
        let mut values = Vec::new();
        self.read_into(rows, &mut values)?;
        Ok(values)
    }

    /// Of the file as it is stored.
    pub fn sha256(&self) -> std::io::Result<String> {
        (&*self.file).rewind()?;
        crate::digest::sha256_stream(&*self.file)
    }

    /// As [`Self::read`], into a buffer that is used again.
    pub fn read_into(&self, rows: Range<usize>, buffer: &mut Vec<f32>) -> Result<()> {
        buffer.resize(rows.len() * self.vocab, 0.0);
        match &self.ids {
            Some(ids) => ids.scatter(&self.stack, rows.start, buffer),
            None => self.stack.read_into(rows.start, buffer),
        }
        .with_context(|| format!("cannot read {}", self.path.display()))
    }

    /// Whether rows are costly to read one at a time.
    pub fn is_transposed(&self) -> bool {
        self.stack.parts.iter().any(Tensor::is_transposed)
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
        let [k, p, temperature, min_p] = self.columns.each_ref().map(|column| {
            column.as_ref().map(|Column { values, repeat }| values[row / repeat % values.len()])
        });
        Params {
            top_k: k.map_or(others.top_k, |k| if k < 1.0 { u32::MAX } else { k as u32 }),
            top_p: p.unwrap_or(others.top_p),
            temperature: temperature.unwrap_or(others.temperature),
            min_p: min_p.unwrap_or(others.min_p),
        }
    }

    /// What the user should know of how the file was read.
    pub fn warnings(&self) -> Result<Vec<String>> {
        let doubts = self
            .doubts
            .iter()
            .map(|doubt| crate::text::printable(&format!("{}: {doubt}", self.path.display())));
        Ok(doubts.chain(self.looks_like_probabilities()?).collect())
    }

    /// A warning if the first rows are not negative and each sums to 1.
    fn looks_like_probabilities(&self) -> Result<Option<String>> {
        let sums_to_one = |row: &[f32]| {
            row.iter().all(|&value| value >= 0.0)
                && (row.iter().map(|&value| f64::from(value)).sum::<f64>() - 1.0).abs() < 0.02
        };
        let found = self.stack.read(0..self.rows.min(2))?.chunks(self.stack.width).all(sums_to_one);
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
    let find = |name: &str| entries.iter().position(|entry| entry.name == name);
    // `generate` returns `scores`, and with them `logits` if it is asked to.
    if let Some(at) = lone.or_else(|| name.map_or_else(|| find("logits").or_else(|| find("scores")), find)) {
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
fn entries(file: Arc<File>, path: &Path, warnings: &mut Vec<String>) -> Result<Vec<Entry>> {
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
        _ => spool::text_entries(&file, warnings),
    }
}
