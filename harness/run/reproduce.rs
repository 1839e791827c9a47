//! Writes a reproducer for each shrunk example, and for the worst rejections of draws.

use anyhow::Result;
use evidence::{Check, DrawCase, Failure, Findings, Function, Label, Options, Subject};

use super::example::Saved;
use super::plan::Work;
use crate::call::Batch;
use crate::engines;
use crate::job::Job;
use crate::pair::Pair;
use crate::reproducer::{self, Defect};
use crate::sampler::Profile;
use crate::source::Source;
use crate::tree::Tree;

/// A script's test is coarser than the checks, so it draws this many times as often.
const MORE_DRAWS: usize = 8;
/// The tokens times the draws of one call.
const MOST_CELLS: usize = 1 << 24;

/// The sampler that a failure belongs to.
#[derive(Clone, Copy)]
pub struct Culprit<'c> {
    source: &'c Source,
    profile: &'c Profile,
    /// Its folder in the bundle, from that of the examples.
    sources: &'static str,
}

impl<'c> Culprit<'c> {
    /// Under `fixed` that is the baseline.
    pub fn of(label: Label, job: &'c Job, profiles: Pair<&'c Profile>) -> Self {
        match job.baseline.as_ref().zip(profiles.baseline).filter(|_| label == Label::Fixed) {
            Some((source, profile)) => Self { source, profile, sources: "../sources/baseline" },
            None => {
                Self { source: &job.candidate, profile: profiles.candidate, sources: "../sources/candidate" }
            }
        }
    }

    /// Adds the script for a shrunk example, and returns its path.
    pub fn of_example(
        self,
        stem: &str,
        saved: &Saved,
        failure: &Failure,
        files: &mut Tree,
    ) -> Result<Option<String>> {
        let (batch, planned) = (&saved.batch, saved.recipe.draws);
        let draws = match failure.check {
            _ if failure.function != Function::Sample => 0,
            Check::Support | Check::Frequency => {
                planned.max((MORE_DRAWS * planned).min(MOST_CELLS / batch.logits.len()))
            }
            _ => planned,
        };
        let defect = Defect { row: saved.row, draws, ..self.defect(failure, saved.rules) };
        self.write(stem, batch, &saved.recipe.options, &defect, files)
    }

    fn defect<'d>(&'d self, failure: &'d Failure, rules: evidence::Rules) -> Defect<'d> {
        let (sampler, seen_on) = (&self.source.name, self.profile.execution.to_string());
        Defect { sampler, seen_on, failure, row: 0, rules, draws: 0, pooled_calls: None }
    }

    fn write(
        self,
        stem: &str,
        batch: &Batch,
        options: &Options,
        defect: &Defect,
        files: &mut Tree,
    ) -> Result<Option<String>> {
        let (function, route) = (defect.failure.function, options.route.as_deref());
        let abilities = self.profile.abilities_on(route);
        let subject = reproducer::Subject {
            function,
            route: self.profile.route(route).map(|route| route.name()),
            abilities,
            batch: &batch.fitted(abilities, function),
            options,
            sources: self.sources,
        };
        let Some(driver) = engines::of(self.source).reproducer(self.source, subject) else { return Ok(None) };
        let Some(made) = reproducer::files(stem, subject, &driver, defect)? else { return Ok(None) };
        files.extend(made);
        Ok(Some(format!("{stem}.py")))
    }
}

/// For the case that leads each group of rejected draws, unless it was rejected for dependence between draws.
pub fn add_for_draws(
    findings: &mut Findings,
    files: &mut Tree,
    work: &Work,
    job: &Job,
    profiles: Pair<&Profile>,
) -> Result<()> {
    let mut scripts = Vec::new();
    for group in findings.rejections() {
        let (DrawCase { name, .. }, test, result) = (group[0].case, group[0].test, group[0].result);
        let Some(experiment) = work.experiments.iter().find(|one| one.name == *name) else { continue };
        let (check, symptom) = match test.subject {
            Subject::Support if result.p_value.is_none() => {
                (Check::Support, "draws a token that is not kept")
            }
            Subject::Frequencies => (Check::Frequency, "draws with the wrong frequencies"),
            _ => continue,
        };
        let observed = format!("{}: {}", test.name, result.detail);
        let failure = Failure {
            function: Function::Sample,
            ..Failure::new(check, symptom, "the exact distribution", observed, 0.0)
        };
        let culprit = Culprit::of(group[0].label, job, profiles);
        let defect = Defect {
            draws: experiment.draws_per_row,
            pooled_calls: Some(MORE_DRAWS * experiment.calls.len()),
            ..culprit.defect(&failure, work.rules_on(experiment.route.as_deref()))
        };
        let options = Options {
            route: experiment.route.clone(),
            multiprocessors: experiment.multiprocessors,
            ..Options::default()
        };
        let stem = format!("examples/draws-{:02}", scripts.len() + 1);
        let script =
            culprit.write(&stem, &experiment.batch(&experiment.calls[0]), &options, &defect, files)?;
        scripts.extend(script.map(|script| (name.clone(), script)));
    }
    findings.draw_reproducers.extend(scripts);
    Ok(())
}
