//! Cases for verifiers of speculative drafts, and the tests on their outcomes. docs/speculative.md has the rule.

mod bins;
#[cfg(test)]
mod calibration;
mod cases;
mod driver;
pub mod exact;
mod file;
mod fit;
mod request;
mod rows;
mod tally;

pub use cases::{Scope, cases};
pub use driver::{Driver, Halt};
use evidence::{Subject, VerifierSummary};
pub use fit::evaluate;
pub use request::Request;
use samplegate_reference::Semantics;
use serde::{Deserialize, Serialize};
pub use tally::Tally;

/// The first or only verifier's name, and the family of every verifier's cases.
pub const FAMILY: &str = "verify";

/// A verifier as its adapter declares it: what it takes, and how much it can afford.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verifier {
    #[serde(flatten)]
    pub declared: VerifierSummary,
    /// About how many outcomes the standard suite may ask for, where they are costly.
    pub outcomes: Option<usize>,
    /// The most requests in a call.
    pub most_requests: Option<usize>,
    /// Patterns of the cases that it gets in `quick`, without its own name. Empty for all.
    #[serde(default)]
    pub quick: Vec<String>,
}

/// Many outcomes of a few kinds of request, and the tests on them.
pub struct Verification {
    pub name: String,
    pub purpose: &'static str,
    pub verifier: String,
    /// The rows of a call take these in turn.
    pub requests: Vec<Request>,
    /// The most drafts in a round.
    pub steps: usize,
    /// Each request goes on for this many rounds with one seed.
    pub rounds: usize,
    pub semantics: Semantics,
    /// How many requests each call has.
    pub calls: Vec<usize>,
    /// Of the requests' seeds, the drafts and the draws that complete the outcomes.
    pub seed: u64,
    /// The level of each test.
    pub alpha: f64,
    pub tests: Vec<Test>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Test {
    /// Some of the drafts, one more token, and then placeholders.
    Form,
    Support,
    Greedy,
    EachPosition,
    /// The joint distribution of each position and the next.
    Pairs,
    Joint,
    Acceptance,
    /// A verifier that is exact and accepts all that it can is a maximal coupling of the first draft and the first
    /// token. That fixes the probability of each token with and without acceptance.
    Coupling,
    Again,
    OwnSeed,
    BatchInvariant,
}

impl Test {
    pub fn name(self) -> &'static str {
        match self {
            Self::Form => "form of the outcome",
            Self::Support => "support",
            Self::Greedy => "greedy outcome",
            Self::EachPosition => "each position",
            Self::Pairs => "neighbouring positions",
            Self::Joint => "joint distribution",
            Self::Acceptance => "rate of acceptance",
            Self::Coupling => "first token by acceptance",
            Self::Again => "same outcomes again",
            Self::OwnSeed => "each row's seed",
            Self::BatchInvariant => "same outcomes in another batch",
        }
    }

    pub fn subject(self) -> Subject {
        use Test::*;
        match self {
            Form | Support | Greedy | Again | OwnSeed | BatchInvariant => Subject::Support,
            EachPosition | Pairs | Joint => Subject::Frequencies,
            Acceptance | Coupling => Subject::Acceptance,
        }
    }

    /// Whether it could reject an honest verifier, and so takes a share of α.
    pub fn is_by_chance(self) -> bool {
        self.subject() != Subject::Support
    }
}

impl Verification {
    pub fn outcomes(&self) -> usize {
        self.calls.iter().sum()
    }

    pub fn vocab(&self) -> usize {
        self.requests[0].target[0].len()
    }

    /// How many tokens each request's outcomes are cut or completed to.
    pub fn length(&self) -> usize {
        self.steps + self.rounds
    }

    pub fn tests_by_chance(&self) -> usize {
        self.tests.iter().filter(|test| test.is_by_chance()).count()
    }

    /// What a verifier must take for this case, and lacks.
    pub fn lacking(&self, verifier: &VerifierSummary) -> Option<&'static str> {
        let needs = [
            (self.rounds > 1 && !verifier.positions, "positions"),
            (
                self.requests.iter().any(|one| one.drafts < self.steps) && !verifier.placeholders,
                "placeholders",
            ),
        ];
        needs.into_iter().find_map(|(is_lacking, name)| is_lacking.then_some(name))
    }
}
