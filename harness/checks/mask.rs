//! The rule for masks: values, empty, order, count, cut and ties.

use std::borrow::Cow;

use evidence::{Check, Failure};
use samplegate_reference::Ties;

use super::scan::{count, highest, only, sum};
use super::tolerance::{EPSILON, SCALED_LOGITS};
use super::{Truth, ties};
use crate::text::{figure, plural};

const MASKED: f32 = f32::NEG_INFINITY;

pub struct Judged {
    pub kept: usize,
    /// By how much mass the cut misses p.
    pub miss: f64,
    pub failures: Vec<Failure>,
}

/// The tokens in view that an output keeps, less those that are not judged.
pub(super) struct Kept<'k> {
    pub output: &'k [f32],
    pub count: usize,
    pub lowest: f32,
    pub best_dropped: f32,
}

pub fn judge(truth: &Truth, output: &[f32]) -> Judged {
    let is_kept = |logit: f32, _| logit != MASKED;
    let kept = count(output, output, is_kept);
    let in_view = |row| gather(truth, row);
    let viewed = in_view(output);
    if viewed.len() < output.len()
        && count(&viewed, &viewed, is_kept) < kept
        && let Some(wide) = truth.widened()
    {
        return judge(&wide, output);
    }
    let mut judged = Judged {
        kept,
        miss: 0.0,
        failures: values(truth, &in_view(truth.row), &viewed).into_iter().collect(),
    };
    if kept == 0 {
        judged.failures.push(Failure::new(
            Check::Empty,
            "keeps no token",
            "at least one token",
            "the whole row is masked",
            1.0,
        ));
        return judged;
    }
    let floor = truth.floor;
    let counts = |value: f32, logit: f32| (logit != MASKED) & (value >= floor);
    let kept = Kept {
        output: &viewed,
        count: count(&truth.values, &viewed, counts),
        lowest: -highest(
            &truth.values,
            &viewed,
            |value, logit| if counts(value, logit) { -value } else { MASKED },
        ),
        best_dropped: highest(
            &truth.values,
            &viewed,
            |value, logit| if logit == MASKED { value } else { MASKED },
        ),
    };
    if kept.count == 0 {
        let observed = "only tokens with no probability are kept";
        judged.failures.push(Failure::new(
            Check::Empty,
            "keeps no likely token",
            "the best token",
            observed,
            1.0,
        ));
        return judged;
    }
    let (miss, cut_failure) = cut(truth, &kept);
    judged.miss = miss;
    judged.failures.extend(
        [order(truth, &kept), number(truth, &kept), cut_failure, ties::check(truth, &kept)]
            .into_iter()
            .flatten(),
    );
    judged
}

fn gather<'r>(truth: &Truth, row: &'r [f32]) -> Cow<'r, [f32]> {
    truth
        .window
        .as_ref()
        .map_or(Cow::Borrowed(row), |window| window.iter().map(|&id| row[id as usize]).collect())
}

fn values(truth: &Truth, input: &[f32], output: &[f32]) -> Option<Failure> {
    let differs = |divisor: f32| {
        // Division rounds, and a GPU may flush a subnormal result to zero.
        let (share, least) =
            if divisor == 1.0 { (0.0, 0.0) } else { ((SCALED_LOGITS * EPSILON) as f32, f32::MIN_POSITIVE) };
        move |input: f32, output: f32| {
            let due = input / divisor;
            let is_near = due.is_finite() & ((output - due).abs() <= share * due.abs() + least);
            (output != MASKED) & (output != due) & !is_near
        }
    };
    let mut wrong = (count(input, output, |input, output| (output != MASKED) & (output != input)), 1.0);
    let temperature = truth.given.temperature;
    if wrong.0 > 0 && temperature != 1.0 && temperature != 0.0 {
        wrong = std::cmp::min_by_key(
            wrong,
            (count(input, output, differs(temperature)), temperature),
            |(count, _)| *count,
        );
    }
    let (changed, divisor) = Some(wrong).filter(|(changed, _)| *changed > 0)?;
    let place = input.iter().zip(output).position(|(&input, &output)| differs(divisor)(input, output))?;
    Some(Failure::new(
        Check::Values,
        "changes logits",
        format!("token {} is {:?} or -inf", truth.id(place), input[place] / divisor),
        format!("it is {:?}, and {} changed in all", output[place], plural(changed, "logit")),
        changed as f64,
    ))
}

fn order(truth: &Truth, kept: &Kept) -> Option<Failure> {
    (kept.best_dropped > truth.above(kept.lowest)).then(|| {
        let find = |value, dropped| {
            truth.run(value).find(|&at| (kept.output[at] == MASKED) == dropped).map_or(0, |at| truth.id(at))
        };
        let (dropped, lowest) = (kept.best_dropped, kept.lowest);
        Failure::new(
            Check::Order,
            "keeps a worse token over a better one",
            "no dropped logit above a kept one",
            format!(
                "token {} ({dropped:?}) is dropped and token {} ({lowest:?}) is kept",
                find(dropped, true),
                find(lowest, false)
            ),
            f64::from(dropped) - f64::from(lowest),
        )
    })
}

fn number(truth: &Truth, kept: &Kept) -> Option<Failure> {
    let (least, most, p) =
        (truth.survivors.least.count, truth.survivors.most.count, f64::from(truth.given.top_p));
    let p_cannot_bind = p == 1.0 || truth.survivors.most.mass / truth.normaliser.least < p - truth.band;
    let (symptom, bound, limit) = match kept.count {
        count if count > most => ("keeps too many", "at most", most),
        count if count < least && p_cannot_bind => ("keeps too few", "at least", least),
        _ => return None,
    };
    let bound = if least == most && p_cannot_bind { "exactly" } else { bound };
    let expected = format!("{bound} {}", plural(limit, "token"));
    Some(Failure::new(
        Check::Count,
        symptom,
        expected,
        plural(kept.count, "token"),
        kept.count.abs_diff(limit) as f64,
    ))
}

/// The miss of p, and a failure if it is outside the band.
fn cut(truth: &Truth, kept: &Kept) -> (f64, Option<Failure>) {
    let p = f64::from(truth.given.top_p);
    if p == 1.0 {
        return (0.0, None);
    }
    // The mass is that of the n best, whichever were kept.
    let (mass, last) = if kept.best_dropped <= kept.lowest {
        (sum(kept.output, &truth.weights, |logit, weight| only(logit != MASKED, weight)), kept.lowest)
    } else {
        let last = *truth.values.to_vec().select_nth_unstable_by(kept.count - 1, |a, b| b.total_cmp(a)).1;
        let through = truth.at_least(last);
        (through.mass - (through.count - kept.count) as f64 * truth.weight_of(last), last)
    };
    let before = match truth.rules.semantics.ties_p {
        Ties::All => truth.at_least(truth.above(last).next_up()).mass,
        Ties::Any | Ties::LowestId => mass - truth.weight_of(last),
    };
    let (reached, before) = (mass / truth.normaliser.least, before / truth.normaliser.most);
    let goal = p.min(truth.survivors.least.mass / truth.normaliser.most);
    let (tokens, band) = (plural(kept.count, "token"), truth.band);
    let (short, over) = (goal - reached, before - p);
    let failure = if short > band {
        let expected = format!("a mass of at least {goal:.7} - {}", figure(band));
        Some(Failure::new(
            Check::Cut,
            "stops short of p",
            expected,
            format!("{tokens} with a mass of {reached:.7}"),
            short,
        ))
    } else {
        (over >= band).then(|| {
            let expected = format!("a mass under {p:.7} + {} before the last token", figure(band));
            Failure::new(
                Check::Cut,
                "runs past p",
                expected,
                format!("{tokens}, with a mass of {before:.7} before the last"),
                over,
            )
        })
    };
    (short.max(over).max(0.0), failure.map(|failure| Failure { tolerance: band, ..failure }))
}
