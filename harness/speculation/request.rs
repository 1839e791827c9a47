//! What the two models say at each position of one kind of request.

use samplegate_reference::{Distribution, Error, Params, Semantics};

/// No row depends on the tokens before it, so the right distribution of a sequence is the product of the target's rows.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub params: Params,
    /// The logits of each position, before the temperature and the filters.
    pub target: Vec<Vec<f32>>,
    pub proposals: Proposals,
    /// How many drafts it has in a round. Placeholders follow them.
    pub drafts: usize,
}

/// One for each position but the last.
#[derive(Clone, Debug, PartialEq)]
pub enum Proposals {
    /// The logits that a draft is drawn from, at the request's temperature and with no filter.
    Sampled(Vec<Vec<f32>>),
    Fixed(Vec<u32>),
}

/// A request's exact distributions.
pub struct Laws {
    pub target: Vec<Distribution>,
    /// A fixed draft has all the probability of its position.
    pub draft: Vec<Distribution>,
}

impl Request {
    pub fn is_sampled(&self) -> bool {
        matches!(self.proposals, Proposals::Sampled(_))
    }

    /// A greedy request's drafts are still drawn at random, where the harness draws them.
    pub fn temperature(&self) -> f32 {
        if self.is_greedy() { 1.0 } else { self.params.temperature }
    }

    pub fn is_greedy(&self) -> bool {
        self.params.temperature == 0.0
    }

    /// Whether its first draft has a rate of acceptance.
    pub fn accepts_by_chance(&self) -> bool {
        self.drafts > 0 && !self.is_greedy()
    }

    pub fn laws(&self, semantics: &Semantics) -> Result<Laws, Error> {
        let unfiltered = Params::OFF.with_temperature(self.temperature());
        let certain = |&id: &u32| {
            let mut row = vec![f32::NEG_INFINITY; id as usize];
            row.push(0.0);
            Distribution::new(&row, &Params::OFF, semantics)
        };
        let draft: Result<_, _> = match &self.proposals {
            Proposals::Sampled(rows) => {
                rows.iter().map(|row| Distribution::new(row, &unfiltered, semantics)).collect()
            }
            Proposals::Fixed(ids) => ids.iter().map(certain).collect(),
        };
        let target = self.target.iter().map(|row| Distribution::new(row, &self.params, semantics));
        Ok(Laws { target: target.collect::<Result<_, _>>()?, draft: draft? })
    }

    /// The same request for a verifier that leaves the temperature and the filters to its caller.
    pub fn filtered(&self, laws: &Laws) -> Self {
        let temperature = self.temperature();
        let masked = |(row, law): (&Vec<f32>, &Distribution)| {
            let mut masked = vec![f32::NEG_INFINITY; row.len()];
            law.ids().iter().for_each(|&id| masked[id as usize] = row[id as usize] / temperature);
            masked
        };
        let proposals = match &self.proposals {
            Proposals::Sampled(rows) => {
                Proposals::Sampled(rows.iter().zip(&laws.draft).map(masked).collect())
            }
            fixed => fixed.clone(),
        };
        let target = self.target.iter().zip(&laws.target).map(masked).collect();
        Self { params: Params::OFF, target, proposals, drafts: self.drafts }
    }

    /// Masked tokens change no probability.
    pub fn pad_to(&mut self, vocab: usize) {
        let draft = if let Proposals::Sampled(rows) = &mut self.proposals { &mut rows[..] } else { &mut [] };
        self.target.iter_mut().chain(draft).for_each(|row| row.resize(vocab, f32::NEG_INFINITY));
    }
}
