//! From findings to a verdict. A pure function, which `verify` runs again.

mod labels;
mod luck;
pub(crate) mod speed;

pub use labels::{label_rows, worsened};
pub use luck::label_tests;

use crate::v1::{CaseFinding, Check, Counts, DrawCase, Findings, Label, Ruling, Verdict, matches};
use crate::words::{figure, plural, some_of, thousands};

/// Precision has regressed when the worst miss of p grows by this factor.
pub const PRECISION_FACTOR: f64 = 10.0;

/// What stands in the way of a pass.
#[derive(Default)]
pub(crate) struct Objections {
    pub fail: Vec<String>,
    pub inconclusive: Vec<String>,
}

/// Labels every row and test in the light of the whole run.
pub fn label(cases: &mut [CaseFinding], draws: &mut [DrawCase], is_gate: bool) {
    let shared = luck::shared_checks(cases);
    cases.iter_mut().for_each(|case| label_rows(&mut case.rows, &shared));
    label_tests(draws, is_gate);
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
    if let Some(reason) = lost_precision(findings).filter(|_| !findings.policy.waive_precision) {
        // It is of no one row, and counts as one so that a regression never shows as none.
        counts.regressed = counts.regressed.max(1);
        objections.fail.push(reason);
    }
    claims(findings, &mut objections);
    let workloads = findings.speed.as_ref().map_or(&[][..], |speed| &speed.workloads);
    speed::judge(workloads, findings.policy.max_slowdown, findings.policy.max_peak_mib, &mut objections);
    gaps(findings, &mut objections);

    let Objections { fail, inconclusive } = objections;
    let (verdict, reasons) = match (fail.is_empty(), inconclusive.is_empty()) {
        (false, _) => (Verdict::Fail, [fail, inconclusive].concat()),
        (true, false) => (Verdict::Inconclusive, inconclusive),
        (true, true) => (Verdict::Pass, grounds(findings, counts)),
    };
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

/// What was due and did not happen.
fn gaps(findings: &Findings, objections: &mut Objections) {
    let (reach, object) = (&findings.reach, &mut objections.inconclusive);
    if !findings.not_run.is_empty() {
        object.push(format!(
            "{} did not run, in whole or in part: {}.",
            plural(findings.not_run.len(), "case"),
            some_of(&findings.not_run)
        ));
    } else if findings.case_labels().next().is_none() {
        object.push("No case ran.".into());
    }
    // A run that has failed may have stopped before it reached everything.
    if objections.fail.is_empty() || findings.not_run.is_empty() {
        if !reach.kernels_never_launched.is_empty() {
            object.push(format!(
                "No case reached a kernel that changed: {}.",
                some_of(&reach.kernels_never_launched)
            ));
        }
        if !reach.changed_files.is_empty() && reach.files_never_run.len() == reach.changed_files.len() {
            object.push(format!("None of the changed files ran: {}.", some_of(&reach.files_never_run)));
        }
    }
    let gave_nothing = |case: &&CaseFinding| {
        case.rows.len() == case.batch
            && case
                .rows
                .iter()
                .all(|row| row.candidate.failures.iter().any(|failure| failure.check <= Check::Empty))
    };
    let silent = findings.cases.iter().filter(gave_nothing).count();
    if objections.fail.is_empty() && 2 * silent > findings.cases.len() {
        object.push(format!(
            "The candidate gave no usable answer in {silent} of {}, so little was compared.",
            plural(findings.cases.len(), "case")
        ));
    }
    let unsettled = findings
        .draws
        .iter()
        .flat_map(|case| case.tests.iter().filter(|test| test.label.is_none()).map(move |test| (case, test)));
    if let Some((case, test)) =
        unsettled.max_by_key(|(_, test)| test.candidate.draws_needed.unwrap_or(usize::MAX))
    {
        let remedy = test
            .candidate
            .draws_needed
            .map_or("No number of draws".into(), |draws| format!("About {} draws", thousands(draws)));
        object.push(format!(
            "A draw test lacks power: {}, {}, has {}. {remedy} would settle it.",
            case.name, test.name, test.candidate.detail
        ));
    }
}

fn grounds(findings: &Findings, counts: Counts) -> Vec<String> {
    let mut grounds = vec![match (&findings.baseline, claimed(findings).count()) {
        (None, _) => "Every check holds.".to_owned(),
        (_, 0) => "Nothing regressed.".into(),
        (_, fixed) => {
            format!("Nothing regressed, and the candidate fixes the {} that it must.", plural(fixed, "case"))
        }
    }];
    grounds.extend((counts.still_failing > 0).then(|| {
        format!(
            "{} still failed on both samplers, which does not block.",
            rows_or_tests(counts.still_failing)
        )
    }));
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
