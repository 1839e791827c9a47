//! A gate file's `[counts]`.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, ensure};
use evidence::{Count, CountLimits, CountScope};
use serde::Deserialize;

use crate::limits::{BENCH_LOGITS, BENCH_ROWS, VOCAB};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CountSettings {
    max_growth: Growth,
    batch: Option<Sizes>,
    vocab: Option<Sizes>,
    #[serde(default, deserialize_with = "super::one_or_many")]
    calls: Vec<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected a ratio, or a table with one for each count")]
enum Growth {
    OfAll(f64),
    ByCount(BTreeMap<String, f64>),
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected a whole number or a list of them")]
enum Sizes {
    One(usize),
    Many(Vec<usize>),
}

impl CountSettings {
    pub fn limits(&self) -> Result<CountLimits> {
        let max_growth: BTreeMap<_, _> = match &self.max_growth {
            Growth::OfAll(limit) => Count::ALL.map(|count| (count, *limit)).into(),
            Growth::ByCount(limits) => {
                limits.iter().map(|(name, &limit)| Ok((count_named(name)?, limit))).collect::<Result<_>>()?
            }
        };
        ensure!(!max_growth.is_empty(), "`max_growth` names no count");
        ensure!(
            max_growth.values().all(|limit| limit.is_finite() && *limit > 0.0),
            "a limit must be above 0"
        );
        let (batches, vocabs) =
            (sizes("batch", &self.batch, BENCH_ROWS)?, sizes("vocab", &self.vocab, VOCAB)?);
        let largest = batches.iter().max().unwrap_or(&256) * vocabs.iter().max().unwrap_or(&131_072);
        ensure!(largest <= BENCH_LOGITS, "a batch of {largest} logits is over the limit of {BENCH_LOGITS}");
        Ok(CountLimits { max_growth, scope: CountScope { batches, vocabs, calls: self.calls.clone() } })
    }
}

fn count_named(name: &str) -> Result<Count> {
    serde_json::from_value(name.into()).map_err(|error| anyhow!(super::explain(&error.to_string())))
}

fn sizes(key: &str, given: &Option<Sizes>, most: usize) -> Result<Vec<usize>> {
    let sizes = match given {
        None => Vec::new(),
        Some(Sizes::One(size)) => vec![*size],
        Some(Sizes::Many(sizes)) => sizes.clone(),
    };
    ensure!(sizes.iter().all(|size| (1..=most).contains(size)), "`{key}` must be from 1 to {most}");
    Ok(sizes)
}
