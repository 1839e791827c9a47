//! Which of a table's first records is its header, if any is.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};

use super::columns::{FEW_NAMES, Name};
use super::records::{Record, has_fraction, holds_decimal, is_count, is_word};

/// A line of this many distinct whole numbers above lines of fractions is hardly a row of logits.
const MANY_IDS: usize = 8;

/// Takes titles, comments and the header from the start of `sample`, and returns the header.
pub fn take(sample: &mut Vec<Record>, delimiter: u8, warnings: &mut Vec<String>) -> Result<Option<Record>> {
    let filled = |record: &Record| record.cells().filter(|cell| !cell.is_empty()).count();
    let width = sample.iter().filter(|record| !record.is_comment()).map(filled).max().unwrap_or(0);
    let is_title = |&at: &usize| {
        let (record, next) = (&sample[at], sample.get(at + 1));
        let is_short = filled(record) + 1 < width
            || filled(record) == 1
                && next.is_some_and(|next| {
                    !next.is_comment() && next.cells().all(|cell| cell.is_empty() || is_word(cell))
                });
        record.is_comment()
            || is_word(record.cell(0)) && Name::of(record.cell(0)) != Name::Parameter && is_short
    };
    let titles = (0..sample.len()).take_while(is_title).count();
    let comment = sample.drain(..titles).next_back().filter(Record::is_comment);
    let Some((first, rest)) = sample.split_first() else { bail!("it holds no numbers") };
    if is_header(first, rest, warnings)? {
        ensure!(!rest.is_empty(), "it holds no numbers, only the header on line {}", first.line);
        return Ok(Some(sample.remove(0)));
    }
    // `numpy.savetxt` writes its header as a comment.
    let names =
        comment.map(|comment| comment.uncommented(delimiter)).filter(|names| names.len() == first.len());
    Ok(names.filter(|names| !names.cells().any(has_fraction) && counts_up(names)))
}

/// Whether its numbers, if it has any, are 0, 1, 2 and so on.
fn counts_up(record: &Record) -> bool {
    record.cells().filter(|cell| is_count(cell)).enumerate().all(|(at, cell)| cell.parse() == Ok(at))
}

fn is_header(first: &Record, rest: &[Record], warnings: &mut Vec<String>) -> Result<bool> {
    let words = first.cells().filter(|cell| is_word(cell)).count();
    if 2 * words > first.cells().filter(|cell| !cell.is_empty()).count() {
        let is_value =
            |cell: &str| (has_fraction(cell) || holds_decimal(cell)) && Name::of(cell) == Name::Other;
        return Ok(first.len() > FEW_NAMES || !first.cells().any(is_value));
    }
    let is_label = |cell: &str| cell.is_empty() || is_word(cell);
    let ids: Vec<usize> =
        first.cells().filter(|cell| is_count(cell)).filter_map(|cell| cell.parse().ok()).collect();
    let labels: Vec<_> = first.cells().filter(|cell| is_label(cell)).collect();
    if rest.is_empty()
        || ids.len() + labels.len() < first.len()
        || BTreeSet::from_iter(&ids).len() < ids.len()
    {
        return Ok(false);
    } else if !labels.is_empty() {
        return Ok(counts_up(first) || labels.iter().all(|label| Name::of(label) != Name::Other));
    }
    let (line, has_fractions) = (first.line, rest.iter().flat_map(Record::cells).any(has_fraction));
    if counts_up(first) && has_fractions {
        let doubt = format!("the 0 on line {line} is taken as a header; if it is a logit, write 0.0");
        warnings.extend((ids.len() == 1).then_some(doubt));
        return Ok(true);
    }
    let doubt = format!(
        "line {line} could be a header of token ids, or a row of logits. Write ids as `logit_{0}`, and logits as `{0}.0`",
        ids[0]
    );
    let is_permutation = ids.iter().all(|&id| id < ids.len());
    let is_suspect = counts_up(first) || has_fractions && (is_permutation || ids.len() >= MANY_IDS);
    ensure!(!is_suspect || ids.len() < 3, doubt);
    let is_odd = ids.len() > 1 && is_suspect || ids.len() > 2 && has_fractions;
    warnings.extend(is_odd.then(|| format!("{doubt}. It is taken as a row")));
    Ok(false)
}
