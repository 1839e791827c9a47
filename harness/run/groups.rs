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

/// The code that an engine was seen to run for a case, or else the case's route. Routes that run the same code share
/// their causes.
type Path<'p> = Vec<&'p String>;

/// The worst label comes first. Under a label, the groups inside the serving profile lead, the most harmful first,
/// and the others follow by their check.
pub fn of(findings @ Findings { cases, policy, .. }: &Findings) -> Vec<Group> {
    // Of rows that do equal harm, one that the patch claims to fix says the most.
    let weight = |group: &Group| {
        (
            group.inside_profile,
            group.harm,
            policy.must_fix.iter().any(|pattern| matches(pattern, &group.worst_case)),
        )
    };
    let (mut groups, defects) = (Vec::<(Path, Group)>::new(), OldDefects::of(cases));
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
        let route = findings.route_of(&case.name).map(|route| &route.name);
        let seen = &case.candidate.activity.routes;
        let path: Path = if seen.is_empty() { route.into_iter().collect() } else { seen.iter().collect() };
        // A call fails as a whole, whatever each row's filters are.
        let under = if failure.check.ends_the_call() { "" } else { filters(row, case.vocab) };
        let member = Group {
            label: row.label,
            check: failure.check,
            symptom: format!("{}{under}", failure.symptom),
            rows: 1,
            cases: vec![case.name.clone()],
            routes: route.into_iter().cloned().collect(),
            inside_profile: case.inside_profile,
            rows_inside: usize::from(case.inside_profile == Some(true)),
            worst_case: case.name.clone(),
            worst_row: row.row,
            failure: failure.clone(),
            harm: outcome.harm,
            example: None,
        };
        let is_alike = |(known, group): &&mut (Path, Group)| {
            (known, group.label, &group.symptom) == (&path, member.label, &member.symptom)
        };
        let Some((_, group)) = groups.iter_mut().find(is_alike) else {
            groups.push((path, member));
            continue;
        };
        (group.rows, group.rows_inside) = (group.rows + 1, group.rows_inside + member.rows_inside);
        group.cases.extend((group.cases.last() != Some(&case.name)).then(|| case.name.clone()));
        group.routes.extend(route.filter(|route| !group.routes.contains(route)).cloned());
        if weight(&member) > weight(group) {
            let (cases, routes) = (std::mem::take(&mut group.cases), std::mem::take(&mut group.routes));
            *group = Group { rows: group.rows, rows_inside: group.rows_inside, cases, routes, ..member };
        }
    }
    let mut groups: Vec<_> = groups.into_iter().map(|(_, group)| group).collect();
    groups.sort_by_key(|group| {
        // The bits of a float that is not negative sort as it does.
        let harm_inside = (group.rows_inside > 0).then_some(group.harm.to_bits());
        (Reverse((group.label, harm_inside)), group.check, Reverse(group.rows))
    });
    groups
}
