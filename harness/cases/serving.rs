//! A serving profile's cases: real rows at its vocabulary, type and settings.

use std::sync::{Arc, LazyLock};

use anyhow::Result;
use evidence::{Dtype, ServingProfile, Traffic, Variation};
use rayon::prelude::*;
use samplegate_reference::{Edits, Params, Semantics};

use super::rows::{Dice, MASKED};
use super::{Case, optional, real};
use crate::call::Batch;
use crate::digest::seeded_rng;
use crate::logits::Logits;

/// The first part of each case's name.
pub const FAMILY: &str = "serving";

/// How many tokens a grammar allows: mostly the few of a keyword or a delimiter. 0 stands for the row's k, and
/// `usize::MAX` for the inside of a string, where it bans one token in 32.
const ALLOWED: [usize; 12] = [2, 3, 5, 4, 1, 12, usize::MAX, 2, 0, 3, 60, 700];
/// A model that knows the format ranks the allowed tokens first, or most of them among this many.
const LIKELY: usize = 20;

static REAL: LazyLock<Vec<Vec<f32>>> =
    LazyLock::new(|| real::models().into_iter().flat_map(|(_, rows)| rows).collect());

/// How much of a profile one route can afford.
pub struct Share {
    /// Those of the profile's settings that the route takes.
    pub settings: Vec<Params>,
    /// Of each kind, where there is one setting.
    pub rows: usize,
    /// The sizes of the batches that mix kinds and settings.
    pub batches: Vec<usize>,
    /// The most rows in any other batch.
    pub most_rows: usize,
    /// From one flat row, which show whether draws reach the end of a wide nucleus. 0 leaves that case out.
    pub deep_draws: usize,
}

/// As in `t0.6-k20-p0.95`.
pub fn setting_name(params: &Params) -> String {
    let parts = [
        Some(format!("t{}", params.temperature)),
        (params.top_k != Params::OFF.top_k).then(|| format!("k{}", params.top_k)),
        (params.top_p < 1.0).then(|| format!("p{}", params.top_p)),
        (params.min_p > 0.0).then(|| format!("min{}", params.min_p)),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("-")
}

/// At most `most` of the settings, chosen so that as many as possible of their values appear.
pub fn covering(settings: &[Params], most: usize) -> Vec<Params> {
    let values =
        |one: &Params| [one.temperature.to_bits(), one.top_k, one.top_p.to_bits(), one.min_p.to_bits()];
    let (mut left, mut chosen) = (settings.to_vec(), Vec::new());
    while chosen.len() < most {
        let novelty = |&at: &usize| {
            let is_new = |&key: &usize| chosen.iter().all(|old| values(old)[key] != values(&left[at])[key]);
            (0..4).filter(is_new).count()
        };
        let Some(next) = (0..left.len()).rev().max_by_key(novelty) else { break };
        chosen.push(left.remove(next));
    }
    chosen
}

/// Each case, with the kinds of its rows in turn. Each name starts with `prefix`.
pub fn cases(profile: &ServingProfile, share: &Share, prefix: &str) -> Vec<(Vec<Traffic>, Case)> {
    let kinds = [
        (true, Traffic::Plain, "plain"),
        (profile.grammar, Traffic::Grammar, "grammar"),
        (profile.penalties, Traffic::Penalties, "penalties"),
    ];
    let kinds = kinds.iter().filter(|(is_served, ..)| *is_served);
    let rows = (3 * share.rows / share.settings.len()).clamp(share.rows.min(3), share.rows);
    let mut cases = Vec::new();
    for (place, params) in share.settings.iter().enumerate() {
        for &(_, traffic, name) in kinds.clone() {
            let requests: Vec<_> = (0..rows).map(|row| (traffic, *params, place * rows + row)).collect();
            for (part, requests) in requests.chunks(share.most_rows).enumerate() {
                let name = format!("{prefix}/{name}/{}/{}", setting_name(params), part + 1);
                cases.push((vec![traffic], of_requests(profile, name, requests.to_vec())));
            }
        }
    }
    if profile.grammar {
        cases.push((vec![Traffic::Grammar], by_bitmask(profile, share, format!("{prefix}/grammar/bitmask"))));
    }
    let traffic: Vec<_> = kinds.map(|(_, traffic, _)| *traffic).collect();
    let mixed = |name: String, rows: usize, start: usize| {
        // The plan must know which cases have min-p, so the settings do not depend on the run's seed.
        let dice =
            &mut Dice::new(seeded_rng(0, &format!("{FAMILY}/{rows}+{start}")), 0, Semantics::default());
        let request = |row: usize| {
            let params = share.settings[dice.below(share.settings.len())];
            (traffic[row % traffic.len()], params, start + row / traffic.len())
        };
        of_requests(profile, name, (0..rows).map(request).collect())
    };
    for &rows in &share.batches {
        cases.push((traffic.clone(), mixed(format!("{prefix}/batch/{rows}"), rows, rows)));
    }
    // One request's setting can leak into another's, so more settings need more batches in which they meet.
    for part in (1..share.settings.len()).take(share.rows / 4).filter(|_| share.most_rows > 1) {
        cases.push((
            traffic.clone(),
            mixed(format!("{prefix}/batch/mixed-{part}"), share.most_rows, 5 * part),
        ));
    }
    if profile.seeded {
        let mut case = mixed(format!("{prefix}/seeds"), share.most_rows.min(share.rows).min(6), 0);
        case.recipe.variations =
            vec![Variation::Again, Variation::RowsReversed, Variation::LastAlone, Variation::Stepwise];
        cases.push((vec![Traffic::Seeds], case));
    }
    for params in
        share.settings.iter().filter(|params| share.deep_draws > 0 && params.temperature > 0.0).take(8)
    {
        let name = format!("{prefix}/deep/{}", setting_name(params));
        let mut case = of_requests(profile, name, vec![(Traffic::Plain, *params, REAL.len() - 1)]);
        case.recipe.draws = share.deep_draws;
        cases.push((vec![Traffic::Plain], case));
    }
    cases
}

/// A row for each request: its kind, its setting, and the index that picks its real row.
fn of_requests(profile: &ServingProfile, name: String, requests: Vec<(Traffic, Params, usize)>) -> Case {
    let (shape, needs_min_p) =
        ((requests.len(), profile.vocab), requests.iter().any(|(_, params, _)| params.min_p > 0.0));
    let (dtype, is_seeded) = (profile.dtype, profile.seeded);
    let build = move |case: &Case, seed| {
        let mut batch = Batch::new(case.vocab, 0);
        batch.logits.reserve_exact(case.rows * case.vocab);
        let make = |&(traffic, params, index): &(Traffic, Params, usize)| {
            // Not named after the case, so that every route gets the same rows.
            let rng = seeded_rng(seed, &format!("{FAMILY}/{traffic:?}#{index}"));
            let dice = &mut Dice::new(rng, case.vocab, Semantics::default());
            let row = real_row(dice, index, dtype == Some(Dtype::Float32));
            let edits =
                if traffic == Traffic::Penalties { optional::history(dice, &row) } else { Edits::NONE };
            let row = if traffic == Traffic::Grammar { under_grammar(dice, row, params, index) } else { row };
            (row, params, edits, dice.seed())
        };
        // A few rows at a time, so that a large batch is never held twice.
        for requests in requests.chunks(16) {
            for (row, params, edits, seed) in requests.par_iter().map(make).collect::<Vec<_>>() {
                batch.push(&row, params, seed);
                let state = batch.state_mut(batch.rows() - 1);
                (state.edits, state.unseeded) = (edits, !is_seeded);
            }
        }
        batch.set_dtype(dtype.unwrap_or_default());
        Ok(batch)
    };
    let mut case = Case::new(name, "Real rows, as this server has them.", shape, Box::new(build));
    (case.needs_min_p, case.keeps_its_size, case.recipe.draws) = (needs_min_p, true, 1);
    case
}

/// Rows inside a string, whose grammar the sampler applies itself if it takes allowed ids.
fn by_bitmask(profile: &ServingProfile, share: &Share, name: String) -> Case {
    let settings = covering(&share.settings, share.most_rows.min(2));
    let requests = settings.into_iter().enumerate().map(|(row, params)| (Traffic::Plain, params, row));
    let mut case = of_requests(profile, name, requests.collect());
    let plain = case.build;
    case.build = Box::new(move |case: &Case, seed| {
        let mut batch = plain(case, seed)?;
        let dice = &mut Dice::new(seeded_rng(seed, FAMILY), case.vocab, Semantics::default());
        for row in 0..batch.rows() {
            // The best token is banned, so that a mask which is ignored or misplaced changes the answer.
            let best = best_ids(batch.row(row), 1)[0];
            let other = (best + 1) % case.vocab;
            let allowed = (0..case.vocab).filter(|&id| id == other || id != best && dice.below(32) > 0);
            batch.state_mut(row).edits.allowed = Some(allowed.map(|id| id as u32).collect());
        }
        Ok(batch)
    });
    case
}

/// How many real rows there are. The last is the flattest.
pub fn real_rows() -> usize {
    REAL.len()
}

/// A real row at the dice's vocabulary. `breaks_ties` fills the low bits of its bfloat16 logits.
///
/// Two rows in three are rotated, since another model's likely tokens lie at other ids, the last one included.
pub fn real_row(dice: &mut Dice, index: usize, breaks_ties: bool) -> Vec<f32> {
    let mut row = resized(dice, &REAL[index % REAL.len()]);
    for logit in row.iter_mut().filter(|logit| breaks_ties && logit.to_bits() << 16 == 0) {
        *logit = f32::from_bits(logit.to_bits() | dice.below(1 << 16) as u32);
    }
    let steps = match index % 3 {
        0 => 0,
        1 => dice.below(row.len()),
        _ => best_ids(&row, 1)[0] + 1,
    };
    row.rotate_left(steps);
    row
}

/// A longer row gains copies of its unlikely half. A shorter one keeps its best tokens in half of its places.
fn resized(dice: &mut Dice, row: &[f32]) -> Vec<f32> {
    if dice.vocab >= row.len() {
        return real::lengthened(dice, row);
    }
    let mut is_best = vec![false; row.len()];
    best_ids(row, dice.vocab.div_ceil(2)).into_iter().for_each(|id| is_best[id] = true);
    let mut room = 0..dice.vocab / 2;
    (0..row.len()).filter(|&id| is_best[id] || room.next().is_some()).map(|id| row[id]).collect()
}

/// In order of id. Among equal logits, the lowest ids.
pub fn best_ids(row: &[f32], count: usize) -> Vec<usize> {
    let mut ids: Vec<_> = (0..row.len()).collect();
    if count < ids.len() {
        ids.select_nth_unstable_by(count, |&a, &b| row[b].total_cmp(&row[a]).then(a.cmp(&b)));
        ids.truncate(count);
    }
    ids.sort_unstable();
    ids
}

fn under_grammar(dice: &mut Dice, row: Vec<f32>, params: Params, index: usize) -> Vec<f32> {
    let count = match ALLOWED[index % ALLOWED.len()] {
        0 => params.top_k as usize,
        count => count,
    };
    if count > row.len() / 2 {
        let kept = dice.below(row.len());
        return dice.row(|dice, id| if id != kept && dice.below(32) == 0 { MASKED } else { row[id] });
    }
    let mut masked = vec![MASKED; row.len()];
    if dice.below(2) == 0 {
        best_ids(&row, count).into_iter().for_each(|id| masked[id] = row[id]);
        return masked;
    }
    let (likely, mut allowed) = (best_ids(&row, LIKELY), 0);
    while allowed < count {
        let id = if dice.below(4) > 0 { likely[dice.below(likely.len())] } else { dice.below(row.len()) };
        allowed += usize::from(std::mem::replace(&mut masked[id], row[id]) == MASKED);
    }
    masked
}

/// The user's rows, as they are. A row keeps its own setting if the profile has it, and else takes one in turn.
pub fn of_own_rows(logits: &Arc<Logits>, share: &Share, prefix: &str) -> Vec<(Vec<Traffic>, Case)> {
    let case = |rows: std::ops::Range<usize>| {
        let setting = |row: usize| {
            let in_turn = share.settings[row % share.settings.len()];
            let own = logits.params(row, in_turn);
            if share.settings.contains(&own) { own } else { in_turn }
        };
        let (file, range, settings) =
            (Arc::clone(logits), rows.clone(), Vec::from_iter(rows.clone().map(setting)));
        let needs_min_p = settings.iter().any(|params| params.min_p > 0.0);
        let build = move |case: &Case, seed| -> Result<Batch> {
            let mut batch = Batch::new(file.vocab, 0);
            let mut dice = Dice::new(seeded_rng(seed, &case.name), file.vocab, Semantics::default());
            for (row, params) in file.read(range.clone())?.chunks(file.vocab).zip(&settings) {
                batch.push(row, *params, dice.seed());
            }
            Ok(batch)
        };
        let name = format!("{prefix}/rows-{}-{}", rows.start, rows.end - 1);
        let purpose = "The user's own rows, at this server's settings.";
        let case = Case::new(name, purpose, (rows.len(), logits.vocab), Box::new(build));
        (vec![Traffic::Own], Case { needs_min_p, keeps_its_size: true, ..case })
    };
    logits.chunks(share.most_rows, 1 << 21).map(case).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_is_one_that_the_server_could_have() {
        for (vocab, max_batch) in [(2, 1), (33, 5), (50_000, 12)] {
            let profile = ServingProfile {
                temperature: vec![0.0, 0.6],
                top_k: vec![20],
                top_p: vec![0.95],
                min_p: vec![0.0],
                vocab,
                dtype: Some(Dtype::Bfloat16),
                max_batch,
                grammar: true,
                seeded: true,
                penalties: true,
                speculative_tokens: 0,
            };
            let settings = profile.settings();
            let share =
                Share { settings, rows: 7, batches: vec![max_batch], most_rows: max_batch, deep_draws: 9 };
            for (kinds, case) in cases(&profile, &share, FAMILY) {
                let batch = case.batch(0).unwrap();
                assert!(batch.vocab == vocab && batch.rows() == case.rows && case.rows <= max_batch);
                assert!(batch.logits.iter().all(|logit| logit.to_bits() << 16 == 0));
                for (row, params) in batch.params.iter().enumerate() {
                    let traffic = kinds[row % kinds.len()];
                    assert!(batch.is_defined(row) && params.top_k == 20.min(vocab as u32), "{}", case.name);
                    assert!(traffic != Traffic::Plain || !batch.row(row).contains(&MASKED));
                    let is_masked =
                        batch.row(row).contains(&MASKED) || batch.state(row).edits.allowed.is_some();
                    assert!(traffic != Traffic::Grammar || vocab < 99 || is_masked);
                }
            }
        }
    }

    #[test]
    fn a_few_settings_cover_every_value() {
        let with_ks = |t| [20, 40, 2000].map(|k| Params::OFF.with_temperature(t).with_top_k(k));
        let chosen = covering(&[0.6, 0.8, 1.0].map(with_ks).concat(), 3);
        let values: Vec<_> = chosen.iter().map(|one| (one.temperature, one.top_k)).collect();
        assert_eq!(values, [(0.6, 20), (0.8, 40), (1.0, 2000)]);
    }

    #[test]
    fn a_resized_row_keeps_its_best_logits_and_some_rows_end_in_the_best() {
        let best = |row: &[f32]| {
            let mut logits: Vec<_> = best_ids(row, 50).into_iter().map(|id| row[id]).collect();
            logits.sort_by(f32::total_cmp);
            logits
        };
        for (index, vocab) in [100, 32_000, 151_936].into_iter().cycle().take(7).enumerate() {
            let row = real_row(&mut Dice::new(seeded_rng(0, ""), vocab, Semantics::default()), index, false);
            assert_eq!((row.len(), best(&row)), (vocab, best(&REAL[index])));
            assert!(index % 3 != 2 || row[vocab - 1] == best(&row)[49]);
        }
    }
}
