//! `[[waive]]`: changed lines that need not be reached.

use anyhow::{Context, Result, ensure};
use evidence::Waiver;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Waive {
    /// `FILE:LINE`, `FILE:FIRST-LAST` or `FILE`, in the candidate.
    #[serde(deserialize_with = "super::one_or_many")]
    lines: Vec<String>,
    reason: String,
}

impl Waive {
    pub fn waivers(&self) -> Result<Vec<Waiver>> {
        self.lines.iter().map(|place| self.waiver(place)).collect()
    }

    fn waiver(&self, place: &str) -> Result<Waiver> {
        let reason = self.reason.trim();
        ensure!(!reason.is_empty(), "[[waive]]: `{place}` needs a reason, for the reviewer to read");
        let (file, range) = place.rsplit_once(':').map_or((place, None), |(file, range)| (file, Some(range)));
        let ends = range.map_or(Some((1, u32::MAX)), |range| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            first.trim().parse().ok().zip(last.trim().parse().ok())
        });
        let (first, last) = ends
            .filter(|(first, last)| (1..=*last).contains(first))
            .with_context(|| format!("[[waive]]: `{place}` is not FILE:LINE, FILE:FIRST-LAST or FILE"))?;
        Ok(Waiver { file: file.trim().into(), first, last, reason: reason.into() })
    }
}
