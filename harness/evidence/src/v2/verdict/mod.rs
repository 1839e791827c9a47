//! From findings to a verdict. A pure function, which `verify` runs again.

mod chance;
pub mod contract;
mod costs;
mod gaps;
mod labels;
mod lines;
mod serving;
#[cfg(test)]
mod tests;

pub use chance::{BY_CHANCE, label_tests};
pub use labels::{OldDefects, label_rows, worsened};

pub use crate::v1::verdict::PRECISION_FACTOR;
use crate::v1::verdict::{Objections, speed};
use crate::v2::{CaseFinding, Counts, Findings, HazardFinding, Label, Ruling, Verdict, matches};
use crate::words::{figure, plural, some_of, thousands};

/// Labels every row, test and hazard, and marks it against the serving profile. A label can depend on findings
/// elsewhere in the run.
pub fn label(findings: &mut Findings) {
    let (defects, is_gate) = (OldDefects::of(&findings.cases), findings.baseline.is_some());
    findings.cases.iter_mut().for_each(|case| label_rows(&mut case.rows, &defects));
    label_tests(&mut findings.draws, is_gate);
    findings.hazards.iter_mut().for_each(|hazard| label_hazard(hazard, is_gate));
    findings.lines.iter_mut().for_each(|account| lines::label(account, &findings.policy.waivers));
    serving::mark(findings);
}

pub fn label_hazard(hazard: &mut HazardFinding, is_gate: bool) {
    hazard.label = match (&hazard.baseline, &hazard.candidate) {
        (_, None) => Label::Fixed,
        (None, Some(_)) if is_gate => Label::Regressed,
        _ => Label::StillFailing,
    };
}

pub fn decide(findings: &Findings) -> Ruling {
    let (mut counts, mut case_counts) = (Counts::default(), Counts::default());
    for case in &findings.cases {
        counts.add(Label::Passing, case.batch.saturating_sub(case.rows.len()));
        case.rows.iter().for_each(|row| counts.add(row.label, 1));
    }
    findings
        .draws
        .iter()
        .flat_map(|case| &case.tests)
        .filter_map(|test| test.label)
        .for_each(|label| counts.add(label, 1));
    findings.case_labels().for_each(|(_, label)| case_counts.add(label, 1));

    let mut objections = Objections::default();
    wrong_answers(findings, counts, &mut objections);
    hazards(findings, &mut objections);
    let still_failing = counts.still_failing;
    findings.hazards.iter().for_each(|hazard| counts.add(hazard.label, 1));
    if let Some(reason) = lost_precision(findings).filter(|_| !findings.policy.waive_precision) {
        // A loss of precision belongs to no single row. It counts as one, so that a failed gate never shows 0
        // regressions.
        counts.regressed = counts.regressed.max(1);
        objections.fail.push(reason);
    }
    claims(findings, &mut objections);
    let workloads = findings.speed.as_ref().map_or(&[][..], |speed| &speed.workloads);
    speed::judge(workloads, findings.policy.max_slowdown, findings.policy.max_peak_mib, &mut objections);
    let counted =
        findings.speed.iter().flat_map(|speed| &speed.costs).next().map_or(&[][..], |costs| &costs.calls);
    let within_limits = findings.policy.counts.as_ref().map_or(Vec::new(), |limits| {
        costs::judge(limits, counted, &findings.reach.changed_kernels, &mut objections)
    });
    let accepted = contract::judge(findings, &mut objections);
    let waived = lines::judge(findings, &mut objections);
    gaps::judge(findings, &mut objections);

    let Objections { fail, inconclusive } = objections;
    let (verdict, mut reasons) = match (fail.is_empty(), inconclusive.is_empty()) {
        (false, _) => (Verdict::Fail, [fail, inconclusive].concat()),
        (true, false) => (Verdict::Inconclusive, inconclusive),
        (true, true) => {
            (Verdict::Pass, [grounds(findings, still_failing), waived, within_limits, accepted].concat())
        }
    };
    // Under any verdict, what was left out of the run comes directly after the first reason.
    reasons.splice(1..1, left_out(findings));
    Ruling { verdict, reasons, counts, case_counts }
}

fn cases_labelled(findings: &Findings, wanted: Label) -> Vec<&str> {
    findings.case_labels().filter(|(_, label)| *label == wanted).map(|(name, _)| name).collect()
}

fn wrong_answers(findings: &Findings, counts: Counts, objections: &mut Objections) {
    let mut object = |count: usize, what: &str, label| {
        let cases = cases_labelled(findings, label);
        let place = if cases.is_empty() { String::new() } else { format!(", in {}", some_of(&cases)) };
        objections.fail.extend((count > 0).then(|| format!("{} {what}{place}.", rows_or_tests(count))));
    };
    object(counts.regressed, "regressed", Label::Regressed);
    if findings.baseline.is_none() {
        object(counts.still_failing, "failed", Label::StillFailing);
    } else if findings.policy.block_still_failing {
        object(counts.still_failing, "still failed, which this gate does not accept", Label::StillFailing);
    }
}

fn hazards_labelled(findings: &Findings, label: Label) -> Vec<String> {
    let sightings =
        findings.hazards.iter().filter(|hazard| hazard.label == label).filter_map(HazardFinding::sighting);
    sightings.map(|seen| format!("{} ({})", seen.hazard.what(), seen.hazard.short_place())).collect()
}

fn hazards(findings: &Findings, objections: &mut Objections) {
    let mut object = |label, lead: &str| {
        let places = hazards_labelled(findings, label);
        objections.fail.extend((!places.is_empty()).then(|| format!("{lead} {}.", some_of(&places))));
    };
    object(Label::Regressed, "The candidate brings in");
    if findings.baseline.is_none() {
        object(Label::StillFailing, "It has");
    } else if findings.policy.block_still_failing {
        object(Label::StillFailing, "This gate does not accept old defects, and the candidate still has");
    }
}

fn left_out(findings: &Findings) -> Vec<String> {
    let own = &findings.candidate.left_out;
    let of_baseline =
        findings.baseline.iter().flat_map(|old| &old.left_out).filter(|part| !own.contains(part));
    own.iter()
        .map(|part| format!("Left out: {part}"))
        .chain(of_baseline.map(|part| format!("Left out of the baseline: {part}")))
        .collect()
}

fn rows_or_tests(count: usize) -> String {
    if count == 1 { "1 row or draw test".into() } else { format!("{} rows or draw tests", thousands(count)) }
}

/// A sentence, if the candidate misses p by far more than the baseline, though inside the band.
pub fn lost_precision(findings: &Findings) -> Option<String> {
    let before =
        findings.cases.iter().filter_map(|case| Some(case.baseline.as_ref()?.worst_miss)).reduce(f64::max)?;
    let miss = |case: &CaseFinding| case.candidate.worst_imprecise_miss;
    let worst = findings.cases.iter().max_by(|a, b| miss(a).total_cmp(&miss(b)))?;
    (miss(worst) > PRECISION_FACTOR * before).then(|| {
        format!("Precision regressed inside the band: the candidate misses p by {} in {}, and the baseline by at most {}.", figure(miss(worst)), worst.name, figure(before))
    })
}

fn claimed(findings: &Findings) -> impl Iterator<Item = (&str, Label)> {
    findings
        .case_labels()
        .filter(|(name, _)| findings.policy.must_fix.iter().any(|pattern| matches(pattern, name)))
}

fn claims(findings: &Findings, objections: &mut Objections) {
    let with = |test: fn(Label) -> bool| {
        claimed(findings).filter(|(_, label)| test(*label)).map(|(name, _)| name).collect::<Vec<_>>()
    };
    let (unfixed, unseen) = (with(|label| label > Label::Fixed), with(|label| label == Label::Passing));
    if !unfixed.is_empty() {
        objections.fail.push(format!(
            "The candidate still fails {} that it must fix: {}.",
            plural(unfixed.len(), "case"),
            some_of(&unfixed)
        ));
    }
    if !unseen.is_empty() {
        objections.inconclusive.push(format!(
            "The claimed defect does not reproduce: the baseline passes {}.",
            some_of(&unseen)
        ));
    }
}

fn grounds(findings: &Findings, still_failing: usize) -> Vec<String> {
    let mut grounds = vec![match (&findings.baseline, claimed(findings).count()) {
        (None, _) => "Every check holds.".to_owned(),
        (_, 0) => "Nothing regressed.".into(),
        (_, fixed) => {
            format!("Nothing regressed, and the candidate fixes the {} that it must.", plural(fixed, "case"))
        }
    }];
    grounds.extend((still_failing > 0).then(|| {
        format!("{} still failed on both samplers, which does not block.", rows_or_tests(still_failing))
    }));
    let old = hazards_labelled(findings, Label::StillFailing);
    grounds.extend(
        (!old.is_empty()).then(|| format!("Both samplers have {}, which does not block.", some_of(&old))),
    );
    grounds.extend(lost_precision(findings).map(|reason| format!("Waived by the gate file: {reason}")));
    grounds.extend(
        (!findings.selection.is_empty())
            .then(|| format!("Only the cases that match {} ran.", some_of(&findings.selection))),
    );
    let is_same = findings.baseline.as_ref().is_some_and(|old| old.kind == findings.candidate.kind)
        && findings.reach.changed_files.is_empty();
    grounds.extend(is_same.then(|| "The two samplers have the same source.".into()));
    grounds
}
