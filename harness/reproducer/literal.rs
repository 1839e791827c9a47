//! Values as Python source.

use std::collections::HashMap;
use std::fmt::{Display, Write};

use anyhow::Result;
use bytemuck::cast_slice;
use npyz::WriterBuilder;

use crate::call::{Batch, PADDING};

/// With more logits than this that differ from their row's commonest, the rows go in a file.
const MOST_INLINE: usize = 64;
/// The most logits in that file.
const MOST_STORED: usize = 1 << 20;

/// A string literal, in ASCII.
pub fn quoted(text: &str) -> String {
    let escaped = text.chars().map(|c| match c {
        ' '..='~' if !matches!(c, '"' | '\\') => c.to_string(),
        _ => format!("\\U{:08x}", u32::from(c)),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

fn float(value: f32) -> String {
    match value {
        f32::INFINITY => "np.inf".into(),
        f32::NEG_INFINITY => "-np.inf".into(),
        _ if value.is_nan() => "np.nan".into(),
        // Python reads a float64 and NumPy narrows it, which could round twice.
        _ if format!("{value:?}").parse::<f64>().is_ok_and(|wide| wide as f32 == value) => {
            format!("{value:?}")
        }
        _ => format!("{:?}", f64::from(value)),
    }
}

pub fn floats(values: impl IntoIterator<Item = f32>) -> Vec<String> {
    values.into_iter().map(float).collect()
}

fn list<T: Display>(values: &[T]) -> String {
    format!("[{}]", values.iter().map(T::to_string).collect::<Vec<_>>().join(", "))
}

/// A NumPy array of this dtype.
pub fn array<T: Display + PartialEq>(values: &[T], dtype: &str) -> String {
    match values {
        [first, _, _, ..] if values.iter().all(|value| value == first) => {
            format!("np.full({}, {first}, np.{dtype})", values.len())
        }
        _ => format!("np.array({}, np.{dtype})", list(values)),
    }
}

/// The assignment that turns `target`, which holds `from`, into `to`.
fn assignment(target: &str, from: impl Fn(usize) -> f32, to: &[f32]) -> (usize, String) {
    let ids: Vec<_> = (0..to.len()).filter(|&id| to[id].to_bits() != from(id).to_bits()).collect();
    let values = floats(ids.iter().map(|&id| to[id]));
    (
        ids.len(),
        if ids.is_empty() {
            String::new()
        } else {
            format!("{target}[{}] = {}\n", list(&ids), list(&values))
        },
    )
}

/// Defines `row`: the judged row of `logits`, after its penalties and constraints.
pub(super) fn changed_row(given: &[f32], edited: &[f32], without_padding: &str) -> String {
    let start = format!("row = logits{without_padding}[ROW]");
    let (changes, from_given) = assignment("row", |id| given[id], edited);
    let (allowed, from_masked) = assignment("row", |_| f32::NEG_INFINITY, edited);
    let note = "  # After the penalties and constraints:";
    match changes {
        0 => start,
        _ if allowed < changes => {
            format!("row = np.full({}, -np.inf){note}\n{}", given.len(), from_masked.trim_end())
        }
        _ => format!("{start}.copy(){note}\n{}", from_given.trim_end()),
    }
}

/// Defines `logits`, `k`, `p`, `temperature`, `min_p` and `seeds`. Also gives the bytes of `file`, if it reads that.
///
/// None if the distinct rows are too many to store.
pub(super) fn inputs(batch: &Batch, file: &str) -> Result<Option<(String, Option<Vec<u8>>)>> {
    let (mut rows, mut slots, mut known) = (Vec::new(), Vec::new(), HashMap::new());
    for row in (0..batch.rows()).map(|row| batch.row(row)) {
        slots.push(*known.entry(cast_slice::<f32, u32>(row)).or_insert_with(|| {
            rows.push(row);
            rows.len() - 1
        }));
    }
    let values = || rows.iter().copied().flatten().copied();
    if rows.len() * batch.vocab > MOST_STORED {
        return Ok(None);
    }
    let mut counts = HashMap::<u32, usize>::new();
    values().for_each(|value| *counts.entry(value.to_bits()).or_default() += 1);
    let (count, bits) = counts.into_iter().map(|(bits, count)| (count, bits)).max().unwrap_or_default();
    let (mut text, mut stored) = (String::new(), None);
    if rows.len() * batch.vocab <= MOST_INLINE / 4 {
        let lists: Vec<_> = rows.iter().map(|row| list(&floats(row.iter().copied()))).collect();
        writeln!(text, "logits = np.array({}, np.float32)", list(&lists))?;
    } else if rows.len() * batch.vocab - count <= MOST_INLINE {
        let fill = f32::from_bits(bits);
        writeln!(text, "logits = np.full(({}, {}), {}, np.float32)", rows.len(), batch.vocab, float(fill))?;
        for (index, row) in rows.iter().enumerate() {
            text += &assignment(&format!("logits[{index}]"), |_| fill, row).1;
        }
    } else {
        let options =
            npyz::WriteOptions::new().default_dtype().shape(&[rows.len() as u64, batch.vocab as u64]);
        let mut writer = options.writer(stored.insert(Vec::new())).begin_nd()?;
        writer.extend(values())?;
        writer.finish()?;
        writeln!(text, "logits = np.load(Path(__file__).with_name({}))", quoted(file))?;
    }
    if rows.len() < slots.len() {
        writeln!(text, "logits = logits[{}]", array(&slots, "intp"))?;
    }
    if batch.padding > 0 {
        let (padding, fill) = (batch.padding, float(PADDING));
        writeln!(text, "VOCAB = {}  # The rest of each row is padding.", batch.vocab)?;
        writeln!(text, "logits = np.pad(logits, [(0, 0), (0, {padding})], constant_values={fill})")?;
    }
    let column = |field: fn(&samplegate_reference::Params) -> f32| {
        array(&floats(batch.params.iter().map(field)), "float32")
    };
    writeln!(
        text,
        "k = {}",
        array(&Vec::from_iter(batch.params.iter().map(|params| params.top_k)), "int32")
    )?;
    writeln!(text, "p = {}", column(|params| params.top_p))?;
    writeln!(text, "temperature = {}", column(|params| params.temperature))?;
    writeln!(text, "min_p = {}", column(|params| params.min_p))?;
    write!(text, "seeds = {}", array(&batch.seeds, "uint64"))?;
    Ok(Some((text, stored)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn no_text_can_leave_its_literal() {
        assert_eq!(quoted("a\"\\\né"), r#""a\U00000022\U0000005c\U0000000a\U000000e9""#);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(0), ..ProptestConfig::default() })]
        #[test]
        fn a_float_keeps_its_bits_through_a_float64(bits: u32) {
            for value in [f32::from_bits(bits), 7.038531e-26].into_iter().filter(|value| value.is_finite()) {
                prop_assert_eq!((float(value).parse::<f64>().unwrap() as f32).to_bits(), value.to_bits());
            }
        }
    }
}
