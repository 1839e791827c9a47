//! The part of a plan that runs on one route.

use anyhow::Result;
use evidence::{Abilities, Execution, Function, Rules, ThreadOrder, Variation, matches};
use samplegate_reference::Semantics;

use super::verification;
use crate::cases::{self, Case, Size};
use crate::draws::{self, Experiment};
use crate::job::Job;
use crate::pair::Pair;
use crate::route::{Route, Scale};
use crate::sampler::{Profile, card};
use crate::suite::{Pace, Suite};
use crate::{engines, functions};

/// The battery's budget for a user's Triton sampler, whose draws take tens of microseconds on the executor.
const SPECIALISED_DRAWS: usize = 400_000;

pub struct Leg<'l> {
    job: &'l Job,
    profiles: Pair<&'l Profile>,
    pace: Pace,
    /// None for the first or only route, whose cases have no prefix.
    pub route: Option<&'l str>,
    pub rules: Rules,
    pub scope: draws::Scope,
    pub cases: Vec<Case>,
    pub experiments: Vec<Experiment>,
    /// Cases that are required, and that the selection leaves out or the candidate cannot take.
    pub cannot_run: Vec<String>,
    /// How many cases were left out since the candidate takes no min-p.
    pub needing_min_p: usize,
    /// Whether some of those hold the user's rows.
    pub lacks_own_rows: bool,
}

pub fn can_call(abilities: Abilities, function: Function, needs_min_p: bool) -> bool {
    abilities.has(function) && (!needs_min_p || abilities.takes_min_p(function))
}

impl<'l> Leg<'l> {
    /// With every case of the suite.
    pub fn new(
        job: &'l Job,
        profiles: Pair<&'l Profile>,
        pace: Pace,
        route: Option<&'l str>,
    ) -> Result<Self> {
        let rules = Rules { semantics: held_semantics(job, profiles, route), strict: job.policy.strict };
        let own = profiles.candidate.route(route);
        let size = Size::of(job.suite, pace).scaled(own.map_or(Scale::Whole, |own| own.scale));
        let any_size = pace == Pace::Specialised && own.is_some_and(|own| own.any_size);
        let pace = if any_size { Pace::Fast } else { pace };
        let mut cases = catalogue(job, profiles.candidate, route, (size, pace), rules)?;
        let scope = draws::Scope {
            pace,
            rules,
            settings: job.draws,
            shares: verification::shares(profiles.candidate) * (1 + usize::from(job.baseline.is_some())),
            budget: own
                .or(profiles.baseline.and_then(|old| old.route(route)))
                .and_then(|route| route.battery_draws)
                .filter(|&draws| draws > 0)
                .or((pace == Pace::Specialised).then_some(SPECIALISED_DRAWS)),
            is_on_card: profiles.iter().all(|profile| profile.execution.is_gpu()),
            ..draws::Scope::new(job.suite, job.seed)
        };
        let mut experiments = battery(job, own, scope)?;
        for steering in own.into_iter().chain(profiles.baseline.and_then(|old| old.route(route))) {
            cases = cases.into_iter().map(|case| case.steered(steering)).collect();
            experiments = experiments.into_iter().filter_map(|one| one.steered(steering)).collect();
        }
        if let Some(route) = route {
            for case in &mut cases {
                (case.name, case.recipe.options.route) =
                    (format!("{route}/{}", case.name), Some(route.into()));
            }
            for one in &mut experiments {
                (one.name, one.route) = (format!("{route}/{}", one.name), Some(route.into()));
            }
        }
        Ok(Self {
            job,
            profiles,
            pace,
            route,
            rules,
            scope,
            cases,
            experiments,
            cannot_run: Vec::new(),
            needing_min_p: 0,
            lacks_own_rows: false,
        })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.cases
            .iter()
            .map(|case| case.name.as_str())
            .chain(self.experiments.iter().map(|one| one.name.as_str()))
    }

    pub fn is_reduced(&self) -> bool {
        self.profiles.candidate.route(self.route).is_some_and(|route| {
            route.scale != Scale::Whole
                || route.battery_draws.is_some()
                || route.most_logits.is_some()
                || !route.only.is_empty()
                || !route.skip.is_empty()
        })
    }

    /// Keeps the cases that are asked for and that the candidate can take, and completes their recipes.
    ///
    /// With `keeps_profile`, a serving profile's cases count as asked for.
    pub fn select(&mut self, keeps_profile: bool) {
        let (mut cases, mut experiments) =
            (std::mem::take(&mut self.cases), std::mem::take(&mut self.experiments));
        let abilities = self.profiles.candidate.abilities_on(self.route);
        cases.retain(|case| {
            // Draws are due in every case, though `complete_recipe` has yet to give their number.
            let is_due = |&one: &Function| {
                one == Function::Sample || functions::of(one).is_due(&case.recipe, abilities)
            };
            let due: Vec<_> = functions::ALL.into_iter().filter(is_due).collect();
            self.admits(&case.name, &due, case.needs_min_p, keeps_profile)
        });
        experiments
            .retain(|one| self.admits(&one.name, &[Function::Sample], one.params.min_p > 0.0, keeps_profile));
        cases.iter_mut().enumerate().for_each(|(index, case)| self.complete_recipe(case, index));
        (self.cases, self.experiments) = (cases, experiments);
    }

    fn admits(&mut self, name: &str, functions: &[Function], needs_min_p: bool, keeps_profile: bool) -> bool {
        let (job, abilities) = (self.job, self.profiles.candidate.abilities_on(self.route));
        let selected = job.selects(name, keeps_profile);
        let runs = selected && functions.iter().any(|&function| can_call(abilities, function, needs_min_p));
        // Only the first route must take all of the user's rows. Another may lack min-p, which they can have.
        let required = job.must_fix(name) || selected && self.route.is_none() && name.starts_with("logits");
        self.cannot_run.extend((required && !runs).then(|| name.to_owned()));
        let own_name = self.route.and_then(|route| name.strip_prefix(route)?.strip_prefix('/'));
        self.lacks_own_rows |= selected && !runs && own_name.is_some_and(|name| name.starts_with("logits"));
        self.needing_min_p +=
            usize::from(selected && !runs && functions.iter().any(|&function| abilities.has(function)));
        runs
    }

    fn complete_recipe(&self, case: &mut Case, index: usize) {
        let (job, profile, logits) = (self.job, self.profiles.candidate, case.rows * case.vocab);
        let masks = profile.abilities_on(self.route).mask;
        // Draws are all that can be seen of a sampler with no mask, so it gets more of them.
        let cells =
            if masks || self.pace != Pace::Fast { 1 << 17 } else { 1 << 19 } / job.suite.pick(4, 1, 1);
        let usual = match masks && logits > 1 << 21 {
            true => 0,
            false => {
                (cells / case.vocab).clamp(4, if masks { 256 } else { 2048 }).min((1 << 23) / logits).max(1)
            }
        };
        let most = profile.route(self.route).and_then(|route| route.draws_per_row).unwrap_or(usize::MAX);
        // An engine filters a row again for each draw, which on the executor is too costly at a server's vocabulary.
        let is_served = matches(cases::serving::FAMILY, &case.name);
        let draws_once = is_served && masks && !profile.routes.is_empty() && !self.scope.is_on_card;
        case.recipe.draws = case.recipe.draws.max(usual).min(if draws_once { 1 } else { most });
        case.recipe.options.receipts = job.trace;

        let is_executed = |profile: &Profile| profile.execution.is_executor();
        case.recipe.options.checkers =
            is_executed(profile) && logits <= job.suite.pick(1 << 19, 1 << 20, usize::MAX);
        let has_threads = is_executed(profile) || engines::of(&job.candidate).varies_threads();
        // Races are found under the even schedule too, so where calls are dear few cases get a hostile one.
        let is_dear = is_executed(profile) && profile.pace == Pace::Specialised && job.suite < Suite::Full;
        let is_due = job.suite > Suite::Quick && !is_dear
            || index.is_multiple_of(5)
            || !case.recipe.variations.is_empty();
        if has_threads && is_due && logits <= job.suite.pick(1 << 14, 1 << 17, 1 << 20) {
            let orders = [ThreadOrder::Reversed, ThreadOrder::Shuffled(index as u32)].map(Variation::Threads);
            let both = job.suite == Suite::Full || !case.recipe.variations.is_empty();
            case.recipe.variations.extend(if both { &orders[..] } else { &orders[index % 2..][..1] });
        }
    }
}

/// The cases that the candidate's route takes, and those of the user's rows.
fn catalogue(
    job: &Job,
    candidate: &Profile,
    route: Option<&str>,
    (size, pace): (Size, Pace),
    rules: Rules,
) -> Result<Vec<Case>> {
    let own = candidate.route(route);
    let mut cases = cases::for_pace(size, pace, rules.semantics);
    if matches!(candidate.execution, Execution::Gpu { .. } | Execution::StandIn)
        && let Some(card) = card::find_card()?
    {
        let can_claim = job.sources().iter().all(|source| engines::of(source).can_claim_multiprocessors());
        let card = cases::card::Multiprocessors { count: card.limits.sm_count, can_claim };
        cases::card::aim(&mut cases, cases::for_pace(size, pace, rules.semantics), card);
    }
    if pace == Pace::Specialised && route.is_none() {
        let named = [&job.selection[..], &job.policy.must_fix].concat();
        cases.extend(cases::specialised::named_besides(&cases, &named, size, rules.semantics));
    }
    cases.retain(|case| own.is_none_or(|own| own.takes_case(&case.name)));
    let abilities = candidate.abilities_on(route);
    let optional = cases::optional::cases(Size::of(job.suite, pace), rules.semantics, abilities);
    cases.extend(
        optional.into_iter().filter(|case| own.is_none_or(|own| own.takes_optional_case(&case.name))),
    );
    if let Some(most) = own.and_then(|own| own.most_logits) {
        cases.retain(|case| case.rows * case.vocab <= job.suite.pick(most / 4, most, usize::MAX));
    }
    for (label, file) in job.labelled_logits() {
        cases.extend(cases::user::cases(file, &label)?);
    }
    Ok(cases)
}

/// The same for the tests of draws.
fn battery(job: &Job, route: Option<&Route>, scope: draws::Scope) -> Result<Vec<Experiment>> {
    if !route.is_none_or(has_battery) {
        return Ok(Vec::new());
    }
    let mut experiments = draws::battery(scope);
    experiments.retain(|experiment| route.is_none_or(|route| route.takes_draws(&experiment.name)));
    let peaked = job.labelled_logits().map(|(label, file)| cases::user::most_peaked(file, &label));
    experiments.extend(draws::for_own_rows(scope, &peaked.collect::<Result<Vec<_>>>()?.concat()));
    Ok(experiments)
}

pub(super) fn has_battery(route: &Route) -> bool {
    route.declared.abilities.sample && route.battery_draws != Some(0)
}

/// What the baseline declares, but for the keys that the gate file sets, or accepts from the candidate.
fn held_semantics(job: &Job, profiles: Pair<&Profile>, route: Option<&str>) -> Semantics {
    let declared = |profile: &Profile| profile.on_route(route).map(|(_, semantics)| semantics);
    let new = declared(profiles.candidate).unwrap_or_default();
    let old = profiles.baseline.and_then(declared).unwrap_or(new);
    let by = |key: &str| if job.policy.accept.iter().any(|name| name == key) { new } else { old };
    let semantics = Semantics {
        ties_k: by("ties_k").ties_k,
        ties_p: by("ties_p").ties_p,
        top_p_mass: by("top_p_mass").top_p_mass,
        ranks_by: by("ranks_by").ranks_by,
        order: by("order").order,
        batch_invariant: by("batch_invariant").batch_invariant,
    };
    if route.is_none() { job.semantics.apply(semantics) } else { semantics }
}
