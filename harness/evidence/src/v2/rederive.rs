//! A stored verdict, derived again from its findings.

use std::collections::BTreeSet;

use super::seal::sha256;
use super::{DrawCase, Plan, Results, Subject, verdict};
use crate::{Error, Rederived, parse};

pub fn rederive(stored_results: &[u8], stored_plan: &[u8]) -> Result<Rederived, Error> {
    let Results { ruling, findings, .. } = parse("results.json", stored_results)?;
    let plan: Plan = parse("plan.json", stored_plan)?;
    let ran: BTreeSet<_> = findings.case_labels().map(|(name, _)| name).collect();
    let not_run: BTreeSet<_> = findings.not_run.iter().collect();
    let found: BTreeSet<_> =
        findings.lines.iter().flat_map(|lines| &lines.inputs).map(|input| &input.case).collect();
    let has_its_tests = |case: &DrawCase| {
        found.contains(&case.name)
            || plan.draws.iter().any(|planned| {
                planned.name == case.name && case.tests.iter().map(|test| &test.name).eq(&planned.tests)
            })
    };
    // A test of the support alone cannot reject an honest sampler, and takes no share of α.
    let level = |case: &DrawCase| {
        let by_chance = case
            .tests
            .iter()
            .filter(|test| test.subject != Subject::Support || test.candidate.p_value.is_some());
        case.alpha * (by_chance.count() * (1 + usize::from(case.baseline.is_some()))) as f64
    };
    let mut again = findings.clone();
    verdict::label(&mut again);
    let derived = verdict::decide(&again);
    Ok(Rederived {
        version: 2,
        stored: ruling.verdict,
        derived: derived.verdict,
        follows: again == findings
            && (derived.verdict, derived.counts, derived.case_counts)
                == (ruling.verdict, ruling.counts, ruling.case_counts),
        is_of_plan: findings.plan_sha256 == sha256(stored_plan)
            && findings.policy == plan.policy
            && findings.serving.as_ref().map(|serving| &serving.plan) == plan.serving.as_ref()
            && findings.semantics == plan.rules.semantics,
        covers_plan: plan
            .names()
            .chain(found.iter().copied())
            .all(|name| ran.contains(name.as_str()) || not_run.contains(name))
            && plan.cannot_run.iter().all(|name| not_run.contains(name))
            && findings.draws.iter().all(|case| has_its_tests(case) && case.alpha > 0.0)
            && findings.draws.iter().map(level).sum::<f64>() <= plan.alpha * (1.0 + 1e-9),
        where_it_ran: findings.where_it_ran(),
        baseline_sha256: findings.baseline.and_then(|baseline| baseline.sha256),
        candidate_sha256: findings.candidate.sha256,
    })
}
