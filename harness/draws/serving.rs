//! Tests on many draws from real rows, at a serving profile's settings.

use evidence::ServingProfile;
use samplegate_reference::{Params, cut};

use super::battery::{Battery, Scope};
use super::{Experiment, Partition, Test};
use crate::cases::rows::Dice;
use crate::cases::serving::{FAMILY, best_ids, covering, real_row, real_rows, setting_name};
use crate::checks::Truth;
use crate::digest::seeded_rng;
use crate::suite::Pace;

/// How many tests' shares of α these tests take together.
const SHARES_OF_ALPHA: f64 = 4.0;
/// A sampler may make noise for every token of every draw, so most draws come from a row's best tokens alone.
const HEAD: usize = 64;
const LONGEST_HEAD: usize = 4096;
/// The tokens times the draws of one experiment in the quick suite.
const CELLS: usize = 1 << 25;

/// For a few of `settings`. Each name starts with `prefix`.
pub fn for_serving(
    scope: Scope,
    profile: &ServingProfile,
    settings: &[Params],
    prefix: &str,
) -> Vec<Experiment> {
    let mut battery = Battery::new(scope);
    let is_cheap = scope.pace == Pace::Fast && scope.budget.is_none() || scope.is_on_card;
    let random: Vec<_> =
        settings.iter().copied().filter(|params| params.temperature > 0.0 && params.top_k > 1).collect();
    let most = if is_cheap { scope.suite.pick(2, 4, 16) } else { scope.suite.pick(1, 2, 4) };
    let cells = CELLS * battery.level.pick(1, 4, 16);
    for params in covering(&random, most) {
        let (name, purpose) = (setting_name(&params), "Draws at this server's settings have other weights.");
        let k = if params.top_k == Params::OFF.top_k { 0 } else { params.top_k as usize };
        let head = (HEAD + k).min(profile.vocab);
        if let Some(row) = widest_sharp_row(scope, head, params).filter(|_| head <= LONGEST_HEAD) {
            let make = |_: &mut Dice| (row.clone(), params);
            let shape = (head, (cells / head).min(battery.level.pick(1 << 14, 1 << 18, 1 << 20)));
            let stream = battery.add_long(&format!("{name}/head"), purpose, shape, make);
            stream.add_sharp_tests().tests.push(Test::Lag(1));

            let rows = profile.max_batch.min(128) as u64;
            let draws = battery.level.pick(1024, 8192, 32_768).min(battery.most_draws as u64);
            let single = battery.add_long(&format!("{name}/single"), purpose, (head, 1), make);
            let start = single.calls[0][0] % (1 << 20);
            single
                .singly(((draws / rows).min(256), rows), |index| start + index)
                .tests
                .push(Test::Neighbours);
        }
        if is_cheap
            && head < profile.vocab
            && let Some(row) = widest_sharp_row(scope, profile.vocab, params)
        {
            let shape = (row.len(), (cells / row.len()).clamp(512, 1 << 14));
            let whole = battery.add_long(&format!("{name}/whole"), purpose, shape, |_| (row.clone(), params));
            whole.tests.push(Test::G(Partition::Rank));
        }
    }
    let mut experiments = battery.experiments;
    let tests = experiments.iter().flat_map(|one| &one.tests).filter(|test| test.is_by_chance()).count();
    for one in &mut experiments {
        one.alpha *= (SHARES_OF_ALPHA / tests as f64).min(1.0);
        one.name = format!("{prefix}/{}", one.name);
    }
    experiments
}

/// Of the real rows that have one legal cut, the one that keeps the most tokens. Ties are broken, or few would.
fn widest_sharp_row(scope: Scope, vocab: usize, params: Params) -> Option<Vec<f32>> {
    let kept = |row: &Vec<f32>| {
        let params = params.with_top_k(params.top_k.min(vocab as u32));
        Truth::new(row, params, true, scope.rules).filter(Truth::is_sharp)?;
        Some(cut(row, &params, &scope.rules.semantics).ok()?.kept()).filter(|&kept| kept > 1)
    };
    let row = |index| {
        let rng = seeded_rng(scope.seed, &format!("{FAMILY}/draws#{index}"));
        let length = if vocab <= LONGEST_HEAD { 2 * vocab } else { vocab };
        let row = real_row(&mut Dice::new(rng, length, scope.rules.semantics), index, true);
        best_ids(&row, vocab).into_iter().map(|id| row[id]).collect()
    };
    let rows = (0..real_rows()).map(row).filter_map(|row| Some((kept(&row)?, row)));
    rows.max_by_key(|(kept, _)| *kept).map(|(_, row)| row)
}
