//! What a run will do. It is fixed, and hashed, before the first kernel runs.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use evidence::verdict::contract::{ACCEPTABLE, optional_names};
use evidence::{PLAN_SCHEMA, Plan, PlannedCase, PlannedDraws, Rules, ServedCase, matches};

use super::leg::Leg;
use super::serving;
use super::verification;
use crate::cases::Case;
use crate::checks::tolerance;
use crate::draws::Experiment;
use crate::job::Job;
use crate::pair::Pair;
use crate::sampler::Profile;
use crate::speculation::Verification;
use crate::suite::Pace;
use crate::text::{plural, suggestion};
use crate::tree::file_name;

/// Filtering a logit takes about as long as this many draws, and starting on a row as long as this many logits.
const DRAWS_PER_LOGIT: usize = 2;
const ROW_OVERHEAD: usize = 1000;

/// The plan in the form that runs.
pub struct Work {
    rules: Rules,
    route_rules: BTreeMap<String, Rules>,
    pub cases: Vec<Case>,
    is_cheapest_first: bool,
    pub experiments: Vec<Experiment>,
    pub verifications: Vec<Verification>,
}

pub enum Task<'w> {
    Case(&'w Case),
    Draws(&'w Experiment),
    Verification(&'w Verification),
}

impl Task<'_> {
    pub fn name(&self) -> &String {
        match self {
            Self::Case(case) => &case.name,
            Self::Draws(experiment) => &experiment.name,
            Self::Verification(case) => &case.name,
        }
    }

    /// Roughly, in draws from a short row.
    fn cost(&self) -> usize {
        let filtering = |rows: usize, vocab: usize| DRAWS_PER_LOGIT * rows * (vocab + ROW_OVERHEAD);
        match self {
            Self::Case(case) => (2 + case.recipe.variations.len()) * filtering(case.rows, case.vocab),
            Self::Draws(one) => one.draws() + filtering(one.calls.iter().map(Vec::len).sum(), one.row.len()),
            Self::Verification(case) => filtering(case.outcomes(), case.vocab()),
        }
    }
}

impl Work {
    /// A run that stops at its first finding takes the cheapest first, so that it stops early.
    pub fn tasks(&self) -> Vec<Task<'_>> {
        let mut tasks: Vec<_> =
            self.cases.iter().map(Task::Case).chain(self.experiments.iter().map(Task::Draws)).collect();
        tasks.extend(self.verifications.iter().map(Task::Verification));
        if self.is_cheapest_first {
            tasks.sort_by_cached_key(Task::cost);
        }
        tasks
    }

    pub fn rules(&self, case: &Case) -> Rules {
        self.rules_on(case.recipe.options.route.as_deref())
    }

    pub fn rules_on(&self, route: Option<&str>) -> Rules {
        route.map_or(self.rules, |route| self.route_rules[route])
    }

    /// The part of α that the planned tests of one sampler take.
    pub fn alpha(&self) -> f64 {
        let by_chance = |one: &Experiment| one.tests.iter().filter(|test| test.is_by_chance()).count();
        let verifications = self.verifications.iter().map(|case| case.alpha * case.tests_by_chance() as f64);
        self.experiments.iter().map(|one| one.alpha * by_chance(one) as f64).chain(verifications).sum()
    }
}

pub(super) fn make(job: &Job, profiles: Pair<&Profile>) -> Result<(Work, Plan)> {
    ensure!(
        !job.trace || profiles.candidate.abilities.receipts,
        "{} writes no receipts, so it cannot be traced; see trace.patch",
        job.candidate.name
    );
    let pace = profiles.baseline.map_or(Pace::Fast, |profile| profile.pace).max(profiles.candidate.pace);
    let further = profiles.candidate.routes.iter().skip(1).map(|route| Some(route.name()));
    let mut legs: Vec<_> = [None]
        .into_iter()
        .chain(further)
        .map(|route| Leg::new(job, profiles, pace, route))
        .collect::<Result<_>>()?;
    let mut serving = serving::add(job, profiles.candidate, &mut legs);
    let mut verifications = verification::plan(job, profiles, legs[0].rules, serving.as_mut());
    check_names(job, profiles, &legs, &verifications)?;
    // A selection that names none of the profile's cases leaves them all in.
    let is_picked = |case: &ServedCase| job.selection.iter().any(|pattern| matches(pattern, &case.name));
    let keeps_profile = serving.as_ref().is_some_and(|plan| !plan.cases.iter().any(is_picked));
    legs.iter_mut().for_each(|leg| leg.select(keeps_profile));

    let no_min_p = legs.iter().map(|leg| leg.needing_min_p).next().unwrap_or(0);
    let mut scaled_down: Vec<String> = slowness(pace).into_iter().map(String::from).collect();
    scaled_down.extend(legs.iter().any(Leg::is_reduced).then(|| {
        "Each route has a share of the suite: some get fewer or smaller cases, or fewer draws with a wider margin. plan.json lists them.".into()
    }));
    scaled_down.extend(
        (no_min_p > 0)
            .then(|| format!("The sampler takes no min-p, so {} were left out.", plural(no_min_p, "case"))),
    );
    let lacking: Vec<_> = legs.iter().filter(|leg| leg.lacks_own_rows).filter_map(|leg| leg.route).collect();
    scaled_down.extend((!lacking.is_empty()).then(|| {
        format!("Your rows with min-p did not run on the routes that take none: {}.", lacking.join(", "))
    }));

    let unchecked =
        legs.iter().flat_map(|leg| &leg.cases).filter(|case| !case.recipe.options.checkers).count();
    let has_checkers = profiles.candidate.execution.is_executor();
    scaled_down.extend((has_checkers && unchecked > 0).then(|| {
        format!(
            "Races were not looked for in the {} with the most logits, nor in long runs of draws.",
            plural(unchecked, "case")
        )
    }));

    let mut work = Work {
        rules: legs[0].rules,
        route_rules: BTreeMap::new(),
        cases: Vec::new(),
        is_cheapest_first: job.fail_fast,
        experiments: Vec::new(),
        verifications: Vec::new(),
    };
    let mut cannot_run = verification::select(job, &mut verifications, keeps_profile);
    work.verifications = verifications;
    for mut leg in legs {
        work.route_rules.extend(leg.route.map(|route| (route.to_owned(), leg.rules)));
        work.cases.append(&mut leg.cases);
        work.experiments.append(&mut leg.experiments);
        cannot_run.append(&mut leg.cannot_run);
    }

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
    let mut logits = BTreeMap::new();
    for (label, file) in job.labelled_logits() {
        let hash = file.sha256().with_context(|| format!("cannot read {}", file.path.display()))?;
        logits.insert(format!("{label}/{}", file_name(&file.path)), hash);
    }
    let plan = Plan {
        schema: PLAN_SCHEMA.into(),
        version: env!("CARGO_PKG_VERSION").into(),
        suite: job.suite.stored(),
        seed: job.seed.to_string(),
        rules: work.rules,
        route_rules: work.route_rules.clone(),
        policy: job.policy.clone(),
        tolerances: tolerance::table(),
        alpha: job.draws.alpha,
        logits,
        serving,
        scaled_down,
        cannot_run,
        cases: work.cases.iter().map(planned_case).collect(),
        draws: work
            .experiments
            .iter()
            .map(planned_draws)
            .chain(work.verifications.iter().map(verification::planned))
            .collect(),
    };
    Ok((work, plan))
}

/// A mistyped name must not pass for one that asks for nothing.
fn check_names(
    job: &Job,
    profiles: Pair<&Profile>,
    legs: &[Leg],
    verifications: &[Verification],
) -> Result<()> {
    let cases: Vec<_> =
        legs.iter().flat_map(Leg::names).chain(verifications.iter().map(|case| case.name.as_str())).collect();
    let planned = job.selection.iter().filter(|pattern| !matches(pattern, &super::search::any_case()));
    for pattern in planned.chain(&job.policy.must_fix) {
        ensure!(
            cases.iter().any(|name| matches(pattern, name)),
            "no case of this suite matches `{pattern}` (`samplegate cases` lists them){}",
            suggestion(pattern, cases.iter().copied())
        );
    }
    for waiver in &job.policy.waivers {
        ensure!(
            job.candidate.tree.contains_key(&waiver.file),
            "[[waive]] names `{}`, which is not among the candidate's files{}",
            waiver.file,
            suggestion(&waiver.file, job.candidate.tree.keys().map(String::as_str))
        );
    }
    let routes = profiles.baseline.iter().flat_map(|old| &old.routes).map(|route| route.name());
    let verifiers =
        profiles.baseline.iter().flat_map(|old| &old.verifiers).map(|one| one.declared.name.as_str());
    let acceptable: Vec<_> = ACCEPTABLE
        .into_iter()
        .chain(optional_names().map(|name| -> &str { name }))
        .chain(routes)
        .chain(verifiers)
        .collect();
    for name in &job.policy.accept {
        ensure!(
            acceptable.contains(&name.as_str()),
            "`accept` takes {}, and not `{name}`",
            acceptable.join(", ")
        );
    }
    Ok(())
}

fn slowness(pace: Pace) -> Option<&'static str> {
    match pace {
        Pace::Fast => None,
        Pace::PerDraw => Some(
            "This sampler filters the whole row again for each draw, so it gets fewer draws and a wider margin.",
        ),
        Pace::Specialised => {
            Some("A kernel is compiled for each vocabulary size, so the cases keep to a few sizes.")
        }
        Pace::Interpreted => Some(
            "Triton's interpreter is slow, so cases have fewer and shorter rows, large batches filter only some rows, and sweeps \
             take fewer values. Every kind of case and every route is kept, and the device claims 1 to 8 multiprocessors.",
        ),
    }
}
