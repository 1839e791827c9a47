//! The requests that a verifier is tried on, and how many outcomes each case gets.

use evidence::{Rules, ServingProfile, matches};
use samplegate_reference::Params;

use super::rows::{self, Drafting, Shares};
use super::{Request, Test, Verification, Verifier};
use crate::cases::rows::Dice;
use crate::cases::serving;
use crate::cases::specialised::{SHARED_SIZES, shared_size};
use crate::digest::seeded_rng;
use crate::limits;
use crate::suite::{Pace, Suite};

/// The most drafts in a round.
pub(super) const MOST_STEPS: usize = limits::SERVING_DRAFTS;
pub(super) const MOST_CALL_LOGITS: usize = 1 << 23;
/// About how many outcomes the standard suite has, where they are cheap.
const OUTCOMES: usize = 120_000;
/// The same for a verifier in Triton, on the executor and in the interpreter.
const SPECIALISED_OUTCOMES: usize = 20_000;
const INTERPRETED_OUTCOMES: usize = 1_000;
/// With fewer, the tests of one kind of request show only the grossest faults.
const FEWEST_OF_KIND: usize = 16;
/// The first call is small, since it is also checked for races and traced for its lines.
const FIRST_CALL: usize = 24;
const LARGEST_CALL: usize = 8200;
/// Of a serving profile's settings, this many are tried.
const MOST_SERVED: usize = 4;

/// What sizes the cases.
#[derive(Clone)]
pub struct Scope {
    pub suite: Suite,
    pub pace: Pace,
    pub rules: Rules,
    pub seed: u64,
    /// For all the tests of one sampler.
    pub alpha: f64,
    pub serves: Option<ServingProfile>,
}

impl Scope {
    /// One fast sampler under the default rules.
    pub fn new(suite: Suite, seed: u64, alpha: f64) -> Self {
        Self { suite, pace: Pace::Fast, rules: Rules::default(), seed, alpha, serves: None }
    }
}

/// The cases that each verifier can take, with α shared among their tests.
pub fn cases(scope: &Scope, verifiers: &[Verifier]) -> Vec<Verification> {
    let mut cases = Vec::new();
    for (index, verifier) in verifiers.iter().enumerate() {
        let mut list = List { scope, verifier, cases: Vec::new() };
        for drafting in [Drafting::Sampled, Drafting::Fixed] {
            designed(&mut list, drafting);
            modelled(&mut list, drafting);
        }
        let (prefix, is_whole) =
            (&verifier.declared.name, scope.suite > Suite::Quick || verifier.quick.is_empty());
        list.cases.retain(|case| {
            is_whole
                || verifier.quick.iter().any(|pattern| matches(&format!("{prefix}/{pattern}"), &case.name))
        });
        if let Some(profile) =
            scope.serves.as_ref().filter(|profile| index == 0 && profile.speculative_tokens > 0)
        {
            served(&mut list, profile);
        }
        cases.extend(list.cases.into_iter().filter(|case| case.lacking(&verifier.declared).is_none()));
    }
    let tests: usize = cases.iter().map(Verification::tests_by_chance).sum();
    // One share is left over, for the search.
    cases.iter_mut().for_each(|case| case.alpha = scope.alpha / (tests + 1) as f64);
    cases
}

struct List<'l> {
    scope: &'l Scope,
    verifier: &'l Verifier,
    cases: Vec<Verification>,
}

/// The size of a case. `outcomes` is for the standard suite, where they are cheap.
#[derive(Clone, Copy)]
struct Size {
    steps: usize,
    rounds: usize,
    outcomes: usize,
    /// What it gets in any suite, however costly.
    fewest: usize,
}

const fn size(steps: usize, outcomes: usize) -> Size {
    Size { steps, rounds: 1, outcomes, fewest: 0 }
}

impl List<'_> {
    fn budget(&self) -> usize {
        self.verifier.outcomes.unwrap_or(match self.scope.pace {
            Pace::Fast | Pace::PerDraw => OUTCOMES,
            Pace::Specialised => SPECIALISED_OUTCOMES,
            Pace::Interpreted => INTERPRETED_OUTCOMES,
        })
    }

    /// `make` is given the number of positions that each request needs.
    fn add(
        &mut self,
        (family, drafting): (&str, Drafting),
        purpose: &'static str,
        Size { steps, rounds, outcomes, fewest }: Size,
        make: impl FnOnce(&mut Dice, usize) -> Vec<Request>,
    ) -> &mut Verification {
        let (scope, verifier) = (self.scope, &self.verifier.declared.name);
        let name = format!("{verifier}/{family}/{}", drafting.name());
        let mut dice = Dice::new(seeded_rng(scope.seed, &name), 0, scope.rules.semantics);
        let mut requests = make(&mut dice, rounds * (steps + 1));
        let mut vocab = requests[0].target[0].len();
        if scope.pace == Pace::Specialised {
            vocab = shared_size(vocab.max(SHARED_SIZES[0])).max(vocab);
            requests.iter_mut().for_each(|request| request.pad_to(vocab));
        }

        let fewest = if scope.pace == Pace::Interpreted { 0 } else { fewest };
        let scaled = outcomes * scope.suite.pick(1, 4, 64) / 4 * self.budget() / OUTCOMES;
        let mut left = scaled.max(fewest).max(FEWEST_OF_KIND * requests.len());
        let fitting = (MOST_CALL_LOGITS / ((2 * steps + 1) * vocab)).clamp(1, LARGEST_CALL);
        let most = fitting.min(self.verifier.most_requests.unwrap_or(usize::MAX));
        let mut calls = Vec::new();
        while left > 0 {
            left -= *calls.push_mut(left.min(if calls.is_empty() { most.min(FIRST_CALL) } else { most }));
        }

        let any = |holds: fn(&Request) -> bool| requests.iter().any(holds);
        let (is_random, accepts) = (any(|one| !one.is_greedy()), any(Request::accepts_by_chance));
        let tests = [
            (Test::Form, true),
            (Test::Support, true),
            (Test::Greedy, any(Request::is_greedy)),
            (Test::EachPosition, is_random),
            (Test::Pairs, is_random && steps + rounds > 2),
            (Test::Joint, is_random),
            (Test::Acceptance, accepts),
            (Test::Coupling, accepts),
        ];
        self.cases.push_mut(Verification {
            name,
            purpose,
            verifier: verifier.clone(),
            tests: tests.into_iter().filter_map(|(test, is_due)| is_due.then_some(test)).collect(),
            requests,
            steps,
            rounds,
            semantics: scope.rules.semantics,
            calls,
            seed: dice.seed(),
            alpha: 0.0,
        })
    }

    /// A request for each list of positions, which repeats as far as is needed.
    fn add_designed(
        &mut self,
        name @ (_, drafting): (&str, Drafting),
        purpose: &'static str,
        size: Size,
        kinds: &[&[Shares]],
    ) -> &mut Verification {
        self.add(name, purpose, size, |dice, positions| {
            kinds.iter().map(|shares| rows::designed(dice, shares, drafting, positions, size.steps)).collect()
        })
    }
}

// The target's probabilities, and the draft's. A fixed draft is the first token.
const A: Shares = (&[0.4, 0.3, 0.2, 0.1], &[0.1, 0.15, 0.3, 0.45]);
const B: Shares = (&[0.5, 0.1, 0.25, 0.15], &[0.3, 0.45, 0.05, 0.2]);
const C: Shares = (&[0.7, 0.1, 0.05, 0.15], &[0.45, 0.25, 0.25, 0.05]);
const D: Shares = (&[0.2, 0.1, 0.45, 0.25], &[0.55, 0.15, 0.2, 0.1]);

/// Rows of a few tokens, each made to show one kind of fault.
fn designed(list: &mut List, drafting: Drafting) {
    let is_sampled = drafting == Drafting::Sampled;
    let fewer = |outcomes: usize| if is_sampled { outcomes } else { outcomes / 2 };

    // The residual has a token that the draft often gives and one that it hardly does. Gumbel noise that the resample
    // shares with the draft then moves about 0.09, which is near the most that it can.
    let apart: Shares = (&[0.02, 0.34, 0.64], &[0.58, 0.005, 0.415]);
    let purpose =
        "The token after a rejection is not from the residual, or reuses the noise of the draft or the test.";
    let one_draft = Size { fewest: if is_sampled { 2000 } else { 0 }, ..size(1, fewer(12_000)) };
    let kinds: &[&[Shares]] = if is_sampled { &[&[apart]] } else { &[&[(&[0.35, 0.2, 0.45], &[])]] };
    list.add_designed(("residual", drafting), purpose, one_draft, kinds);

    let purpose = "Positions share noise, or read each other's rows.";
    list.add_designed(("joint", drafting), purpose, size(2, fewer(16_000)), &[&[A, B, C], &[D, C, B]]);

    // Where few drafts are rejected, a little leniency removes most of the rejections.
    let mostly: Shares = (&[0.945, 0.033, 0.022], &[0.995, 0.002, 0.003]);
    let level: Shares = (&[0.475, 0.3, 0.225], &[0.5, 0.29, 0.21]);
    let purpose = "The test of acceptance is a few percent lenient, or strict.";
    let kinds: &[&[Shares]] = &[&[mostly], &[level]];
    let kinds = &kinds[..1 + usize::from(is_sampled)];
    let close = Size { fewest: 600 * kinds.len(), ..size(2, fewer(6000)) };
    list.add_designed(("close", drafting), purpose, close, kinds);

    let nearly: Shares = (&[0.995, 0.0035, 0.0015], &[0.9999, 0.00006, 0.00004]);
    let purpose = "The test of acceptance is off by less than a percent, or a likely draft skips it.";
    list.add_designed(("near-certain", drafting), purpose, size(2, 8000), &[&[nearly]]);

    if is_sampled {
        // The first draft leaves a weight of a half, which changes the shape of the second residual.
        let halving: Shares = (&[0.45, 0.3, 0.25], &[0.9, 0.05, 0.05]);
        let reshaped: Shares = (&[0.05, 0.35, 0.6], &[0.7, 0.001, 0.299]);
        let purpose = "Block verification resamples without the weight of the accepted drafts.";
        let weighted = Size { fewest: 500, ..size(2, 3000) };
        list.add_designed(("weighted", drafting), purpose, weighted, &[&[halving, reshaped]]);
    }

    let over: Shares = (&[0.8, 0.15, 0.05], &[0.9, 0.03, 0.07]);
    let under: Shares = (&[0.85, 0.05, 0.1], &[0.7, 0.2, 0.1]);
    let purpose = "Late drafts are judged wrongly, or a running product drifts.";
    list.add_designed(("long", drafting), purpose, size(8, fewer(4000)), &[&[over, under, over]]);

    let purpose = "A placeholder is taken for a draft, or the row under it for a draft's logits.";
    list.add(("short", drafting), purpose, size(3, fewer(8000)), |dice, positions| {
        let mut request = |(shares, drafts): ([Shares; 2], usize)| {
            rows::designed(dice, &shares, drafting, positions, drafts)
        };
        let mut requests =
            [([C, A], 1), ([A, B], 0), ([C, B], 3), ([B, C], 2), ([C, C], 1)].map(&mut request);
        requests[4].params.temperature = 0.0;
        requests.into()
    });

    let outside: Shares = (&[0.0, 0.5, 0.3, 0.2], &[0.4, 0.3, 0.3, 0.0]);
    let rare: Shares = (&[0.002, 0.6, 0.398, 0.0], &[0.5, 0.2, 0.0, 0.3]);
    let disjoint: Shares = (&[0.0, 0.0, 0.7, 0.3], &[0.6, 0.4, 0.0, 0.0]);
    let narrow: Shares = (&[0.7, 0.3, 0.0, 0.0], &[0.85, 0.05, 0.1, 0.0]);
    let purpose = "A draft that the target masks is accepted, or -inf in both rows gives NaN.";
    let kinds: &[&[Shares]] = &[&[outside, narrow], &[narrow, outside], &[rare, C], &[disjoint, A]];
    list.add_designed(("outside", drafting), purpose, size(2, fewer(6000)), kinds);

    let same = |shares: Shares| (shares.0, shares.0);
    let certain: Shares = (&[1.0, 0.0, 0.0, 0.0], &[1.0, 0.0, 0.0, 0.0]);
    let equal = if is_sampled { [same(A), same(narrow)] } else { [certain; 2] };
    let purpose = "A draft that equals its target is rejected, or its empty residual gives NaN.";
    let kinds: &[&[Shares]] = &[&[equal[0], equal[1], B], &[D, equal[0], A]];
    list.add_designed(("equal", drafting), purpose, size(2, fewer(3000)), kinds);

    let hit: Shares = (&[0.4, 0.3, 0.2, 0.1], &[0.7, 0.1, 0.1, 0.1]);
    let miss: Shares = (&[0.3, 0.4, 0.2, 0.1], &[0.7, 0.1, 0.1, 0.1]);
    let purpose = "With a greedy target, a wrong draft is accepted or a right one is not.";
    list.add(("greedy", drafting), purpose, size(4, 400), |dice, positions| {
        let request = |missed: usize| {
            let shares: Vec<_> =
                (0..positions).map(|place| if place == missed { miss } else { hit }).collect();
            let params = Params::OFF.with_temperature(0.0);
            Request { params, ..rows::designed(dice, &shares, drafting, positions, 4) }
        };
        (0..positions).map(request).collect()
    });

    let purpose = "Logits far from 0 overflow, or are taken for log-probabilities.";
    list.add(("offset", drafting), purpose, size(2, fewer(2000)), |dice, positions| {
        let request =
            |offsets| rows::shifted(rows::designed(dice, &[C, D, A], drafting, positions, 2), offsets);
        [(100.0, -120.0), (-300.0, 95.0)].map(request).into()
    });

    // Block verification looks at drafts past the last that it accepts. These rows show most where the next round gets
    // the same noise for those positions.
    let sampled: &[Shares] =
        &[(&[0.75, 0.25], &[0.97, 0.03]), (&[0.35, 0.65], &[0.03, 0.97]), (&[0.6, 0.4], &[0.03, 0.97])];
    let fixed: &[Shares] = &[(&[0.6, 0.4], &[]), (&[0.65, 0.35], &[])];
    let purpose = "A request's next round reuses noise that its last round has seen.";
    let rounds = Size { rounds: 2, fewest: fewer(800), ..size(2, fewer(4000)) };
    list.add_designed(("rounds", drafting), purpose, rounds, &[if is_sampled { sampled } else { fixed }]);

    let purpose = "The path for a batch of one request is wrong.";
    let alone = list.add_designed(("alone", drafting), purpose, size(2, 400), &[&[C, D, A]]);
    alone.calls = vec![1; alone.outcomes()];

    if is_sampled {
        // Drafts that are nearly certain stay the same under another seed. The outcomes are then all but sure to
        // differ somewhere: no row repeats its outcome with a probability above 0.4.
        let sure: Shares = (&[0.3, 0.25, 0.25, 0.2], &[0.997, 0.001, 0.001, 0.001]);
        let is_invariant = list.verifier.declared.batch_invariant;
        let purpose = "An outcome does not follow from its row's seed.";
        let seeds = list.add_designed(("seeds", drafting), purpose, size(2, 0), &[&[sure], &[sure]]);
        (seeds.calls, seeds.tests) = (vec![48], vec![Test::Form, Test::Support, Test::Again, Test::OwnSeed]);
        seeds.tests.extend(is_invariant.then_some(Test::BatchInvariant));
    }
}

/// Rows like a model's, with a draft that is near its target.
fn modelled(list: &mut List, drafting: Drafting) {
    let (off, rules) = (Params::OFF, list.scope.rules);
    let settings = [
        off.with_temperature(0.6),
        off.with_top_k(5).with_temperature(1.5),
        off.with_top_p(0.8),
        off.with_temperature(0.0),
        off.with_top_k(6).with_top_p(0.85).with_temperature(0.8),
        off.with_min_p(0.2),
    ];
    let purpose = "The temperature or a filter misses the target, or the temperature misses the draft.";
    list.add(("filters", drafting), purpose, size(2, 4800), |dice, positions| {
        dice.vocab = 8;
        settings.map(|params| rows::steep(dice, params, rules, drafting, positions)).into()
    });

    let purpose = "The residual is cut to its likeliest tokens, or small probabilities are floored.";
    list.add(("spread", drafting), purpose, size(2, 2500), |dice, positions| {
        dice.vocab = 1000;
        vec![rows::spread(dice, drafting, positions)]
    });

    let vocab = if list.budget() < OUTCOMES { SHARED_SIZES[2] } else { 131_101 };
    let purpose = "A long row's blocks are combined wrongly, or its ids overflow.";
    list.add(("wide", drafting), purpose, size(2, 96), |dice, positions| {
        dice.vocab = vocab;
        [off, off.with_top_k(2), off.with_temperature(0.0)]
            .map(|params| rows::wide(dice, params, drafting, positions))
            .into()
    });

    if drafting == Drafting::Sampled {
        let purpose = "An epsilon or a floor outweighs the probabilities of a long, flat row.";
        list.add(("flat", drafting), purpose, Size { fewest: 64, ..size(1, 192) }, |dice, positions| {
            dice.vocab = vocab;
            [0.0, 1.5].map(|error| rows::flat(dice, error, positions)).into()
        });
    }
}

/// The server's settings and number of drafts: many outcomes on short rows, and a few on its own vocabulary.
fn served(list: &mut List, profile: &ServingProfile) {
    let (steps, rules) = (profile.speculative_tokens, list.scope.rules);
    let settings = serving::covering(&profile.settings(), MOST_SERVED);
    let purpose = "Verification goes wrong under the server's own settings.";
    let short = Size { fewest: 512 / steps, ..size(steps, 12_000 / (2 * steps + 1)) };
    let shapes = [
        ("short-rows", Drafting::Sampled, profile.vocab.min(1000), short, &settings[..]),
        ("short-rows", Drafting::Fixed, profile.vocab.min(1000), short, &settings[..]),
        ("whole-rows", Drafting::Sampled, profile.vocab, size(steps, 0), &settings[settings.len() - 1..]),
    ];
    for (family, drafting, vocab, size, settings) in shapes {
        let case = list.add((family, drafting), purpose, size, |dice, positions| {
            dice.vocab = vocab;
            settings.iter().map(|&params| rows::steep(dice, params, rules, drafting, positions)).collect()
        });
        case.name = format!("{}/{}", serving::FAMILY, case.name);
    }
}
