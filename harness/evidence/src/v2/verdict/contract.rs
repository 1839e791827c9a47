//! What the baseline offers and the candidate does not: a function, a parameter, a route, or its semantics.

use samplegate_reference::Semantics;
use serde_json::Value;

use super::Objections;
use crate::v2::{Abilities, Conventions, Feature, Findings, Function, SamplerSummary, VerifierSummary};

/// The names that a gate file can accept, besides those of routes and of [`optional_names`].
pub const ACCEPTABLE: [&str; 11] = [
    "mask",
    "sample",
    "probs",
    "temperature",
    "min_p",
    "ties_k",
    "ties_p",
    "top_p_mass",
    "ranks_by",
    "order",
    "batch_invariant",
];

/// The same, for the optional parts of the contract.
pub fn optional_names() -> impl Iterator<Item = &'static str> {
    ["logprobs"].into_iter().chain(Feature::ALL.map(|(_, name, _)| name)).chain(Conventions::KEYS)
}

pub struct Change {
    /// The name to list under `accept` in a gate file.
    pub name: String,
    /// As in "no longer takes the temperature".
    pub what: String,
    /// The new declaration implies the old one, so nothing is lost.
    pub is_stricter: bool,
}

pub fn changes(baseline: &SamplerSummary, candidate: &SamplerSummary) -> Vec<Change> {
    // No server runs the reference, so a candidate that offers less than it breaks no deployment.
    if baseline.kind == "reference" {
        return Vec::new();
    }
    let mut changes =
        between((baseline.abilities, baseline.semantics), (candidate.abilities, candidate.semantics));
    changes.extend(baseline.verifiers.iter().flat_map(|old| lost_verification(old, &candidate.verifiers)));
    for old in baseline.routes.iter().skip(1) {
        match candidate.routes.iter().find(|new| new.name == old.name) {
            Some(new) => {
                let on_route = |change: Change| Change {
                    what: format!("{} on the route {}", change.what, old.name),
                    ..change
                };
                changes.extend(
                    between((old.abilities, old.semantics), (new.abilities, new.semantics))
                        .into_iter()
                        .map(on_route),
                );
            }
            None => changes.push(Change {
                name: old.name.clone(),
                what: format!("no longer has the route {}", old.name),
                is_stricter: false,
            }),
        }
    }
    changes
}

/// A gate file accepts each of these by the verifier's name.
fn lost_verification(old: &VerifierSummary, verifiers: &[VerifierSummary]) -> Vec<Change> {
    let change = |what: &str| Change {
        name: old.name.clone(),
        what: format!("{what} `{}`", old.name),
        is_stricter: false,
    };
    let Some(new) = verifiers.iter().find(|new| new.name == old.name) else {
        return vec![change("no longer has the verifier")];
    };
    let losses = [
        (old.positions && !new.positions, "no longer takes positions in"),
        (old.placeholders && !new.placeholders, "no longer takes placeholders in"),
        (old.batch_invariant && !new.batch_invariant, "no longer claims batch invariance for"),
    ];
    losses.into_iter().filter(|(is_lost, _)| *is_lost).map(|(_, what)| change(what)).collect()
}

fn between((old, declared): (Abilities, Semantics), (new, now): (Abilities, Semantics)) -> Vec<Change> {
    let functions = [
        (Function::Mask, "mask", "masks"),
        (Function::Probs, "probs", "gives probabilities"),
        (Function::Sample, "sample", "draws"),
        (Function::Logprobs, "logprobs", "gives logprobs"),
    ];
    let drops = |takes: &dyn Fn(Abilities, Function) -> bool| {
        functions.iter().any(|&(one, ..)| old.has(one) && new.has(one) && takes(old, one) && !takes(new, one))
    };
    let parameters = [
        (drops(&Abilities::takes_temperature), "temperature", "takes the temperature"),
        (drops(&Abilities::takes_min_p), "min_p", "takes min-p"),
    ];
    let dropped = functions
        .iter()
        .map(|&(one, name, verb)| (old.has(one) && !new.has(one), name, verb))
        .chain(parameters);
    let mut changes: Vec<_> = dropped
        .filter(|(is_dropped, ..)| *is_dropped)
        .map(|(_, name, verb)| Change {
            name: name.into(),
            what: format!("no longer {verb}"),
            is_stricter: false,
        })
        .collect();
    for (feature, name, words) in Feature::ALL {
        if drops(&|abilities, function| abilities.takes(function).has(feature)) {
            changes.push(Change {
                name: name.into(),
                what: format!("no longer takes {words}"),
                is_stricter: false,
            });
        }
    }
    changes.extend(redeclared(declared, now));
    // A convention that comes with a new ability replaces no promise.
    let took = |features: &[Feature]| {
        features.iter().any(|&feature| functions.iter().any(|&(one, ..)| old.takes(one).has(feature)))
    };
    changes.extend(redeclared(old.conventions, new.conventions).into_iter().filter(|change| {
        match change.name.as_str() {
            "penalty_order" | "repetition_over" => took(&[Feature::Repetition]),
            "frequency_over" => took(&[Feature::Frequency, Feature::Presence]),
            "bad_words_over" => took(&[Feature::BadWords]),
            "logprobs_of" | "logprobs_as" => old.logprobs,
            _ => true,
        }
    }));
    changes
}

/// Each key whose value differs.
fn redeclared<T: serde::Serialize>(declared: T, now: T) -> Vec<Change> {
    let [declared, now] = [declared, now].map(|keys| serde_json::to_value(keys).unwrap_or_default());
    let changed = declared.as_object().into_iter().flatten().filter(|(key, value)| now[key] != **value);
    changed
        .map(|(key, value)| Change {
            name: key.clone(),
            what: format!("declares {key} = {} in place of {value}", now[key]),
            is_stricter: is_stricter(value, &now[key]),
        })
        .collect()
}

/// Whether every answer that is right under `new` is right under `old`. Both are values of one semantics key.
fn is_stricter(old: &Value, new: &Value) -> bool {
    *old == "any" && *new == "lowest_id"
        || *old == "probability" && *new == "logit"
        || *old == false && *new == true
}

/// Objects to each loss that the gate file does not accept, and returns a sentence for each other change.
pub(super) fn judge(findings: &Findings, objections: &mut Objections) -> Vec<String> {
    let mut accepted = Vec::new();
    for Change { name, what, is_stricter } in
        findings.baseline.iter().flat_map(|baseline| changes(baseline, &findings.candidate))
    {
        if findings.policy.accept.contains(&name) {
            accepted.push(format!("Accepted by the gate file: the candidate {what}."));
        } else if is_stricter {
            accepted
                .push(format!("The candidate {what}, which is stricter. Both were held to the baseline's."));
        } else {
            objections.inconclusive.push(format!(
                "The candidate {what}. If that is meant, put `accept = [\"{name}\"]` in the gate file."
            ));
        }
    }
    accepted
}
