//! A table with a line for each token, of one row or of several.

use std::collections::HashSet;

use anyhow::{Result, bail, ensure};

use super::Numbers;
use super::columns::{Column, Layout};
use super::records::Record;
use crate::digest::Hasher;
use crate::limits;
use crate::logits::names::IDS;
use crate::logits::spool::Spools;

/// The lines of one row so far.
struct Row {
    first: Record,
    /// For each column that holds logits, ids or an index.
    values: Vec<Vec<f32>>,
}

pub fn read(
    records: impl Iterator<Item = Result<Record>>,
    layout: &Layout,
    header: &Record,
) -> Result<Spools> {
    let all = |kind: Column| (0..header.len()).filter(move |&at| layout.columns[at] == kind);
    let (mut spools, mut numbers, mut seen) = (Spools::default(), Numbers::default(), HashSet::new());
    let mut current: Option<Row> = None;
    for record in records {
        let record = record?;
        let line = record.line;
        let is_other = |row: &mut Row| all(Column::Row).any(|at| row.first.cell(at) != record.cell(at));
        if let Some(row) = current.take_if(is_other) {
            ensure!(
                row.values.iter().any(|values| values.len() > 1),
                "line {}: its row has one token. Save every token of each row, and keep a row's lines together",
                row.first.line
            );
            row.store(&mut spools, layout, header)?;
        }
        if current.is_none() {
            let mut key = Hasher::default();
            all(Column::Row).for_each(|at| _ = key.update(format!("{:?}", record.cell(at))));
            ensure!(
                seen.insert(key.bytes()),
                "line {line} returns to an earlier row; keep a row's lines together"
            );
        }
        let row = current
            .get_or_insert_with(|| Row { first: record.clone(), values: vec![Vec::new(); header.len()] });
        for (at, column) in layout.columns.iter().enumerate() {
            match column {
                Column::Logit | Column::TokenId | Column::Index => {
                    row.values[at].push(numbers.at(&record, at)?)
                }
                Column::Parameter => ensure!(
                    record.cell(at).is_empty() || numbers.at(&record, at)? == numbers.at(&row.first, at)?,
                    "line {line}: `{}` changes within a row",
                    header.cell(at)
                ),
                _ => {}
            }
            ensure!(row.values[at].len() <= limits::VOCAB, "a row has over {} tokens", limits::VOCAB);
        }
    }
    current.map(|row| row.store(&mut spools, layout, header)).transpose()?;
    Ok(spools)
}

impl Row {
    fn store(&self, spools: &mut Spools, layout: &Layout, header: &Record) -> Result<()> {
        let (line, mut ids) = (self.first.line, None);
        for (at, (column, values)) in layout.columns.iter().zip(&self.values).enumerate() {
            let steps_by = |step: f32| values.windows(2).all(|pair| pair[1] - pair[0] == step);
            match column {
                Column::Logit => spools.named("")?.push_row(values, line)?,
                Column::Parameter => {
                    spools.named(header.cell(at))?.push(Numbers::default().at(&self.first, at)?)?
                }
                Column::TokenId => ids = Some(values),
                // An index that only counts the lines says nothing. A sorted frame's index still holds the ids.
                Column::Index if steps_by(1.0) || steps_by(0.0) => {}
                Column::Index
                    if ids.is_none_or(|ids| ids == values)
                        && values.iter().all(|&id| id < values.len() as f32) =>
                {
                    ids = Some(values)
                }
                Column::Index => bail!(
                    "column {} could hold token ids; call it `token_id` if so, and else delete it",
                    at + 1
                ),
                _ => {}
            }
        }
        let in_order =
            || (0..self.values.iter().map(Vec::len).max().unwrap_or(0)).map(|id| id as f32).collect();
        spools.named(IDS)?.push_row(&ids.cloned().unwrap_or_else(in_order), line)
    }
}
