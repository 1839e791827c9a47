//! Adds a serving profile's cases to each route that the server's requests can take.

use evidence::{Dtype, Features, Function, ServedCase, ServingPlan, ServingProfile, Traffic};
use samplegate_reference::Params;

use super::leg::{Leg, can_call};
use crate::cases::serving::{self, FAMILY, Share, setting_name};
use crate::job::Job;
use crate::sampler::Profile;
use crate::suite::{Pace, Suite};
use crate::text::{some_of, thousands};
use crate::{draws, functions};

/// The first routes that take each setting get the large batches. The others run the same kernels, as a rule.
const MAIN_ROUTES: usize = 2;

/// Adds the cases to the legs, before the selection thins them.
pub(super) fn add(job: &Job, sampler: &Profile, legs: &mut [Leg]) -> Option<ServingPlan> {
    let profile = job.serving.as_ref()?;
    let mut plan = ServingPlan { profile: profile.clone(), cases: Vec::new(), untested: Vec::new() };
    let mut routes_taking: Vec<_> = profile.settings().into_iter().map(|given| (given, 0)).collect();
    let mut largest = 0;
    for leg in legs.iter_mut() {
        let (route, abilities) = (sampler.route(leg.route), sampler.abilities_on(leg.route));
        let (mut settings, mut is_main) = (Vec::new(), false);
        for (given, routes) in &mut routes_taking {
            let Some(params) = route.map_or(Some(*given), |route| route.serving(profile, *given)) else {
                continue;
            };
            if functions::ALL.iter().any(|&function| can_call(abilities, function, params.min_p > 0.0)) {
                *routes += 1;
                is_main |= *routes <= MAIN_ROUTES;
                settings.extend((!settings.contains(&params)).then_some(params));
            }
        }
        if settings.is_empty() {
            continue;
        }
        let share = share(job, profile, sampler, leg, settings, is_main);
        largest = share.batches.iter().copied().fold(largest, usize::max);

        let name = route.map(|route| route.name().to_owned());
        let prefix = name.as_ref().map_or(FAMILY.into(), |name| format!("{FAMILY}/{name}"));
        let mut note = |case: &str, traffic| {
            plan.cases.push(ServedCase { name: case.into(), route: name.clone(), traffic });
        };
        let mut cases = serving::cases(profile, &share, &prefix);
        for (label, file) in job.labelled_logits().filter(|_| is_main) {
            cases.extend(serving::of_own_rows(file, &share, &format!("{prefix}/{label}")));
        }
        for (traffic, mut case) in cases {
            note(&case.name, traffic);
            case.recipe.options.route = leg.route.map(String::from);
            leg.cases.push(case);
        }
        if abilities.sample && route.is_none_or(|route| route.battery_draws != Some(0)) {
            let drawn =
                share.settings.iter().filter(|one| can_call(abilities, Function::Sample, one.min_p > 0.0));
            for mut one in draws::for_serving(leg.scope, profile, &Vec::from_iter(drawn.copied()), &prefix) {
                note(&one.name, vec![Traffic::Draws]);
                one.route = leg.route.map(String::from);
                leg.experiments.push(one);
            }
        }
    }

    if functions::ALL.iter().all(|&function| !sampler.abilities.has(function)) {
        plan.untested.push("the filters and the draw, since the sampler only verifies drafts".into());
        return Some(plan);
    }
    // Engines decode greedily without their sampling kernels, so a library of those need not.
    let untaken = routes_taking.iter().filter(|(_, routes)| *routes == 0).map(|(given, _)| *given);
    let (greedy, others): (Vec<_>, Vec<_>) = untaken.partition(|params| params.temperature == 0.0);
    plan.untested.extend((!greedy.is_empty()).then(|| "temperature 0, which no route takes".into()));
    if !others.is_empty() {
        let names: Vec<_> = others.iter().map(setting_name).collect();
        plan.untested.push(format!("{}, which the sampler cannot take", some_of(&names)));
        for name in names.iter().map(|name| format!("{FAMILY}/plain/{name}")) {
            plan.cases.push(ServedCase { name: name.clone(), route: None, traffic: vec![Traffic::Plain] });
            legs[0].cannot_run.push(name);
        }
    }
    plan.untested.extend(
        (0 < largest && largest < most_rows(profile)).then(|| {
            format!("batches of over {} rows, which are too large for this suite", thousands(largest))
        }),
    );
    plan.untested.extend(missing_stages(profile, sampler));
    Some(plan)
}

/// Each draft token adds a row to its request.
fn most_rows(profile: &ServingProfile) -> usize {
    profile.max_batch * (1 + profile.speculative_tokens)
}

fn share(
    job: &Job,
    profile: &ServingProfile,
    sampler: &Profile,
    leg: &Leg,
    settings: Vec<Params>,
    is_main: bool,
) -> Share {
    let is_interpreted = leg.scope.pace == Pace::Interpreted;
    let is_cheap = leg.scope.is_on_card || leg.scope.pace == Pace::Fast && sampler.routes.is_empty();
    let most_logits = if is_interpreted { 1 << 19 } else { job.suite.pick(1 << 26, 1 << 27, 1 << 28) };
    let affordable = (most_logits / profile.vocab).max(1);
    let limit = profile.max_batch.min(affordable);
    let mut batches = match (is_cheap, job.suite) {
        (true, Suite::Standard | Suite::Full) | (false, Suite::Full) => {
            (0..limit.ilog2() + 1).map(|power| 1 << power).chain([65]).collect()
        }
        (true, Suite::Quick) | (false, Suite::Standard) => vec![1, 4, 32],
        (false, Suite::Quick) => vec![1],
    };
    batches.retain(|&rows| rows < limit);
    batches.push(limit);
    // Only rows that are masked are verified against drafts.
    if sampler.abilities_on(leg.route).mask || sampler.routes.is_empty() {
        batches.push(most_rows(profile).min(affordable));
    }
    batches.sort_unstable();
    batches.dedup();
    let rows = match () {
        () if is_interpreted || !is_main && !is_cheap => job.suite.pick(3, 3, 12),
        () if is_cheap => job.suite.pick(24, 48, 168),
        // A mask is judged from one call, and draws from several.
        () if sampler.abilities_on(leg.route).mask => job.suite.pick(24, 48, 168),
        () => job.suite.pick(12, 24, 84),
    };
    let has_deep_draws = is_cheap && sampler.abilities_on(leg.route).sample;
    Share {
        settings,
        rows,
        batches: if is_main || is_cheap { batches } else { vec![1] },
        most_rows: limit.min(12),
        deep_draws: if has_deep_draws { ((1 << 24) / profile.vocab).clamp(4, 512) } else { 0 },
    }
}

/// What the server does outside the functions that this sampler has.
fn missing_stages(profile: &ServingProfile, sampler: &Profile) -> impl Iterator<Item = String> {
    let each = || sampler.routes.iter().map(|route| route.declared.abilities).chain([sampler.abilities]);
    let has_drafts = profile.speculative_tokens > 0;
    let is_half = profile.dtype.is_some_and(|dtype| dtype != Dtype::Float32);
    let stages = [
        (!sampler.left_out.is_empty(), "what the run left out of the sampler"),
        (!each().any(|abilities| abilities.sample), "the draw, since the sampler only filters"),
        (
            profile.penalties && !sampler.takes(Features::PENALTIES),
            "the arithmetic of penalties, which samplegate applied for it",
        ),
        (
            has_drafts && sampler.verifiers.is_empty(),
            "the verification of drafts, which the sampler does not have",
        ),
        (
            has_drafts && !sampler.verifiers.is_empty() && (profile.penalties || profile.grammar || is_half),
            "drafts together with penalties, a grammar or half precision",
        ),
    ];
    stages.into_iter().filter(|(is_missing, _)| *is_missing).map(|(_, stage)| stage.into())
}
