//! Reviewers' decisions: `reviews/N.json`, each with an SSH signature beside it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Verdict;
use super::identity::PENDING;

pub const SCHEMA: &str = "samplegate.review/v1";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Review {
    pub schema: String,
    /// The digest in seal.json.
    pub bundle_digest: String,
    /// Its place among the bundle's reviews, from 1, so that they cannot be put in another order.
    pub number: usize,
    pub reviewer: String,
    pub decision: Decision,
    pub note: Option<String>,
    /// The verdict that an approval goes against.
    pub overrides: Option<Verdict>,
    pub signed_at: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Approved,
    Rejected,
}

impl Decision {
    pub fn name(self) -> &'static str {
        if self == Self::Approved { "approved" } else { "rejected" }
    }
}

/// A review whose signature holds.
pub struct Signed {
    pub review: Review,
    /// The SHA-256 fingerprint of the signer's key.
    pub key: String,
}

/// The review's file and its signature's.
pub fn paths(number: usize) -> [String; 2] {
    [format!("reviews/{number}.json"), format!("reviews/{number}.json.sig")]
}

/// The last word of each key.
pub fn standing(reviews: &[Signed]) -> impl Iterator<Item = &Signed> {
    let is_last =
        |(at, signed): &(usize, &Signed)| reviews[at + 1..].iter().all(|later| later.key != signed.key);
    reviews.iter().enumerate().filter(is_last).map(|(_, signed)| signed)
}

/// The value of `independent_review`. Stored bundles are checked against it byte for byte, so it can never change.
pub fn summary(reviews: &[Signed]) -> String {
    let rejects = |signed: &Signed| signed.review.decision == Decision::Rejected;
    let overall = match reviews {
        [] => return PENDING.into(),
        _ if standing(reviews).any(rejects) => Decision::Rejected,
        _ => Decision::Approved,
    };
    let describe = |Signed { review, .. }: &Signed| {
        let decision = if review.decision == overall {
            String::new()
        } else {
            format!(", who {}", review.decision.name())
        };
        let against = review
            .overrides
            .map_or(String::new(), |verdict| format!(", overriding a verdict of {}", verdict.name()));
        match &review.note {
            Some(note) => format!("; {note} ({}{decision}{against})", review.reviewer),
            None => format!("; reviewed by {}{decision}{against}", review.reviewer),
        }
    };
    overall.name().to_owned() + &standing(reviews).map(describe).collect::<String>()
}
