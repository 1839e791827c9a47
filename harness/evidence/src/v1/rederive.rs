//! A stored verdict, derived again from its findings.

use std::collections::BTreeSet;

use super::seal::sha256;
use super::{Plan, Results, verdict};
use crate::{Error, Rederived, parse};

pub fn rederive(stored_results: &[u8], stored_plan: &[u8]) -> Result<Rederived, Error> {
    let Results { ruling, findings, .. } = parse("results.json", stored_results)?;
    let plan: Plan = parse("plan.json", stored_plan)?;
    let ran: BTreeSet<_> = findings.case_labels().map(|(name, _)| name).collect();
    let not_run: BTreeSet<_> = findings.not_run.iter().collect();
    let mut planned_tests = findings.draws.iter().zip(&plan.draws);
    let mut again = findings.clone();
    verdict::label(&mut again.cases, &mut again.draws, findings.baseline.is_some());
    let derived = verdict::decide(&again);
    Ok(Rederived {
        version: 1,
        stored: ruling.verdict,
        derived: derived.verdict,
        follows: again == findings && (derived.verdict, derived.counts) == (ruling.verdict, ruling.counts),
        is_of_plan: findings.plan_sha256 == sha256(stored_plan)
            && findings.policy == plan.policy
            && findings.semantics == plan.rules.semantics,
        covers_plan: plan.names().all(|name| ran.contains(name.as_str()) || not_run.contains(name))
            && plan.cannot_run.iter().all(|name| not_run.contains(name))
            && planned_tests
                .all(|(case, planned)| case.tests.iter().map(|test| &test.name).eq(&planned.tests)),
        where_it_ran: findings.where_it_ran(),
        baseline_sha256: findings.baseline.and_then(|baseline| baseline.sha256),
        candidate_sha256: findings.candidate.sha256,
    })
}
