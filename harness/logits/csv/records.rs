//! A table's records, without its comments and blank lines. The `csv` crate splits them.

use std::io::{self, BufRead, Read};

use anyhow::{Result, ensure};
use csv::{ByteRecord, Reader, ReaderBuilder};

use crate::limits;
use crate::logits::spool::number;

/// The records that the delimiter and the header are judged by.
pub const SAMPLE: usize = 12;
const DELIMITERS: [u8; 5] = *b";\t,| ";
const RECORD_BYTES: usize = 32 * limits::VOCAB;
/// Columns may be aligned with several spaces.
const RECORD_DELIMITERS: usize = 4 * limits::VOCAB;
/// What programs write for a value that is missing or failed.
const MISSING: [&str; 13] = [
    "na", "n/a", "<na>", "null", "none", "-", "#n/a", "#div/0!", "#name?", "#null!", "#num!", "#ref!",
    "#value!",
];

#[derive(Clone, Default)]
pub struct Record {
    /// The line on which it ends.
    pub line: usize,
    /// Trimmed, and without the empty ones at the end.
    cells: csv::StringRecord,
}

impl Record {
    pub fn len(&self) -> usize {
        self.cells.len()
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> + Clone {
        self.cells.iter()
    }

    /// Empty past the record's end.
    pub fn cell(&self, at: usize) -> &str {
        self.cells.get(at).unwrap_or_default()
    }

    pub fn bytes(&self) -> usize {
        self.cells.as_slice().len()
    }

    pub fn repeats(&self, other: &Self) -> bool {
        self.cells == other.cells
    }

    pub fn is_comment(&self) -> bool {
        self.cell(0).starts_with('#') && !is_missing(self.cell(0))
    }

    /// A comment's cells without its `#`.
    pub fn uncommented(&self, delimiter: u8) -> Self {
        let first = self.cell(0).trim_start_matches('#').trim_start();
        let first = Some(first).filter(|first| delimiter != b' ' || !first.is_empty());
        Self { line: self.line, cells: first.into_iter().chain(self.cells().skip(1)).collect() }
    }
}

fn is_missing(cell: &str) -> bool {
    MISSING.iter().any(|mark| cell.eq_ignore_ascii_case(mark))
}

/// Text, as against a number or the lack of one.
pub fn is_word(cell: &str) -> bool {
    !cell.is_empty() && number(cell).is_none() && !is_missing(cell)
}

/// Such as `tensor([1.5` or `about 1.5`, which is more likely a damaged logit than a name.
pub fn holds_decimal(cell: &str) -> bool {
    let is_point = |three: &[u8]| three[1] == b'.' && three[0].is_ascii_digit() && three[2].is_ascii_digit();
    cell.as_bytes().windows(3).any(is_point)
}

/// Written with digits alone, as an id is and a float seldom is.
pub fn is_count(cell: &str) -> bool {
    !cell.is_empty() && cell.bytes().all(|byte| byte.is_ascii_digit())
}

pub fn has_fraction(cell: &str) -> bool {
    number(cell).is_some() && !is_count(cell.trim_start_matches(['-', '+']))
}

/// Ends every line with LF, so that the reader counts lines, and bounds the memory that a record takes.
struct Input<R> {
    text: R,
    delimiter: u8,
    after_cr: bool,
    has_ended: bool,
    bytes: usize,
    delimiters: usize,
}

impl<R: Read> Read for Input<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let (length, mut kept) = (self.text.read(buffer)?, 0);
            for at in 0..length {
                let byte = buffer[at];
                buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                kept += usize::from(!(self.after_cr && byte == b'\n'));
                self.after_cr = byte == b'\r';
                self.delimiters += usize::from(byte == self.delimiter);
            }
            (self.bytes, self.has_ended) = (self.bytes + kept, length == 0);
            if self.bytes > RECORD_BYTES || self.delimiters > RECORD_DELIMITERS {
                return Err(io::Error::other(format!(
                    "a line is too long for a row of at most {} tokens",
                    limits::VOCAB
                )));
            } else if kept > 0 || length == 0 {
                return Ok(kept);
            }
        }
    }
}

pub struct Records<R> {
    reader: Reader<Input<io::Chain<R, &'static [u8]>>>,
    pub delimiter: u8,
    raw: ByteRecord,
}

impl<R: Read> Records<R> {
    pub fn new(text: R, delimiter: u8) -> Self {
        let input = Input {
            text: text.chain(&b"\n"[..]),
            delimiter,
            after_cr: false,
            has_ended: false,
            bytes: 0,
            delimiters: 0,
        };
        let reader =
            ReaderBuilder::new().has_headers(false).flexible(true).delimiter(delimiter).from_reader(input);
        Self { reader, delimiter, raw: ByteRecord::new() }
    }

    /// The next record that is not blank. It may be a comment.
    pub fn next(&mut self) -> Result<Option<Record>> {
        loop {
            let input = self.reader.get_mut();
            (input.bytes, input.delimiters) = (0, 0);
            if !self.reader.read_byte_record(&mut self.raw)? {
                return Ok(None);
            }
            let mut record = Record { line: self.reader.position().line() as usize - 1, ..Record::default() };
            let mut filled = 0;
            for cell in self.raw.iter().filter(|cell| self.delimiter != b' ' || !cell.is_empty()) {
                let cell = String::from_utf8_lossy(cell);
                // To the reader, quotes after a space are part of the cell.
                let unquoted = cell.trim().strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
                let cell = unquoted.unwrap_or(&cell).trim();
                record.cells.push_field(cell);
                filled = if cell.is_empty() { filled } else { record.len() };
            }
            record.cells.truncate(filled);
            // The text ends with LF, so only an open quote reads on to its end. It would swallow rows in silence.
            let is_open = self.reader.get_ref().has_ended
                || record.is_comment() && self.raw.as_slice().contains(&b'\n');
            ensure!(!is_open, "a quote that starts before line {} is not closed", record.line + 1);
            ensure!(
                record.len() <= limits::VOCAB + 64,
                "line {} has over {} tokens",
                record.line,
                limits::VOCAB
            );
            let is_blank = record.cells().all(|cell| cell.chars().all(|c| c == ',' || c == ';'));
            if !is_blank && !record.cell(0).starts_with("sep=") {
                return Ok(Some(record));
            }
        }
    }
}

/// The delimiter under which the start of the text has the most numbers.
pub fn delimiter(text: &mut impl BufRead, warnings: &mut Vec<String>) -> Result<u8> {
    const SNIFFED_BYTES: usize = 1 << 22;
    let start = text.fill_buf()?;
    let start = &start[..start.len().min(SNIFFED_BYTES)];
    let sample = |delimiter| {
        let mut records = Records::new(start, delimiter);
        let records = std::iter::from_fn(|| records.next().ok()?).filter(|record| !record.is_comment());
        records.take(SAMPLE).collect::<Vec<_>>()
    };
    let numbers = |&delimiter: &u8| {
        // The first records may be titles.
        let sample = sample(delimiter);
        sample[sample.len() / 2..]
            .iter()
            .flat_map(Record::cells)
            .filter(|cell| number(cell).is_some())
            .count()
    };
    let present = DELIMITERS.into_iter().filter(|mark| *mark == b';' || start.contains(mark));
    let best = match present.rev().map(|mark| (numbers(&mark), mark)).max_by_key(|(numbers, _)| *numbers) {
        Some((1.., best)) => best,
        // The header alone fills the sample.
        _ => DELIMITERS
            .into_iter()
            .max_by_key(|mark| start.iter().filter(|byte| *byte == mark).count())
            .unwrap_or(b','),
    };
    let sample = if best == b',' { sample(best) } else { Vec::new() };
    let (names, rows) = sample.split_at(sample.iter().take_while(|record| is_word(record.cell(0))).count());
    let could_be_decimal = |row: &Record| match row.len() {
        2 => !has_fraction(row.cell(0)) && !is_word(row.cell(0)) && is_count(row.cell(1)),
        length => length == 1 && !row.cell(0).contains('.'),
    };
    if rows.is_empty()
        || !rows.iter().all(could_be_decimal)
        || names.last().is_some_and(|names| names.len() > 1)
    {
        return Ok(best);
    }
    // As two tokens, `-1,2345` would have a huge second logit, and `1,05` an odd one.
    let is_decimal = |row: &Record| {
        let fraction = row.cell(1);
        fraction.len() > 2
            || fraction.len() == 2 && fraction.starts_with('0')
            || row.cell(0) == "-0"
            || row.len() == 1
    };
    if !names.is_empty() || rows.iter().any(is_decimal) {
        return Ok(b';');
    }
    warnings.extend((rows.len() > 1).then(|| {
        "each line is taken as a row of two tokens; if the commas are decimal, add the header `logit`".into()
    }));
    Ok(best)
}
