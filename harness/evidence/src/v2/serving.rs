//! A server's settings, the cases that were made from them, and how the candidate fared on those.

use samplegate_reference::Params;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Dtype;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ServingProfile {
    /// The four lists are used in every combination, and none is empty.
    pub temperature: Vec<f32>,
    /// 0 is off.
    pub top_k: Vec<u32>,
    pub top_p: Vec<f32>,
    pub min_p: Vec<f32>,
    pub vocab: usize,
    /// None for the types that the real rows came in: bfloat16 and float32.
    pub dtype: Option<Dtype>,
    pub max_batch: usize,
    pub grammar: bool,
    pub seeded: bool,
    pub penalties: bool,
    pub speculative_tokens: usize,
}

impl ServingProfile {
    /// Each distinct combination of the lists. A k that covers the vocabulary is off.
    pub fn settings(&self) -> Vec<Params> {
        let mut settings = Vec::new();
        for &temperature in &self.temperature {
            for &k in &self.top_k {
                let top_k = if (1..self.vocab).contains(&(k as usize)) { k } else { Params::OFF.top_k };
                for &top_p in &self.top_p {
                    for &min_p in &self.min_p {
                        let params = Params { temperature, top_k, top_p, min_p };
                        settings.extend((!settings.contains(&params)).then_some(params));
                    }
                }
            }
        }
        settings
    }
}

/// What a profile adds to a plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ServingPlan {
    pub profile: ServingProfile,
    /// The cases inside the profile, including any that `--cases` leaves out.
    pub cases: Vec<ServedCase>,
    /// What the server does and no case tries, a clause each.
    pub untested: Vec<String>,
}

impl ServingPlan {
    pub fn case(&self, name: &str) -> Option<&ServedCase> {
        self.cases.iter().find(|case| case.name == name)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ServedCase {
    pub name: String,
    /// None for a sampler with no routes.
    pub route: Option<String>,
    /// Of each row in turn, starting again where the list ends.
    pub traffic: Vec<Traffic>,
}

/// The kind of request that a case stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Traffic {
    Plain,
    Grammar,
    Penalties,
    Seeds,
    /// The user's own rows.
    Own,
    /// Statistical tests on many draws.
    Draws,
    /// Statistical tests on the verification of drafts.
    Drafts,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Serving {
    /// The candidate fails a case inside the profile, or shows a race or a misuse of memory in one.
    pub affected: bool,
    /// Every case inside the profile ran. If not, `affected` may be false for want of evidence.
    pub complete: bool,
    pub tallies: Vec<ServingTally>,
    #[serde(flatten)]
    pub plan: ServingPlan,
}

impl Serving {
    /// Before any case has run. `verdict::label` fills in the rest.
    pub fn planned(plan: ServingPlan) -> Self {
        Self { affected: false, complete: false, tallies: Vec::new(), plan }
    }
}

/// One kind of request on one route. It counts rows, or tests for draws and drafts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ServingTally {
    pub route: Option<String>,
    pub traffic: Traffic,
    pub judged: usize,
    /// By the candidate.
    pub wrong: usize,
    pub fixed: usize,
    pub regressed: usize,
    /// The largest total variation among the candidate's wrong answers.
    pub worst_harm: f64,
}

impl Traffic {
    /// Whether its tallies count statistical tests, and not rows.
    pub fn is_of_tests(self) -> bool {
        matches!(self, Self::Draws | Self::Drafts)
    }
}
