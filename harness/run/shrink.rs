//! Makes one failure of each group as small as it will go while it still fails the same check.

use anyhow::Result;
use evidence::{Check, Example, Failure, Features, Group, Label};

use super::examine;
use super::example::{Saved, tokens_around_cut};
use super::plan::Work;
use super::reproduce::Culprit;
use crate::call::{Batch, NotRun};
use crate::cases::specialised::SHARED_SIZES;
use crate::job::Job;
use crate::pair::Pair;
use crate::sampler::Sampler;
use crate::suite::{Pace, Suite};
use crate::tree::Tree;

/// An example that will not shrink under this many logits is not stored; its case reproduces it.
const LARGEST_STORED: usize = 1 << 22;

/// A larger batch counts as several tries.
const LOGITS_OF_TRY: usize = 1 << 20;

/// With fewer, an example no longer shows what lies on each side of the cut.
const FEWEST_TOKENS: usize = 6;

struct Shrinker<'s> {
    sampler: &'s mut dyn Sampler,
    saved: Saved,
    failure: Failure,
    /// The tokens that the last failing call kept or drew.
    observed: Option<Vec<bool>>,
    tries_left: usize,
}

pub fn add_examples<S: Sampler>(
    groups: &mut [Group],
    files: &mut Tree,
    mut samplers: Pair<&mut S>,
    work: &Work,
    job: &Job,
) -> Result<()> {
    for (index, group) in groups.iter_mut().enumerate().filter(|_| job.wants_examples) {
        let Some(case) = work.cases.iter().find(|case| case.name == group.worst_case) else { continue };
        let sampler = match &mut samplers.baseline {
            Some(baseline) if group.label == Label::Fixed => &mut **baseline,
            _ => &mut *samplers.candidate,
        };
        let tries_left = match sampler.profile().pace {
            // Each try would wait out the time limit.
            _ if group.check == Check::Hang => 0,
            Pace::Interpreted => job.suite.pick(3, 16, 40),
            Pace::Specialised => job.suite.pick(6, 16, 40),
            _ if job.suite == Suite::Quick || group.check == Check::Crash => 24,
            _ => 64,
        };
        let conventions = sampler.profile().abilities_on(case.recipe.options.route.as_deref()).conventions;
        let saved = Saved {
            batch: case.batch(job.seed)?,
            row: group.worst_row,
            recipe: case.recipe.clone(),
            rules: work.rules(case),
        };
        let mut shrinker =
            Shrinker { sampler, saved, failure: group.failure.clone(), observed: None, tries_left };
        // What has been shrunk so far stands if the machine fails a call.
        let stands = |error: anyhow::Error| error.downcast::<NotRun>().map(drop);
        shrinker.shrink().and_then(|()| shrinker.simplify()).or_else(stands)?;
        let saved = shrinker.saved.with(shrinker.saved.batch.clone(), shrinker.saved.row);
        let (failure, observed) = (shrinker.failure.clone(), shrinker.observed.clone());
        if let Some(bytes) = saved.to_bytes(LARGEST_STORED)? {
            // The example keeps the temperature that the reader knows, and the script needs one kernel fewer.
            shrinker.apply_temperature().or_else(stands)?;
            let Shrinker { saved: plainest, failure: its_failure, .. } = shrinker;
            let stem = format!("examples/{:02}-{}", index + 1, group.check.name().replace(' ', "-"));
            let culprit = Culprit::of(group.label, job, samplers.as_ref().map(|sampler| sampler.profile()));
            let reproducer = culprit.of_example(&stem, &plainest, &its_failure, files)?;
            let file = format!("{stem}.safetensors");
            files.insert(file.clone(), bytes);
            let (batch, row) = (&saved.batch, saved.row);
            let tokens = tokens_around_cut(&saved, conventions, observed.as_deref());
            group.example = Some(Example {
                file,
                reproducer,
                batch: batch.rows(),
                vocab: batch.vocab,
                row,
                params: batch.params[row],
                failure,
                tokens,
            });
        }
    }
    Ok(())
}

impl Shrinker<'_> {
    /// Takes the smaller example if it still fails in the same way.
    fn accepts(&mut self, smaller: Saved) -> Result<bool> {
        if self.tries_left == 0
            || !smaller.batch.is_defined(smaller.row) && self.saved.batch.is_defined(self.saved.row)
        {
            return Ok(false);
        }
        self.tries_left = self.tries_left.saturating_sub(1 + smaller.batch.logits.len() / LOGITS_OF_TRY);
        let Saved { batch, row, recipe, rules } = &smaller;
        let examine::ExaminedRow { outcome, survivors, .. } =
            examine::row(self.sampler, batch, *row, recipe, *rules, Some(self.failure.function))?;
        let same = outcome.failures.into_iter().find(|failure| failure.symptom == self.failure.symptom);
        Ok(same
            .map(|failure| (self.saved, self.failure, self.observed) = (smaller, failure, survivors))
            .is_some())
    }

    fn with_rows(&mut self, keep: impl Fn(usize) -> bool) -> Result<bool> {
        let (batch, own) = (&self.saved.batch, self.saved.row);
        let rows: Vec<_> = (0..batch.rows()).filter(|&row| row == own || keep(row)).collect();
        let row = rows.partition_point(|&row| row < own);
        self.accepts(self.saved.with(batch.select(rows), row))
    }

    fn with_tokens(&mut self, keep: impl Fn(usize) -> bool) -> Result<bool> {
        let old = &self.saved.batch;
        let ids: Vec<_> = (0..old.vocab).filter(|&id| keep(id)).collect();
        if ids.len() < FEWEST_TOKENS || ids.len() == old.vocab {
            return Ok(false);
        }
        let states = old.states.iter().map(|(&row, state)| (row, state.on_tokens(&ids))).collect();
        let mut batch = Batch { dtype: old.dtype, states, ..Batch::new(ids.len(), old.padding) };
        for row in 0..old.rows() {
            batch.push(
                &ids.iter().map(|&id| old.row(row)[id]).collect::<Vec<_>>(),
                old.params[row],
                old.seeds[row],
            );
        }
        self.accepts(self.saved.with(batch, self.saved.row))
    }

    /// Drops the padding and the optional inputs, so that a reproducer needs neither. It has a try of its own.
    fn simplify(&mut self) -> Result<()> {
        let old = &self.saved.batch;
        if old.stride == old.vocab && old.features().is_empty() || self.failure.check == Check::Hang {
            return Ok(());
        }
        let mut batch = Batch { dtype: old.dtype, states: old.states.clone(), ..Batch::new(old.vocab, 0) };
        (0..old.rows()).for_each(|row| batch.push(old.row(row), old.params[row], old.seeds[row]));
        let abilities = self.sampler.profile().abilities_on(self.saved.recipe.options.route.as_deref());
        batch.reduce_to(Features::NONE, abilities.conventions);
        self.tries_left += 1;
        self.accepts(self.saved.with(batch, self.saved.row)).map(drop)
    }

    /// Divides the logits by their temperature. It has a try of its own.
    fn apply_temperature(&mut self) -> Result<()> {
        let old = &self.saved.batch;
        let is_scaled = old.params.iter().any(|params| ![0.0, 1.0].contains(&params.temperature));
        if !is_scaled || !old.features().is_empty() || self.failure.check == Check::Hang {
            return Ok(());
        }
        let mut batch = old.clone();
        batch.apply_temperature();
        self.tries_left += 1;
        self.accepts(self.saved.with(batch, self.saved.row)).map(drop)
    }

    fn shrink(&mut self) -> Result<()> {
        self.saved.recipe.variations = self.failure.variation.into_iter().collect();
        self.saved.recipe.options.receipts = false;
        if !self.with_rows(|_| false)? {
            // A failure that does not come back stays as it was first seen.
            if self.saved.batch.rows() == 1 || !self.with_rows(|_| true)? {
                return Ok(());
            }
            // Copies of the row can be stored, however many the failure needs.
            let (batch, own) = (&self.saved.batch, self.saved.row);
            if batch.logits.len() > LARGEST_STORED {
                self.accepts(self.saved.with(batch.select(vec![own; batch.rows()]), own))?;
            }
            let mut step = self.saved.batch.rows() / 2;
            while step > 0 {
                let rows = self.saved.batch.rows();
                if step >= rows
                    || !self.with_rows(|row| row + step < rows)?
                    || self.saved.batch.rows() == rows
                {
                    step /= 2;
                }
            }
        }
        // Each new size would be compiled, so such a sampler is only tried on those that it has seen.
        let few_sizes = self.sampler.profile().pace == Pace::Specialised;
        // The best tokens are the likeliest to matter, so they are tried alone first.
        for best in if few_sizes { SHARED_SIZES } else { [8, 64, 1024] } {
            let row = self.saved.batch.row(self.saved.row);
            let mut ids: Vec<_> = (0..row.len()).collect();
            ids.sort_by(|&a, &b| row[b].total_cmp(&row[a]));
            let chosen: std::collections::HashSet<_> = ids.into_iter().take(best).collect();
            if self.with_tokens(|id| chosen.contains(&id))? {
                break;
            }
        }
        let (mut length, mut end) = (self.saved.batch.vocab / 2, self.saved.batch.vocab);
        while !few_sizes && length > 0 && self.tries_left > 0 {
            let start = end.saturating_sub(length);
            self.with_tokens(|id| !(start..end).contains(&id))?;
            (length, end) = if start == 0 { (length / 2, self.saved.batch.vocab) } else { (length, start) };
        }
        Ok(())
    }
}
