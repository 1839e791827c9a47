//! What a run will do. It is fixed, and hashed, before the first kernel runs.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use evidence::{
    Abilities, Function, PLAN_SCHEMA, Plan, PlannedCase, PlannedDraws, Rules, ThreadOrder, Variation, matches,
};

use crate::cases::{Case, Size};
use crate::checks::tolerance;
use crate::draws::{self, Experiment};
use crate::job::Job;
use crate::pair::Pair;
use crate::sampler::Profile;
use crate::suite::{Pace, Suite};
use crate::text::{plural, suggestion};
use crate::tree::file_name;
use crate::{cases, engines, functions};

const EARLY_CASES: usize = 150;

/// The plan in the form that runs.
pub struct Work {
    pub rules: Rules,
    pub cases: Vec<Case>,
    pub experiments: Vec<Experiment>,
}

pub enum Task<'w> {
    Case(&'w Case),
    Draws(&'w Experiment),
}

impl Work {
    /// Draws come after the first small cases, so that a run which stops at its first finding stops early.
    pub fn tasks(&self) -> impl Iterator<Item = Task<'_>> {
        let (early, late) = self.cases.split_at(self.cases.len().min(EARLY_CASES));
        early
            .iter()
            .map(Task::Case)
            .chain(self.experiments.iter().map(Task::Draws))
            .chain(late.iter().map(Task::Case))
    }
}

pub fn can_call(abilities: Abilities, function: Function, needs_min_p: bool) -> bool {
    abilities.has(function) && (!needs_min_p || abilities.takes_min_p(function))
}

pub(super) fn make(job: &Job, profiles: Pair<&Profile>) -> Result<(Work, Plan)> {
    let abilities = profiles.candidate.abilities;
    ensure!(
        !job.trace || abilities.receipts,
        "{} writes no receipts, so it cannot be traced; see trace.patch",
        job.candidate.name
    );
    let pace = profiles.baseline.map_or(Pace::Fast, |profile| profile.pace).max(profiles.candidate.pace);
    let size = Size::of(job.suite, pace);
    let semantics = job.semantics.apply(profiles.baseline.unwrap_or(profiles.candidate).semantics);
    let rules = Rules { semantics, strict: job.policy.strict };

    let mut cases = cases::catalogue(size, semantics);
    let (mut scaled_down, mut logits) = (Vec::new(), BTreeMap::new());
    for (index, file) in job.logits.iter().enumerate() {
        let label = if index == 0 { "logits".into() } else { format!("logits{}", index + 1) };
        cases.extend(cases::user::cases(file, &label, size)?);
        let hash = file.sha256().with_context(|| format!("cannot read {}", file.path.display()))?;
        logits.insert(format!("{label}/{}", file_name(&file.path)), hash);
        let taken = cases::user::rows_taken(file, size);
        scaled_down.extend((taken < file.rows).then(|| {
            format!("Only the first {taken} of the {} rows of {} ran.", file.rows, file_name(&file.path))
        }));
    }
    let mut experiments =
        draws::battery(job.suite, pace, job.draws, rules, job.seed, 1 + usize::from(job.baseline.is_some()));
    let names: Vec<_> = cases
        .iter()
        .map(|case| case.name.clone())
        .chain(experiments.iter().map(|one| one.name.clone()))
        .collect();
    for pattern in job.selection.iter().chain(&job.policy.must_fix) {
        let hint = suggestion(pattern, names.iter().map(String::as_str));
        ensure!(
            names.iter().any(|name| matches(pattern, name)),
            "no case of this suite matches `{pattern}` (`samplegate cases` lists them){hint}"
        );
    }

    // Another version of the same kind of sampler must not lose an ability unnoticed.
    let successor = profiles
        .baseline
        .filter(|_| job.baseline.as_ref().is_some_and(|baseline| baseline.engine == job.candidate.engine));
    let (mut cannot_run, mut no_min_p) = (Vec::new(), 0);
    let mut admit = |name: &String, functions: &[Function], needs_min_p| {
        let selected = job.selection.is_empty() || job.selection.iter().any(|pattern| matches(pattern, name));
        let callable = |abilities, function: &Function| can_call(abilities, *function, needs_min_p);
        let runs = selected && functions.iter().any(|function| callable(abilities, function));
        let lost = successor.is_some_and(|old| {
            functions.iter().any(|one| callable(old.abilities, one) && !callable(abilities, one))
        });
        let required = job.policy.must_fix.iter().any(|pattern| matches(pattern, name))
            || selected && name.starts_with("logits");
        cannot_run.extend((selected && lost || required && !runs).then(|| name.clone()));
        no_min_p += usize::from(
            selected && needs_min_p && !runs && functions.iter().any(|&function| abilities.has(function)),
        );
        runs
    };
    cases.retain(|case| admit(&case.name, &functions::ALL, case.needs_min_p));
    experiments
        .retain(|experiment| admit(&experiment.name, &[Function::Sample], experiment.params.min_p > 0.0));
    for (index, case) in cases.iter_mut().enumerate() {
        complete_recipe(case, index, job, profiles.candidate, pace);
    }

    scaled_down.extend(match pace {
        Pace::Fast => None,
        Pace::PerDraw => Some("This sampler filters the whole row again for each draw, so it gets fewer draws and a wider margin.".into()),
        Pace::Interpreted => Some(
            "Triton's interpreter is slow, so cases have fewer and shorter rows, large batches filter only some rows, and sweeps \
             take fewer values. Every kind of case and every route is kept, and the device claims 1 to 8 multiprocessors."
                .into(),
        ),
    });
    scaled_down.extend(
        (no_min_p > 0)
            .then(|| format!("The sampler takes no min-p, so {} were left out.", plural(no_min_p, "case"))),
    );

    let planned_case = |case: &Case| PlannedCase {
        name: case.name.clone(),
        batch: case.rows,
        vocab: case.vocab,
        recipe: case.recipe.clone(),
    };
    let planned_draws = |experiment: &Experiment| PlannedDraws {
        name: experiment.name.clone(),
        draws: experiment.draws(),
        margin: experiment.margin,
        tests: experiment.tests.iter().map(|test| test.name()).collect(),
    };
    let plan = Plan {
        schema: PLAN_SCHEMA.into(),
        version: env!("CARGO_PKG_VERSION").into(),
        suite: job.suite.stored(),
        seed: job.seed.to_string(),
        rules,
        policy: job.policy.clone(),
        tolerances: tolerance::table(),
        alpha: job.draws.alpha,
        logits,
        scaled_down,
        cannot_run,
        cases: cases.iter().map(planned_case).collect(),
        draws: experiments.iter().map(planned_draws).collect(),
    };
    Ok((Work { rules, cases, experiments }, plan))
}

fn complete_recipe(case: &mut Case, index: usize, job: &Job, profile: &Profile, pace: Pace) {
    let (abilities, logits) = (profile.abilities, case.rows * case.vocab);
    // Draws are all that can be seen of a sampler with no mask, so it gets more of them.
    let cells =
        if abilities.mask || pace != Pace::Fast { 1 << 17 } else { 1 << 19 } / job.suite.pick(4, 1, 1);
    let usual = match abilities.mask && logits > 1 << 21 {
        true => 0,
        false => (cells / case.vocab)
            .clamp(4, if abilities.mask { 256 } else { 2048 })
            .min((1 << 23) / logits)
            .max(1),
    };
    case.recipe.draws = case.recipe.draws.max(usual);
    case.recipe.options.receipts = job.trace;
    let is_due = job.suite > Suite::Quick || index.is_multiple_of(5) || !case.recipe.variations.is_empty();
    if engines::of(&job.candidate).varies_threads()
        && is_due
        && logits <= job.suite.pick(1 << 14, 1 << 17, 1 << 20)
    {
        let orders = [ThreadOrder::Reversed, ThreadOrder::Shuffled(index as u32)].map(Variation::Threads);
        let both = job.suite == Suite::Full || !case.recipe.variations.is_empty();
        case.recipe.variations.extend(if both { &orders[..] } else { &orders[index % 2..][..1] });
    }
}
