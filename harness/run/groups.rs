//! Failures that look alike, gathered so that each cause is reported once.

use std::cmp::Reverse;

use evidence::verdict::{OldDefects, worsened};
use evidence::{Findings, Group, Label, RowFinding, matches};

fn filters(row: &RowFinding, vocab: usize) -> &'static str {
    let params = row.params;
    match ((params.top_k as usize) < vocab || params.temperature == 0.0, params.top_p < 1.0) {
        _ if params.min_p > 0.0 => " under min-p",
        (true, true) => " under top-k with top-p",
        (true, false) => " under top-k",
        (false, true) => " under top-p",
        (false, false) => " with no filter",
    }
}

/// The worst label comes first, and then the gravest check.
pub fn of(Findings { cases, policy, candidate, .. }: &Findings) -> Vec<Group> {
    // Of rows that do equal harm, one that the patch claims to fix says the most.
    let weight = |group: &Group| {
        (group.harm, policy.must_fix.iter().any(|pattern| matches(pattern, &group.worst_case)))
    };
    let (mut groups, defects) = (Vec::<Group>::new(), OldDefects::of(cases));
    for (case, row) in cases.iter().flat_map(|case| case.rows.iter().map(move |row| (case, row))) {
        let outcome = match (row.label, &row.baseline) {
            (Label::Passing, _) => continue,
            (Label::Fixed, Some(baseline)) => baseline,
            _ => &row.candidate,
        };
        let is_new = |failure: &&_| row.label != Label::Regressed || worsened(row, failure, &defects);
        // A wrong mask explains wrong draws.
        let gravest = outcome
            .failures
            .iter()
            .filter(is_new)
            .min_by_key(|failure| (failure.function, failure.check, failure.variation.is_some()));
        let Some(failure) = gravest.or(outcome.failures.first()) else { continue };
        // A call fails as a whole, whatever each row's filters are.
        let route = candidate.routes.iter().skip(1).find(|route| matches(&route.name, &case.name));
        let on_route = route.map_or(String::new(), |route| format!(", on the route {}", route.name));
        let symptom = format!(
            "{}{}{on_route}",
            failure.symptom,
            if failure.check.ends_the_call() { "" } else { filters(row, case.vocab) }
        );
        let member = Group {
            label: row.label,
            check: failure.check,
            symptom,
            rows: 1,
            cases: vec![case.name.clone()],
            worst_case: case.name.clone(),
            worst_row: row.row,
            failure: failure.clone(),
            harm: outcome.harm,
            example: None,
        };
        let Some(group) =
            groups.iter_mut().find(|group| (group.label, &group.symptom) == (member.label, &member.symptom))
        else {
            groups.push(member);
            continue;
        };
        group.rows += 1;
        group.cases.extend((group.cases.last() != Some(&case.name)).then(|| case.name.clone()));
        if weight(&member) > weight(group) {
            *group = Group { rows: group.rows, cases: std::mem::take(&mut group.cases), ..member };
        }
    }
    groups.sort_by_key(|group| (Reverse(group.label), group.check, Reverse(group.rows)));
    groups
}
