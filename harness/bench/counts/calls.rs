//! The calls that are counted: each route and function that both samplers have, under each filter that it takes.

use evidence::{Abilities, CountScope, Function, ServingProfile};
use samplegate_reference::{Params, Semantics};

use crate::bench::workloads::{served_batches, served_settings};
use crate::call::Batch;
use crate::cases::aim::Filtering;
use crate::cases::real::{self, lengthened};
use crate::cases::rows::Dice;
use crate::digest::seeded_rng;
use crate::functions;
use crate::route::{Route, Use};
use crate::sampler::Profile;
use crate::suite::Suite;

const USUAL_VOCAB: usize = 131_072;
const USUAL_TEMPERATURE: f32 = 0.7;
const USUAL_MIN_P: f32 = 0.05;

/// The logits of a call.
#[derive(Clone, Copy)]
pub struct Rows {
    pub kind: &'static str,
    pub batch: usize,
    pub vocab: usize,
}

/// The rest of it.
pub struct Way {
    pub route: Option<String>,
    pub function: Function,
    pub filter: String,
    pub params: Params,
}

/// Peaked and tied rows are there to show contention, which one batch size does.
///
/// A profile's shapes replace all of these.
pub fn rows(scope: &CountScope, suite: Suite, served: Option<&ServingProfile>) -> Vec<Rows> {
    if let Some(profile) = served {
        let batches = if scope.batches.is_empty() { &served_batches(profile, suite) } else { &scope.batches };
        let vocabs = if scope.vocabs.is_empty() { &[profile.vocab] } else { &scope.vocabs[..] };
        let of_vocab = |&vocab: &usize| batches.iter().map(move |&batch| Rows { kind: "real", batch, vocab });
        return vocabs.iter().flat_map(of_vocab).collect();
    }
    // Engines change kernels above 64 rows. Shorter rows keep that batch affordable.
    let usual: &[(usize, usize)] = suite.pick(
        &[(1, USUAL_VOCAB)],
        &[(1, USUAL_VOCAB), (8, USUAL_VOCAB), (72, 32_000)],
        &[(1, USUAL_VOCAB), (8, USUAL_VOCAB), (64, USUAL_VOCAB), (256, USUAL_VOCAB)],
    );
    let or = |given: &[usize], usual: usize| if given.is_empty() { vec![usual] } else { given.to_vec() };
    let mut shapes = Vec::new();
    for &(batch, vocab) in if scope.batches.is_empty() { usual } else { &usual[..1] } {
        for vocab in or(&scope.vocabs, vocab) {
            shapes.extend(or(&scope.batches, batch).into_iter().map(|batch| (batch, vocab)));
        }
    }
    let smallest = shapes.iter().map(|&(batch, _)| batch).min();
    let of_shape = |(batch, vocab)| {
        let kinds = ["flat", "real", "peaked", "tied"].into_iter();
        kinds.take(if Some(batch) == smallest { 4 } else { 2 }).map(move |kind| Rows { kind, batch, vocab })
    };
    shapes.iter().copied().flat_map(of_shape).collect()
}

impl Rows {
    /// With every filter off.
    pub fn batch(self, seed: u64) -> Batch {
        let real: Vec<_> = real::models().into_iter().flat_map(|(_, rows)| rows).collect();
        let mut dice = Dice::new(seeded_rng(seed, self.kind), self.vocab, Semantics::default());
        let mut batch = Batch::new(self.vocab, 0);
        for row in real.iter().cycle().take(self.batch) {
            let logits = match self.kind {
                "real" => lengthened(&mut dice, row),
                // One token holds nearly all the mass, and the rest lie close together.
                "peaked" => {
                    let mut logits = dice.normal(0.0, 0.1);
                    logits[dice.below(self.vocab)] = 20.0;
                    logits
                }
                "tied" => dice.normal(0.0, 1.0).into_iter().map(f32::round).collect(),
                _ => dice.normal(0.0, 1.0),
            };
            batch.push(&logits, Params::OFF, dice.seed());
        }
        batch
    }
}

/// Two samplers of one engine meet route by route. Otherwise each route meets the other sampler's first.
pub fn ways(profiles: [&Profile; 2], is_one_engine: bool, served: Option<&ServingProfile>) -> Vec<Way> {
    let mut names: Vec<_> = Vec::new();
    for name in profiles.iter().flat_map(|profile| &profile.routes).map(|route| Some(route.name())) {
        let is_shared = profiles.iter().all(|profile| profile.route(name).is_some());
        if !names.contains(&name) && (is_shared || !is_one_engine) {
            names.push(name);
        }
    }
    if names.is_empty() {
        names.push(None);
    }
    let mut ways = Vec::new();
    for (index, name) in names.into_iter().enumerate() {
        let abilities = profiles.map(|profile| profile.abilities_on(taken(profile, name)));
        let routes: Vec<_> = profiles.iter().filter_map(|one| one.route(taken(one, name))).collect();
        let both_have = |function: Function| abilities.iter().all(|one| one.has(function));
        // A further route's draw comes after its mask, and so counts both.
        let is_due = |&function: &Function| {
            both_have(function)
                && (index == 0 || function == Function::Sample || !both_have(Function::Sample))
        };
        for function in functions::ALL.into_iter().filter(is_due) {
            let way = |(filter, params)| Way { route: name.map(String::from), function, filter, params };
            match served {
                None => ways.extend(
                    filters(function, abilities, &routes).map(|(name, params)| way((name.into(), params))),
                ),
                Some(profile) => ways.extend(served_filters(profile, function, abilities, &routes).map(way)),
            }
        }
    }
    ways
}

/// The route that a sampler takes in a call of this name.
pub fn taken<'n>(profile: &Profile, name: Option<&'n str>) -> Option<&'n str> {
    name.filter(|_| profile.route(name).is_some())
}

fn filters(
    function: Function,
    abilities: [Abilities; 2],
    routes: &[&Route],
) -> impl Iterator<Item = (&'static str, Params)> {
    let both_take =
        |takes: fn(Abilities, Function) -> bool| abilities.iter().all(|&one| takes(one, function));
    let (temperature, min_p) = (both_take(Abilities::takes_temperature), both_take(Abilities::takes_min_p));
    let mut all = Filtering::ALL.map(|filtering| (filtering.name(), filtering.usual())).to_vec();
    all.extend((function != Function::Mask).then_some(("unfiltered", Params::OFF)));
    all.extend(temperature.then_some(("temperature", Params::OFF.with_temperature(USUAL_TEMPERATURE))));
    all.extend(min_p.then_some(("min-p", Params::OFF.with_min_p(USUAL_MIN_P))));
    all.into_iter().filter_map(move |(name, params)| {
        routes.iter().try_fold(params, |params, route| on_route(route, params)).map(|params| (name, params))
    })
}

fn served_filters(
    profile: &ServingProfile,
    function: Function,
    abilities: [Abilities; 2],
    routes: &[&Route],
) -> impl Iterator<Item = (String, Params)> {
    let settings = served_settings(profile, abilities.iter().all(|one| one.takes_min_p(function)));
    settings.into_iter().filter_map(move |(name, params)| {
        routes
            .iter()
            .try_fold(params, |params, route| route.serving(profile, params))
            .map(|params| (name, params))
    })
}

/// None for settings that would take a call off the route.
fn on_route(route: &Route, params: Params) -> Option<Params> {
    let (has_k, has_p) = (params.top_k != Params::OFF.top_k, params.top_p < 1.0);
    let is_greedy = route.greedy == Use::Always;
    let leaves = has_k && route.top_k == Use::Never
        || has_p && route.top_p == Use::Never
        || route.needs_filter && !has_k && !has_p
        || is_greedy && params.temperature == USUAL_TEMPERATURE;
    (!leaves).then_some(if is_greedy { params.with_temperature(0.0) } else { params })
}
