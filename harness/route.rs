//! One way through an engine, as its adapter declares it: what it takes, and how much of the suite it can afford.

use evidence::{RouteSummary, ServingProfile, matches};
use samplegate_reference::Params;
use serde::{Deserialize, Serialize};

use crate::call::Batch;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Route {
    #[serde(flatten)]
    pub declared: RouteSummary,
    #[serde(default)]
    pub top_k: Use,
    #[serde(default)]
    pub top_p: Use,
    #[serde(default)]
    pub greedy: Use,
    /// The engine takes it only for a batch in which some row has top-k or top-p.
    #[serde(default)]
    pub needs_filter: bool,
    #[serde(default)]
    pub served: Served,
    #[serde(default)]
    pub scale: Scale,
    /// Its kernels serve every vocabulary size, though another route's are compiled for each.
    #[serde(default)]
    pub any_size: bool,
    /// Patterns of the cases that it gets. Empty for all.
    #[serde(default)]
    pub only: Vec<String>,
    #[serde(default)]
    pub skip: Vec<String>,
    /// Patterns of the optional cases that it gets, of those that it can take. `only` and `skip` do not apply to them.
    #[serde(default)]
    pub optional: Vec<String>,
    /// The rows times the tokens of its largest standard case. `quick` takes a quarter, and `full` has no limit.
    pub most_logits: Option<usize>,
    /// The most draws for a row of the catalogue.
    pub draws_per_row: Option<usize>,
    /// About how many draws the standard battery may make. 0 leaves the battery out.
    pub battery_draws: Option<usize>,
    /// Patterns of the battery's rows that it gets. Empty for all.
    #[serde(default)]
    pub battery_only: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Use {
    Never,
    #[default]
    Optional,
    Always,
}

/// Which servers have requests that can take a route.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Served {
    /// All whose settings the route takes. A request's batchmates are not its own choice.
    #[default]
    Always,
    /// Those with requests that give a seed.
    Seeded,
}

/// The size of its catalogue, against the suite's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scale {
    #[default]
    Whole,
    Reduced,
    Minimal,
}

impl Route {
    pub fn name(&self) -> &str {
        &self.declared.name
    }

    pub fn takes_case(&self, name: &str) -> bool {
        self.takes(&self.only, name)
    }

    pub fn takes_optional_case(&self, name: &str) -> bool {
        self.optional.iter().any(|pattern| matches(pattern, name))
    }

    pub fn takes_draws(&self, name: &str) -> bool {
        self.takes(&self.battery_only, name)
    }

    fn takes(&self, only: &[String], name: &str) -> bool {
        let any = |patterns: &[String]| patterns.iter().any(|pattern| matches(pattern, name));
        (only.is_empty() || any(only)) && !any(&self.skip)
    }

    /// A row's parameters without what would take it off this route.
    pub fn restricted(&self, mut params: Params, vocab: usize) -> Params {
        if self.top_k == Use::Never {
            params.top_k = vocab as u32;
        }
        if self.top_p == Use::Never {
            params.top_p = 1.0;
        }
        params.temperature = match self.greedy {
            Use::Always => 0.0,
            Use::Never if params.temperature == 0.0 => 1.0,
            _ => params.temperature,
        };
        params
    }

    /// A server's setting as this route gets it. None if its requests with that setting never take the route.
    pub fn serving(&self, profile: &ServingProfile, params: Params) -> Option<Params> {
        let is_served = self.served == Served::Always || profile.seeded;
        let vocab = profile.vocab;
        let own = self.restricted(params, vocab);
        let own = if own.top_k as usize >= vocab { own.with_top_k(Params::OFF.top_k) } else { own };
        // No filter changes a greedy request's token.
        let is_same = own == params || (own.temperature, params.temperature) == (0.0, 0.0);
        (is_served && is_same && (!self.needs_filter || is_filtered(&own, vocab))).then_some(own)
    }

    /// Changes the batch's parameters so that the engine takes this route.
    pub fn steer(&self, batch: &mut Batch) {
        batch.params.iter_mut().for_each(|params| *params = self.restricted(*params, batch.vocab));
        if self.needs_filter && !batch.params.iter().any(|params| is_filtered(params, batch.vocab)) {
            batch.params[0].top_p = 0.95;
        }
    }
}

pub fn is_filtered(params: &Params, vocab: usize) -> bool {
    (params.top_k as usize) < vocab || params.top_p < 1.0
}
