use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::path::PathBuf;

use anyhow::{Context, Result};
use rand::Rng;
use rayon::prelude::*;
use samplegate_reference::{Distribution, Params, Semantics, cut};
use serde::Serialize;

use super::job::open_logits;
use crate::digest::seeded_rng;
use crate::exit::Exit;
use crate::logits::Logits;

/// Filter rows of logits with the exact reference. A flag wins over a file's own per-row values
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  samplegate sample logits.safetensors --top-k 50 --top-p 0.95
  samplegate sample logits.npy --top-p 0.9 --temperature 0.7 --json --ids")]
pub struct Args {
    /// safetensors, npy, npz, a torch file, JSON or CSV, of shape [V], [B, V] or [B, T, V]
    file: PathBuf,
    /// Keep the K best tokens
    #[arg(long, value_name = "K")]
    top_k: Option<u32>,
    /// Keep the fewest best tokens whose mass reaches P
    #[arg(long, value_name = "P", allow_negative_numbers = true)]
    top_p: Option<f32>,
    /// Divide the logits by T first. 0 is greedy
    #[arg(long, value_name = "T", allow_negative_numbers = true)]
    temperature: Option<f32>,
    /// Keep tokens at least this share as likely as the best
    #[arg(long, value_name = "P", allow_negative_numbers = true)]
    min_p: Option<f32>,
    /// The tensor to take from a file that has several
    #[arg(long, value_name = "NAME")]
    tensor: Option<String>,
    /// Also give the kept ids
    #[arg(long)]
    ids: bool,
    /// Also draw N tokens from each row
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u32).range(..=1 << 20))]
    draws: u32,
    /// Seeds the draws
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Print a line of JSON for each row
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Line {
    row: usize,
    kept: usize,
    /// After the temperature.
    lowest_logit: f32,
    #[serde(skip_serializing_if = "Option::is_none")]
    ids: Option<Vec<u32>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    draws: Option<Vec<u32>>,
}

impl Args {
    fn params(&self, own: Params) -> Params {
        Params {
            top_k: self.top_k.unwrap_or(own.top_k),
            top_p: self.top_p.unwrap_or(own.top_p),
            temperature: self.temperature.unwrap_or(own.temperature),
            min_p: self.min_p.unwrap_or(own.min_p),
        }
    }

    fn line(&self, row: usize, logits: &[f32], params: Params) -> Result<String> {
        let semantics = Semantics::default();
        let kept = cut(logits, &params, &semantics)?;
        let mut line = Line {
            row,
            kept: kept.kept(),
            lowest_logit: kept.lowest_logit(),
            ids: self.ids.then(|| kept.kept_ids(logits)),
            draws: None,
        };
        if self.draws > 0 {
            let seed = seeded_rng(self.seed, &row.to_string()).next_u64();
            line.draws = Some(
                Distribution::new(logits, &params, &semantics)?
                    .draws(seed)
                    .take(self.draws as usize)
                    .collect(),
            );
        }
        if self.json {
            return Ok(serde_json::to_string(&line)?);
        }
        let list = |name, ids: Option<Vec<u32>>| ids.map_or(String::new(), |ids| format!("; {name} {ids:?}"));
        let (kept, vocab, lowest) = (line.kept, logits.len(), line.lowest_logit);
        Ok(format!(
            "row {row}: kept {kept} of {vocab}, down to logit {lowest:?}{}{}",
            list("ids", line.ids),
            list("draws", line.draws)
        ))
    }

    fn lines(&self, file: &Logits, rows: Range<usize>, buffer: &mut Vec<f32>) -> Vec<Result<String>> {
        if let Err(error) = file.read_into(rows.clone(), buffer) {
            return vec![Err(error)];
        }
        let line = |(row, logits)| {
            let params = self.params(file.params(row, Params::OFF));
            self.line(row, logits, params)
                .with_context(|| format!("{}: row {row} has no answer", self.file.display()))
        };
        rows.zip(buffer.chunks(file.vocab)).map(line).collect()
    }
}

pub fn run(args: &Args) -> Result<Exit> {
    args.params(Params::OFF).validate()?;
    let file = open_logits(&args.file, args.tensor.as_deref())?;
    // Chunks are small enough to stay in cache, except for a column-major file, where small reads are slow.
    let mut chunks = file.chunks(
        if args.draws > 1024 { 1 } else { 1024 },
        if file.is_transposed() { 1 << 22 } else { 1 << 16 },
    );
    let mut buffers = vec![Vec::new(); rayon::current_num_threads()];
    // Threads idle at the end of a round, so rounds are long unless each row prints a lot.
    let round_length = if args.ids || args.draws > 0 { 4 } else { 128 };
    let mut out = BufWriter::new(io::stdout().lock());
    loop {
        let round: Vec<_> = chunks.by_ref().take(round_length * buffers.len()).collect();
        let share = |(chunks, buffer): (&[Range<usize>], &mut Vec<f32>)| {
            chunks.iter().flat_map(|rows| args.lines(&file, rows.clone(), buffer)).collect()
        };
        let lines: Vec<Vec<_>> = round
            .par_chunks(round.len().div_ceil(buffers.len()).max(1))
            .zip(&mut buffers)
            .map(share)
            .collect();
        let mut written = Ok(());
        for line in lines.into_iter().flatten() {
            written = written.and(writeln!(out, "{}", line?));
        }
        match written.and_then(|()| out.flush()) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(Exit::Pass),
            written => written.context("cannot write to standard output")?,
        }
        if round.is_empty() {
            return Ok(Exit::Pass);
        }
    }
}
