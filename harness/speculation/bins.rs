//! The tokens of one position, gathered into a few bins.

use samplegate_reference::Distribution;

/// The order in which tokens are cut into bins of about equal probability.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// By p / q, along which a wrong test or a wrong residual moves probability.
    Ratio,
    Rank,
    Id,
}

pub struct Bins<'b> {
    target: &'b Distribution,
    /// The bin of each of the target's ids.
    places: Vec<usize>,
    /// The target's probability of each bin. Some may be empty.
    pub shares: Vec<f64>,
}

impl<'b> Bins<'b> {
    /// At most `most` bins, and one for each token where that many will do. The last position has no draft.
    pub fn new(target: &'b Distribution, draft: Option<&Distribution>, order: Order, most: usize) -> Self {
        let (ids, shares) = (target.ids(), target.probabilities());
        if ids.len() <= most {
            return Self { target, places: (0..ids.len()).collect(), shares: shares.to_vec() };
        }
        let key = |place: usize| match (order, draft) {
            (Order::Ratio, Some(draft)) => -draft.probability(ids[place]) / shares[place],
            (Order::Ratio | Order::Rank, _) => -shares[place],
            (Order::Id, _) => 0.0,
        };
        let mut ordered: Vec<_> = (0..ids.len()).map(|place| (key(place), place)).collect();
        ordered.sort_by(|a, b| a.0.total_cmp(&b.0));
        let fixed =
            draft.filter(|draft| order == Order::Ratio && draft.ids().len() == 1).map(|draft| draft.ids()[0]);
        let (mut bins, mut before) =
            (Self { target, places: vec![0; ids.len()], shares: vec![0.0; most] }, 0.0);
        for (_, place) in ordered {
            let by_mass = (((before + shares[place] / 2.0) * most as f64) as usize).min(most - 1);
            // A fixed draft has a bin to itself.
            let bin = fixed.map_or(by_mass, |id| if id == ids[place] { 0 } else { by_mass.max(1) });
            (bins.places[place], before) = (bin, before + shares[place]);
            bins.shares[bin] += shares[place];
        }
        bins
    }

    pub fn of(&self, id: u32) -> usize {
        self.places[self.target.ids().binary_search(&id).expect("only tokens in the support are tallied")]
    }

    /// The sum of `value` over each bin. It takes a token's id and probability.
    pub fn sums(&self, value: impl Fn(u32, f64) -> f64) -> Vec<f64> {
        let mut sums = vec![0.0; self.shares.len()];
        for ((&id, &share), &bin) in
            self.target.ids().iter().zip(self.target.probabilities()).zip(&self.places)
        {
            sums[bin] += value(id, share);
        }
        sums
    }

    /// A bin, for a message.
    pub fn name(&self, bin: usize) -> String {
        let mut ids = self.target.ids().iter().zip(&self.places).filter(|(_, place)| **place == bin);
        match (ids.next(), ids.count()) {
            (Some((id, _)), 0) => format!("token {id}"),
            (Some((id, _)), others) => format!("token {id} with {others} others"),
            (None, _) => "no token".into(),
        }
    }
}
