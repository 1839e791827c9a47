//! A table with a line for each row of logits.

use anyhow::{Result, bail, ensure};

use super::Numbers;
use super::columns::{Column, Layout};
use super::records::{Record, has_fraction, is_count, is_word};
use crate::logits::names::IDS;
use crate::logits::spool::{Spools, number};

const TOTALS: [&str; 5] = ["total", "totals", "sum", "mean", "average"];

/// What a column's values have been so far, to tell an index that has no telling name from logits.
#[derive(Default)]
struct Tally {
    count: f64,
    sum: f64,
    range: Option<(f64, f64)>,
    /// A value was negative, or not whole.
    is_ruled_out: bool,
    has_point: bool,
}

impl Tally {
    fn add(&mut self, cell: &str) {
        let value = number(cell).map_or(f64::NAN, f64::from);
        self.is_ruled_out |= value < 0.0 || value.fract() != 0.0;
        self.has_point |= !is_count(cell);
        self.range = Some(self.range.map_or((value, value), |(low, high)| (low.min(value), high.max(value))));
        (self.count, self.sum) = (self.count + 1.0, self.sum + value);
    }

    /// Whether the values are 0, 1, 2 and so on, or 1, 2, 3, in any order.
    fn numbers_the_lines(&self) -> bool {
        let Some((low, high)) = self.range.filter(|_| !self.is_ruled_out) else { return false };
        let fewest = 2.0 + low + f64::from(self.has_point) * (1.0 + low);
        let is_run = high - low + 1.0 == self.count && 2.0 * self.sum == (low + high) * self.count;
        low <= 1.0 && is_run && self.count >= fewest
    }
}

pub fn read(
    records: impl Iterator<Item = Result<Record>>,
    layout: &Layout,
    header: &Record,
    warnings: &mut Vec<String>,
) -> Result<Spools> {
    let (mut spools, mut numbers, mut first) = (Spools::default(), Numbers::default(), None::<Record>);
    let column = |at: usize| layout.columns.get(at).copied().unwrap_or(Column::Logit);
    // The first and last columns of logits, and the sampled token's.
    let (mut tallies, mut widest, mut has_fractions) = (Vec::new(), 0, false);
    for record in records {
        let record = record?;
        let (width, line) = (record.len().max(header.len()), record.line);
        let first = first.get_or_insert_with(|| {
            let mut logits = (0..width).filter(|&at| column(at) == Column::Logit && !layout.is_explicit);
            let tokens = (0..width).filter(|&at| column(at) == Column::SampledToken);
            let watched = logits.next().into_iter().chain(logits.next_back()).chain(tokens);
            tallies = watched.map(|at| (at, Tally::default())).collect();
            record.clone()
        });
        tallies.iter_mut().for_each(|(at, tally)| tally.add(record.cell(*at)));

        let (logits, mut parameters, mut tokens) = (spools.named("")?, Vec::new(), 0);
        for at in 0..width {
            let cell = record.cell(at);
            match column(at) {
                Column::Logit => {
                    logits.push(numbers.at(&record, at)?)?;
                    (tokens, has_fractions) = (tokens + 1, has_fractions || has_fraction(cell));
                }
                Column::Parameter => parameters.push((header.cell(at), numbers.at(&record, at)?)),
                _ if !is_word(first.cell(at)) && TOTALS.contains(&cell.to_lowercase().as_str()) => {
                    bail!("line {line} is a `{cell}`, and not a row of logits; delete it")
                }
                Column::Label if number(cell).is_some_and(|value| value.fract() != 0.0) => bail!(
                    "line {line}, column {}: `{}` has {cell} here and {:?} on line {}, so it could be a token or a label",
                    at + 1,
                    header.cell(at),
                    first.cell(at),
                    first.line
                ),
                _ => {}
            }
        }
        logits.end_row(line);
        widest = widest.max(tokens);
        parameters.into_iter().try_for_each(|(name, value)| spools.named(name)?.push(value))?;
        if let Some(ids) = &layout.ids {
            spools.named(IDS)?.push_row(ids, line)?;
        }
    }
    // `numpy.savetxt` writes one row as one column.
    if widest == 1 && header.len() == 0 {
        spools.named("")?.flatten();
        return Ok(spools);
    }
    for (at, tally) in tallies {
        let name =
            if header.len() == 0 { format!("column {}", at + 1) } else { format!("`{}`", header.cell(at)) };
        if column(at) == Column::SampledToken {
            ensure!(
                !tally.numbers_the_lines() || tally.count < 3.0,
                "{name} lists every id, so a line could be a token or a row; save a line for each row, without it"
            );
        } else if has_fractions && !tally.is_ruled_out {
            let doubt =
                format!("{name} could be an index or ids. If so, call it `index` or `token_id` in a header");
            ensure!(!tally.numbers_the_lines(), "{doubt}; if it holds logits, name them `logit_0` and so on");
            let is_odd = !tally.has_point && (tally.count > 2.0 || header.len() > 0 && at == 0);
            warnings.extend(is_odd.then(|| format!("{doubt}. It is taken as logits")));
        }
    }
    Ok(spools)
}
