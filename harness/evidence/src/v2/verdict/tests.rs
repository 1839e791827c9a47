use proptest::prelude::*;
use samplegate_reference::Params;

use super::{OldDefects, label_rows, label_tests};
use crate::v2::*;

const BAND: f64 = 1e-3;
const ROUNDING: f64 = 4e-3;
const REVERSED: Variation = Variation::Threads(ThreadOrder::Reversed);

fn wrong(check: Check, excess: f64, harm: f64) -> Failure {
    let tolerance = if check == Check::Cut { BAND } else { 0.0 };
    Failure { tolerance, harm: Some(harm), ..Failure::new(check, "", "", "", excess) }
}

fn fault(check: Check) -> Failure {
    Failure { is_fault: true, ..Failure::new(check, "", "", "", 1.0) }
}

fn under(variation: Variation, failure: Failure) -> Failure {
    Failure { variation: Some(variation), ..failure }
}

fn row(old: &[Failure], new: &[Failure]) -> RowFinding {
    let outcome = |failures: &[Failure]| RowOutcome {
        kept: Some(1),
        harm: failures.iter().filter_map(|failure| failure.harm).fold(0.0, f64::max),
        failures: failures.into(),
        ..RowOutcome::default()
    };
    RowFinding {
        row: 0,
        label: Label::Passing,
        marginal: false,
        params: Params::OFF,
        expected_kept: None,
        band: BAND,
        rounding: ROUNDING,
        baseline: Some(outcome(old)),
        candidate: outcome(new),
    }
}

/// The first row, labelled in the light of all of them.
fn labelled(rows: Vec<RowFinding>) -> RowFinding {
    let mut cases = [CaseFinding {
        name: String::new(),
        batch: rows.len(),
        vocab: 9,
        inputs_sha256: String::new(),
        baseline: None,
        candidate: CaseRun::default(),
        refused: false,
        inside_profile: None,
        rows,
    }];
    let defects = OldDefects::of(&cases);
    label_rows(&mut cases[0].rows, &defects);
    cases[0].rows.remove(0)
}

fn label(old: &[Failure], new: &[Failure]) -> Label {
    labelled(vec![row(old, new)]).label
}

#[test]
fn crossing_the_edge_of_the_band_is_marginal_and_a_leap_is_not() {
    let cut = |miss| [wrong(Check::Cut, miss, miss)];
    let mut near = row(&[], &cut(1.1e-3));
    near.baseline.as_mut().unwrap().miss = 0.9e-3;
    assert!(matches!(labelled(vec![near]), RowFinding { label: Label::Passing, marginal: true, .. }));
    assert_eq!(label(&[], &cut(1.1e-3)), Label::Regressed);
    assert_eq!(label(&cut(0.1), &cut(0.1005)), Label::StillFailing);
    assert_eq!(label(&cut(0.1), &cut(0.102)), Label::Regressed);
}

#[test]
fn a_smaller_miss_that_does_more_harm_has_regressed() {
    let old = [wrong(Check::Count, 2000.0, 0.05)];
    assert_eq!(label(&old, &[wrong(Check::Count, 256.0, 0.99)]), Label::Regressed);
    assert_eq!(label(&old, &[wrong(Check::Count, 256.0, 0.05 + ROUNDING / 2.0)]), Label::StillFailing);
    assert_eq!(label(&old, &[wrong(Check::Order, 0.1, 0.01)]), Label::Regressed);
    assert_eq!(label(&old, &[]), Label::Fixed);
}

#[test]
fn no_answer_excuses_only_itself_and_what_the_baseline_shows_elsewhere() {
    let (slight, gross) = ([wrong(Check::Count, 1.0, 0.01)], [wrong(Check::Count, 256.0, 0.9)]);
    for silence in [fault(Check::Hang), fault(Check::Crash), wrong(Check::Empty, 1.0, 1.0)] {
        let old = [silence];
        assert_eq!(label(&old, &old), Label::StillFailing);
        assert_eq!(label(&old, &slight), Label::Regressed);
        assert_eq!(label(&old, &[fault(Check::Exception)]), Label::Regressed);
        assert_eq!(labelled(vec![row(&old, &slight), row(&slight, &slight)]).label, Label::StillFailing);
        assert_eq!(labelled(vec![row(&old, &gross), row(&slight, &slight)]).label, Label::Regressed);
    }
    assert_eq!(label(&[fault(Check::Hang)], &[wrong(Check::Empty, 1.0, 1.0)]), Label::Regressed);
}

#[test]
fn a_failure_under_one_variation_excuses_nothing_under_another() {
    for failure in [fault(Check::Hang), wrong(Check::Count, 3.0, 0.2)] {
        let old = [under(REVERSED, failure.clone())];
        assert_eq!(label(&old, &old), Label::StillFailing);
        assert_eq!(label(&old, &[under(Variation::Queued(9), failure.clone())]), Label::Regressed);
        assert_eq!(label(&old, &[failure]), Label::Regressed);
    }
}

#[test]
fn a_wrong_mask_explains_draws_only_as_far_as_its_harm() {
    let mask = wrong(Check::Count, 1.0, 0.05);
    let strays = |share| Failure {
        function: Function::Sample,
        tolerance: 0.1,
        ..Failure::new(Check::Support, "", "", "", share)
    };
    let old = [mask.clone()];
    assert_eq!(label(&old, &[mask.clone(), strays(0.1)]), Label::StillFailing);
    assert_eq!(label(&old, &[mask, strays(0.9)]), Label::Regressed);
}

fn failures() -> impl Strategy<Value = Vec<Failure>> {
    let checks =
        prop::sample::select(vec![Check::Hang, Check::Empty, Check::Count, Check::Cut, Check::Order]);
    let variations = prop::sample::select(vec![None, Some(REVERSED), Some(Variation::Again)]);
    let failure = (checks, variations, 0.0..1.0, 0.0..1.0).prop_map(|(check, variation, excess, harm)| {
        Failure { variation, ..if check == Check::Hang { fault(check) } else { wrong(check, excess, harm) } }
    });
    prop::collection::vec(failure, 1..4)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(2), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_sampler_never_regresses_from_itself(failures in failures()) {
        prop_assert_eq!(label(&failures, &failures), Label::StillFailing);
    }
}

const ALPHA: f64 = 2e-6;

/// Its one test is of a subject, with the baseline's and the candidate's p-values.
fn draws(subject: Subject, old: f64, new: f64) -> DrawCase {
    let result = |p_value| TestResult::of_p_value(p_value, ALPHA, 0.002, String::new());
    DrawCase {
        inside_profile: None,
        name: String::new(),
        vocab: 3,
        draws: 600_000,
        margin: Some(0.01),
        alpha: ALPHA,
        baseline: Some(DrawRun::default()),
        candidate: DrawRun::default(),
        changed_draws: None,
        speculation: None,
        tests: vec![DrawTest {
            name: String::new(),
            subject,
            label: None,
            baseline: Some(result(old)),
            candidate: result(new),
        }],
    }
}

fn last_label(mut cases: Vec<DrawCase>) -> Label {
    label_tests(&mut cases, true);
    cases.last().unwrap().tests[0].label.unwrap()
}

#[test]
fn only_a_defect_that_the_baseline_has_shown_excuses_a_near_miss() {
    let (shared, near) = (draws(Subject::Frequencies, 1e-30, 1e-30), draws(Subject::Frequencies, 1e-3, 1e-8));
    assert_eq!(last_label(vec![near.clone()]), Label::Regressed);
    assert_eq!(last_label(vec![shared.clone(), near]), Label::StillFailing);
    assert_eq!(last_label(vec![shared.clone(), draws(Subject::Frequencies, 0.5, 1e-40)]), Label::Regressed);
    assert_eq!(last_label(vec![shared, draws(Subject::Independence, 1e-3, 1e-8)]), Label::Regressed);
}

#[test]
fn a_baseline_that_did_not_draw_excuses_no_bias() {
    let mut crashed = draws(Subject::Frequencies, 0.0, 1e-30);
    crashed.baseline.as_mut().unwrap().fault = Some(FaultKind::Crash);
    crashed.tests[0].baseline = Some(TestResult::new(true, 1.0, String::new()));
    assert_eq!(last_label(vec![crashed.clone()]), Label::Regressed);
    assert_eq!(
        last_label(vec![draws(Subject::Frequencies, 1e-30, 1e-30), crashed.clone()]),
        Label::StillFailing
    );
    crashed.candidate.fault = Some(FaultKind::Crash);
    assert_eq!(last_label(vec![crashed]), Label::StillFailing);
}
