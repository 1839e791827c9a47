//! The logits of requests.

use evidence::Rules;
use samplegate_reference::Params;

use super::Request;
use super::request::Proposals;
use crate::cases::rows::Dice;
use crate::checks::Truth;

/// One position's probabilities under the target, and under the draft.
pub type Shares = (&'static [f32], &'static [f32]);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Drafting {
    Sampled,
    Fixed,
}

/// One position's logits under the target and under the draft, and its draft if that is fixed.
type Position = (Vec<f32>, Vec<f32>, usize);

impl Drafting {
    pub fn name(self) -> &'static str {
        match self {
            Self::Sampled => "sampled",
            Self::Fixed => "fixed",
        }
    }

    /// With a draft at every position but the last.
    fn request(self, params: Params, positions: Vec<Position>) -> Request {
        let drafts = positions.len() - 1;
        let drafted = positions[..drafts].iter();
        let proposals = match self {
            Self::Sampled => Proposals::Sampled(drafted.map(|position| position.1.clone()).collect()),
            Self::Fixed => Proposals::Fixed(drafted.map(|position| position.2 as u32).collect()),
        };
        Request {
            params,
            target: positions.into_iter().map(|position| position.0).collect(),
            proposals,
            drafts,
        }
    }
}

/// The ids turn by one from each position to the next, so that a neighbour's row gives other tokens.
pub fn designed(
    dice: &mut Dice,
    shares: &[Shares],
    drafting: Drafting,
    positions: usize,
    drafts: usize,
) -> Request {
    let start = dice.below(shares[0].0.len());
    let position = |(index, &(target, draft)): (usize, &Shares)| {
        let turn = (start + index) % target.len();
        let mut logits = |shares: &[f32]| {
            let offset = 8.0 * dice.uniform() - 4.0;
            let mut row: Vec<_> = shares.iter().map(|&share| libm::logf(share) + offset).collect();
            row.rotate_right(turn.min(shares.len()));
            row
        };
        // Equal rows are equal in every bit. Else rounding could reject a draft and leave no residual.
        let row = logits(target);
        (row.clone(), if draft == target { row } else { logits(draft) }, turn)
    };
    let positions = shares.iter().cycle().take(positions).enumerate().map(position).collect();
    Request { drafts, ..drafting.request(Params::OFF, positions) }
}

/// With one offset added to the target's logits, and the other to the draft's.
pub fn shifted(mut request: Request, (target, draft): (f32, f32)) -> Request {
    request.target.iter_mut().flatten().for_each(|logit| *logit += target);
    if let Proposals::Sampled(rows) = &mut request.proposals {
        rows.iter_mut().flatten().for_each(|logit| *logit += draft);
    }
    request
}

/// A draft model that errs by about `error` in each logit. Its fixed draft is the target's token of this rank.
fn near(dice: &mut Dice, target: Vec<f32>, error: f32, rank: usize) -> Position {
    let draft = dice.normal(1.5, error).iter().zip(&target).map(|(error, logit)| logit + error).collect();
    let mut ids: Vec<_> = (0..target.len()).collect();
    let rank = rank.min(target.len() - 1);
    let fixed = *ids.select_nth_unstable_by(rank, |&a, &b| target[b].total_cmp(&target[a])).1;
    (target, draft, fixed)
}

/// A few likely tokens over a falling tail, with a cut that no rounding moves.
pub fn steep(dice: &mut Dice, params: Params, rules: Rules, drafting: Drafting, positions: usize) -> Request {
    const TRIES: usize = 32;
    let logits = |slope: f32| move |rank: usize| 3.0 - slope * rank.min(100) as f32 - 1e-3 * rank as f32;
    let slopes = (0..TRIES).map(|step| 0.45 + 0.013 * step as f32);
    let is_sharp = |&slope: &f32| {
        let row: Vec<_> = (0..dice.vocab).map(logits(slope)).collect();
        Truth::new(&row, params, true, rules).is_some_and(|truth| truth.is_sharp())
    };
    // Where every slope leaves a doubt, it is about a tail that no draw reaches.
    let logit = logits(slopes.clone().find(is_sharp).unwrap_or(1.0));
    let position = |index: usize| {
        let target = dice.by_rank(|_, rank| logit(rank));
        near(dice, target, 0.9, index % 2)
    };
    drafting.request(params, (0..positions).map(position).collect())
}

/// No token is likely, so the residual has hundreds.
pub fn spread(dice: &mut Dice, drafting: Drafting, positions: usize) -> Request {
    let position = |_| {
        let target = dice.by_rank(|_, rank| -0.6 * libm::logf(rank as f32 + 1.0));
        near(dice, target, 1.0, 0)
    };
    drafting.request(Params::OFF, (0..positions).map(position).collect())
}

/// Three likely tokens in the first, a middle and the last block of the row, over a tail with a third of the mass.
pub fn wide(dice: &mut Dice, params: Params, drafting: Drafting, positions: usize) -> Request {
    let vocab = dice.vocab;
    let position = |index: usize| {
        let mut heads = [vocab - 1, dice.below(vocab / 16), vocab / 2 + dice.below(vocab / 4)];
        heads.rotate_left(index % 3);
        let mut row = |shares: [f32; 3]| {
            let mut row = dice.row(|dice, _| libm::logf(0.3 / vocab as f32) + dice.uniform() - 0.5);
            heads.iter().zip(shares).for_each(|(&id, share)| row[id] = libm::logf(share));
            row
        };
        (row([0.4, 0.2, 0.1]), row([0.55, 0.02, 0.13]), heads[0])
    };
    drafting.request(params, (0..positions).map(position).collect())
}

/// Every token has a probability near 1 / V. With an `error` of 0, the draft equals its target in every bit.
pub fn flat(dice: &mut Dice, error: f32, positions: usize) -> Request {
    let position = |_| {
        let target = dice.normal(0.0, 0.3);
        if error == 0.0 { (target.clone(), target, 0) } else { near(dice, target, error, 0) }
    };
    Drafting::Sampled.request(Params::OFF, (0..positions).map(position).collect())
}
