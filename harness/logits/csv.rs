//! Rows of numbers, as NumPy, pandas and spreadsheets write them.

use std::io::{BufRead, Read};

use anyhow::{Context, Result, bail, ensure};

use super::spool::{Spools, number};
use crate::limits;

const LINE_BYTES: usize = 32 * limits::VOCAB;
/// After a `#`, these are cells and not comments.
const SPREADSHEET_ERRORS: [&str; 7] = ["N/A", "DIV/0!", "NAME?", "NULL!", "NUM!", "REF!", "VALUE!"];

/// What a column holds.
#[derive(Clone, PartialEq)]
enum Column {
    Logit,
    Parameter(String),
    /// An index or a name for the row.
    Label,
    /// Which row a line belongs to, where each line is one token.
    Group,
}

struct Lines<R> {
    text: R,
    number: usize,
    end: u8,
    /// The last comment, without its `#`.
    comment: Option<String>,
}

impl<R: BufRead> Lines<R> {
    /// The next line that is not blank or a comment.
    fn next(&mut self) -> Result<Option<(usize, String)>> {
        loop {
            let mut line = Vec::new();
            if self.text.by_ref().take(LINE_BYTES as u64).read_until(self.end, &mut line)? == 0 {
                return Ok(None);
            }
            self.number += 1;
            ensure!(
                line.len() < LINE_BYTES,
                "line {} is too long for a row of at most {} tokens",
                self.number,
                limits::VOCAB
            );
            let line = String::from_utf8_lossy(&line);
            let is_blank = line.chars().all(|c| c.is_whitespace() || c == ',' || c == ';');
            let is_error = |rest: &&str| SPREADSHEET_ERRORS.iter().any(|error| rest.starts_with(error));
            if let Some(comment) = line.strip_prefix('#').filter(|rest| !is_error(rest)) {
                self.comment = Some(comment.trim().to_owned());
            } else if !is_blank && !line.starts_with("sep=") {
                return Ok(Some((self.number, line.trim_end().to_owned())));
            }
        }
    }
}

fn cells(line: &str, delimiter: char) -> impl Iterator<Item = &str> {
    let mut quoted = false;
    let splits = move |c: char| {
        quoted ^= c == '"';
        c == delimiter && !quoted
    };
    let cells = line.strip_suffix(delimiter).unwrap_or(line).split(splits);
    cells.filter(move |cell| delimiter != ' ' || !cell.is_empty()).map(|cell| cell.trim().trim_matches('"'))
}

/// The columns, if `first` is a header: names, or the 0, 1, 2 and so on of pandas over a row that is not whole numbers.
fn header(first: &str, second: Option<&str>, delimiter: char) -> Option<Vec<Column>> {
    let (names, second) = (|| cells(first, delimiter), second?);
    let counts_up =
        names().filter(|name| number(name).is_some()).enumerate().all(|(at, name)| name.parse() == Ok(at));
    let has_words = names().any(|name| number(name).is_none());
    let all_words = 2 * names().filter(|name| number(name).is_none()).count() > names().count();
    let has_fractions = cells(second, delimiter).any(|cell| cell.parse::<i64>().is_err());
    let is_numbered = |name: &str| name.ends_with(|c: char| c.is_ascii_digit());
    let mostly_numbered = 2 * names().filter(|name| is_numbered(name)).count() > names().count();
    let one_token_a_line = names().count() <= 3
        && names().any(|name| name.eq_ignore_ascii_case("logit") || name.eq_ignore_ascii_case("logits"));
    let column = |(at, name): (usize, &str)| match name.to_lowercase().as_str() {
        "token" | "token_id" | "id" if one_token_a_line => Column::Label,
        "row" | "prompt" | "step" if one_token_a_line => Column::Group,
        "" | "unnamed: 0" | "row" | "index" | "id" | "prompt" if at == 0 => Column::Label,
        _ if super::parameter(name).is_some() => Column::Parameter(name.to_owned()),
        _ if mostly_numbered && !is_numbered(name) => Column::Label,
        _ => Column::Logit,
    };
    (all_words || counts_up && (has_words || has_fractions))
        .then(|| names().enumerate().map(column).collect())
}

pub fn read(mut text: impl BufRead) -> Result<Spools> {
    // Old Macs end lines with a lone CR.
    let start = text.fill_buf()?;
    let is_mac = start.windows(2).any(|pair| pair[0] == b'\r' && pair[1] != b'\n') && !start.contains(&b'\n');
    let mut lines = Lines { text, number: 0, end: if is_mac { b'\r' } else { b'\n' }, comment: None };
    let first = lines.next()?.context("it holds no numbers")?;
    let (comment, second) = (lines.comment.take(), lines.next()?);
    let data = &second.as_ref().unwrap_or(&first).1;
    // A column of decimal commas, such as `-1,2345`, and not two tokens whose second logit is a huge whole number.
    let is_decimal = |line: &str| {
        line.split_once(',').is_some_and(|(whole, rest)| {
            whole.parse::<i64>().is_ok() && rest.len() > 2 && rest.bytes().all(|byte| byte.is_ascii_digit())
        })
    };
    let one_column = is_decimal(&first.1) || is_decimal(data);
    let delimiter =
        [';', '\t', ',', '|'].into_iter().find(|&c| data.contains(c) && !one_column).unwrap_or(' ');
    ensure!(
        cells(&first.1, delimiter).count() <= limits::VOCAB + 8,
        "a row has over {} tokens",
        limits::VOCAB
    );
    let columns = header(&first.1, second.as_ref().map(|(_, line)| line.as_str()), delimiter);
    // `numpy.savetxt` writes its header as a comment.
    let commented = comment
        .filter(|names| cells(names, delimiter).count() == cells(&first.1, delimiter).count())
        .and_then(|names| header(&names, Some(&first.1), delimiter));
    let mut pending = [columns.is_none().then_some(first), second].into_iter().flatten();
    let columns = columns.or(commented);

    let (mut spools, mut parameters, mut widest) = (Spools::default(), Vec::new(), 0);
    while let Some((line, text)) = pending.next().map_or_else(|| lines.next(), |line| Ok(Some(line)))? {
        let (logits, mut width) = (spools.named("")?, 0);
        for (at, cell) in cells(&text, delimiter).enumerate() {
            let shown = || cell.chars().take(40).collect::<String>();
            let value = || {
                number(cell)
                    .with_context(|| format!("line {line}, column {}: {:?} is not a number", at + 1, shown()))
            };
            match columns.as_ref().and_then(|columns| columns.get(at)).unwrap_or(&Column::Logit) {
                Column::Logit => {
                    logits.push(value()?)?;
                    width += 1;
                }
                Column::Parameter(name) => parameters.push((name, value()?)),
                Column::Label => {}
                Column::Group => {
                    bail!("it has a line for each token of several rows; save a line for each row")
                }
            }
        }
        logits.end_row(line);
        widest = widest.max(width);
        parameters.drain(..).try_for_each(|(name, value)| spools.named(name)?.push(value))?;
    }
    // `numpy.savetxt` writes one row as one column.
    if widest == 1 {
        spools.named("")?.flatten();
    }
    Ok(spools)
}
