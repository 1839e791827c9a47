//! Tables of numbers, as NumPy, pandas, R and spreadsheets write them. A layout that could mean two things is refused.

mod columns;
mod header;
mod long;
mod records;
#[cfg(test)]
mod tests;
mod wide;

use std::io::BufRead;

use anyhow::{Context, Result, bail, ensure};
use columns::{Column, Layout};
use records::{Record, Records, SAMPLE};

use super::spool::{Spools, number};

/// Past this size, three records are sample enough.
const SAMPLE_BYTES: usize = 1 << 22;
const MOST_COMMENTS: usize = 10_000;

pub fn read(mut text: impl BufRead, warnings: &mut Vec<String>) -> Result<Spools> {
    let delimiter = records::delimiter(&mut text, warnings)?;
    let mut records = Records::new(text, delimiter);
    let (mut sample, mut rows, mut bytes) = (Vec::new(), 0, 0);
    while rows < SAMPLE
        && (rows < 3 || bytes < SAMPLE_BYTES)
        && let Some(record) = records.next()?
    {
        (rows, bytes) = (rows + usize::from(!record.is_comment()), bytes + record.bytes());
        sample.push(record);
        ensure!(sample.len() <= MOST_COMMENTS, "it starts with over {MOST_COMMENTS} comments");
    }
    let header = header::take(&mut sample, records.delimiter, warnings)?;
    let layout = match &header {
        Some(header) => {
            let first = sample.iter().find(|record| !record.is_comment()).context("it holds no numbers")?;
            Layout::of(header, first, warnings)?
        }
        None => Layout::without_header(),
    };
    let header = header.unwrap_or_default();

    // A label may start with `#`, as a word piece does.
    let is_labelled = !matches!(layout.columns.first(), None | Some(Column::Logit | Column::Parameter));
    let is_row = |record: &Record| {
        let has_values = || record.len() == header.len() && record.cells().any(|cell| number(cell).is_some());
        // Files that were joined have a header each.
        let is_header =
            record.repeats(&header) || record.is_comment() && record.uncommented(delimiter).repeats(&header);
        !is_header && (!record.is_comment() || is_labelled && has_values())
    };
    let rest = std::iter::from_fn(|| records.next().transpose());
    let rows = sample.into_iter().map(Ok).chain(rest).filter(|record| record.as_ref().map_or(true, is_row));
    let rows = rows.map(|record| {
        let record = record?;
        ensure!(
            header.len() == 0 || record.len() <= header.len(),
            "line {} has {} cells, and the header names {}",
            record.line,
            record.len(),
            header.len()
        );
        Ok(record)
    });
    if layout.is_long {
        long::read(rows, &layout, &header)
    } else {
        wide::read(rows, &layout, &header, warnings)
    }
}

/// Reads the numbers of one file. `1,234` beside `0.5` is refused, since it could be over a thousand.
#[derive(Default)]
struct Numbers {
    /// For a point and for a comma: whether a number had it, and the first in which it could group thousands.
    marks: [(bool, Option<String>); 2],
}

impl Numbers {
    fn at(&mut self, record: &Record, at: usize) -> Result<f32> {
        let cell = record.cell(at);
        let shown = || cell.chars().take(40).collect::<String>();
        let place = || format!("line {}, column {}: {:?}", record.line, at + 1, shown());
        let value = number(cell).with_context(|| format!("{} is not a number", place()))?;
        if let Some(mark) = cell.bytes().position(|byte| byte == b'.' || byte == b',') {
            let (is_seen, grouped) = &mut self.marks[usize::from(cell.as_bytes()[mark] == b',')];
            *is_seen = true;
            if grouped.is_none() && cell.len() == mark + 4 && records::is_count(&cell[mark + 1..]) {
                *grouped = Some(place());
            }
        }
        if let [(true, point), (true, comma)] = &self.marks
            && let Some(place) = comma.as_ref().or(point.as_ref())
        {
            bail!(
                "{place} could have a separator of thousands, since the file has both `.` and `,` in numbers"
            );
        }
        Ok(value)
    }
}
