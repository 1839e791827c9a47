//! Which findings lie inside the serving profile. None of this changes a verdict.

use crate::v2::{Findings, Label, ServedCase, ServingTally, Traffic};

/// More than any case has, so that a forged count cannot keep `verify` busy.
const MOST_ROWS: usize = 1 << 22;

/// Marks every finding, and tallies those inside. The findings must have their labels.
pub(super) fn mark(findings: &mut Findings) {
    let Findings { serving, cases, draws, hazards, groups, .. } = findings;
    let is_inside = |name: &str| serving.as_ref().map(|serving| serving.plan.case(name).is_some());
    cases.iter_mut().for_each(|case| case.inside_profile = is_inside(&case.name));
    draws.iter_mut().for_each(|case| case.inside_profile = is_inside(&case.name));
    groups.iter_mut().for_each(|group| group.inside_profile = is_inside(&group.worst_case));
    for hazard in hazards.iter_mut() {
        hazard.inside_profile = hazard.sighting().and_then(|seen| is_inside(&seen.case));
    }
    let Some(serving) = serving else { return };

    (serving.tallies, serving.complete) = (Vec::new(), !serving.plan.cases.is_empty());
    for ServedCase { name, route, traffic } in &serving.plan.cases {
        if let Some(case) = cases.iter().find(|case| case.name == *name) {
            for (row, &traffic) in (0..case.batch.min(MOST_ROWS)).zip(traffic.iter().cycle()) {
                let finding = case.rows.iter().find(|finding| finding.row == row);
                let outcome =
                    finding.map_or((Label::Passing, 0.0), |finding| (finding.label, finding.candidate.harm));
                add(&mut serving.tallies, route, traffic, outcome);
            }
        } else if let Some(case) = draws.iter().find(|case| case.name == *name) {
            for (test, &traffic) in case.tests.iter().zip(traffic.iter().cycle()) {
                match test.label {
                    Some(label) => add(&mut serving.tallies, route, traffic, (label, test.candidate.effect)),
                    None => serving.complete = false,
                }
            }
        } else {
            serving.complete = false;
        }
    }
    serving.affected = serving.tallies.iter().any(|tally| tally.wrong > 0)
        || hazards.iter().any(|hazard| hazard.inside_profile == Some(true) && hazard.candidate.is_some());
}

/// Counts one row or test.
fn add(
    tallies: &mut Vec<ServingTally>,
    route: &Option<String>,
    traffic: Traffic,
    (label, harm): (Label, f64),
) {
    let tally = match tallies.iter().position(|tally| (&tally.route, tally.traffic) == (route, traffic)) {
        Some(at) => &mut tallies[at],
        None => tallies.push_mut(ServingTally {
            route: route.clone(),
            traffic,
            judged: 0,
            wrong: 0,
            fixed: 0,
            regressed: 0,
            worst_harm: 0.0,
        }),
    };
    tally.judged += 1;
    tally.fixed += usize::from(label == Label::Fixed);
    tally.regressed += usize::from(label == Label::Regressed);
    if matches!(label, Label::StillFailing | Label::Regressed) {
        (tally.wrong, tally.worst_harm) = (tally.wrong + 1, tally.worst_harm.max(harm));
    }
}
