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
