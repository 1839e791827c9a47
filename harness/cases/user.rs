//! The user's own rows, a few at a time.

use std::sync::Arc;

use anyhow::{Result, ensure};
use rand::Rng;
use samplegate_reference::Params;

use super::Case;
use super::aim::Filtering;
use crate::call::Batch;
use crate::digest::seeded_rng;
use crate::limits;
use crate::logits::Logits;

/// The rows among which the most peaked are looked for.
const SEARCHED_ROWS: usize = 256;

/// The two rows whose best token has the most mass, where a stray draw stands out. Each has its name and its
/// parameters: the file's own filters, or else none for one row and the usual for the other.
pub fn most_peaked(logits: &Logits, label: &str) -> Result<Vec<(String, Vec<f32>, Params)>> {
    let mut spreads = Vec::new();
    for index in 0..logits.rows.min(SEARCHED_ROWS) {
        let (row, temperature) =
            (logits.read(index..index + 1)?, logits.params(index, Params::OFF).temperature);
        let best = row.iter().copied().fold(f32::MIN, f32::max);
        let spread: f32 = row.iter().map(|logit| libm::expf((logit - best) / temperature)).sum();
        // A greedy row gives NaN, as does one with no answer, unless that gives 0.
        spreads.extend((spread >= 1.0).then_some((spread, index)));
    }
    spreads.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (settings, count) = match logits.has_filters() {
        true => ([("as-given", Params::OFF); 2], spreads.len()),
        false => ([("off", Params::OFF), (Filtering::Both.name(), Filtering::Both.usual())], 2),
    };
    let chosen = spreads.iter().cycle().take(count).zip(settings).map(|(&(_, index), (setting, others))| {
        let name = format!("{label}/row-{index}/{setting}");
        Ok((name, logits.read(index..index + 1)?, logits.params(index, others)))
    });
    chosen.collect()
}

/// Under the file's own filters, or else under each of the usual three.
pub fn cases(logits: &Arc<Logits>, label: &str) -> Result<Vec<Case>> {
    let usual = Filtering::ALL.map(|filtering| (filtering.name(), filtering.usual()));
    let settings = if logits.has_filters() { &[("as-given", Params::OFF)][..] } else { &usual };
    let mut cases = Vec::new();
    let batches = || logits.chunks(64, 1 << 21);
    ensure!(
        batches().nth(limits::BATCHES).is_none(),
        "{} makes over {} batches, which is the limit for a gate",
        logits.path.display(),
        limits::BATCHES
    );
    for rows in batches() {
        for &(setting, others) in settings {
            let (file, range) = (Arc::clone(logits), rows.clone());
            let build = move |case: &Case, seed| {
                let (mut batch, mut seeds) = (Batch::new(file.vocab, 0), seeded_rng(seed, &case.name));
                for (row, values) in range.clone().zip(file.read(range.clone())?.chunks(file.vocab)) {
                    batch.push(values, file.params(row, others), seeds.next_u64());
                }
                Ok(batch)
            };
            let name = format!("{label}/rows-{}-{}/{setting}", rows.start, rows.end - 1);
            let case = cases.push_mut(Case::new(
                name,
                "The user's own rows.",
                (rows.len(), logits.vocab),
                Box::new(build),
            ));
            case.needs_min_p = rows.clone().any(|row| logits.params(row, others).min_p > 0.0);
        }
    }
    Ok(cases)
}
