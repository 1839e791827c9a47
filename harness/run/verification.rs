//! The cases of speculative verification, on both samplers.

use anyhow::Result;
use evidence::verdict::label_tests;
use evidence::{
    DrawCase, DrawRun, DrawTest, Findings, Options, PlannedDraws, Rules, ServedCase, ServingPlan,
    Speculation, TestResult, Traffic, matches,
};

use super::leg::has_battery;
use super::record::Record;
use crate::call::{Batch, Drafts, Output, Trace, VerifyCall};
use crate::cases::serving;
use crate::digest::sha256;
use crate::job::Job;
use crate::pair::Pair;
use crate::sampler::{Profile, Sampler};
use crate::speculation::{self, Driver, Halt, Scope, Verification, evaluate};
use crate::tree::Tree;

/// Of the cases that fail, this many are stored.
const MOST_EXAMPLES: usize = 4;

/// How many equal shares of α each sampler's tests take: one for each battery of draws, and one for verification.
pub(super) fn shares(candidate: &Profile) -> usize {
    let batteries = candidate.routes.iter().filter(|route| has_battery(route)).count();
    batteries.max(1) + usize::from(!candidate.verifiers.is_empty())
}

/// Every case of the suite that the candidate's verifiers can take. Those of a serving profile are also noted in its plan.
pub(super) fn plan(
    job: &Job,
    profiles: Pair<&Profile>,
    rules: Rules,
    serving: Option<&mut ServingPlan>,
) -> Vec<Verification> {
    let shares = shares(profiles.candidate) * profiles.iter().count();
    let pace = profiles.iter().map(|profile| profile.pace).fold(profiles.candidate.pace, Ord::max);
    let serves = serving.as_ref().map(|plan| plan.profile.clone());
    let scope =
        Scope { pace, rules, serves, ..Scope::new(job.suite, job.seed, job.draws.alpha / shares as f64) };
    let cases = speculation::cases(&scope, &profiles.candidate.verifiers);
    if let Some(plan) = serving {
        let names = cases.iter().map(|case| case.name.clone()).filter(|name| matches(serving::FAMILY, name));
        plan.cases.extend(names.map(|name| ServedCase { name, route: None, traffic: vec![Traffic::Drafts] }));
    }
    cases
}

/// Keeps the cases that are asked for, and returns the names of those that are required and left out.
pub(super) fn select(job: &Job, cases: &mut Vec<Verification>, keeps_profile: bool) -> Vec<String> {
    let left_out = cases.extract_if(.., |case| !job.selects(&case.name, keeps_profile));
    left_out.map(|case| case.name).filter(|name| job.must_fix(name)).collect()
}

pub(super) fn planned(case: &Verification) -> PlannedDraws {
    let tests = case.tests.iter().map(|test| test.name().into()).collect();
    PlannedDraws { name: case.name.clone(), draws: case.outcomes(), margin: None, tests }
}

/// What one sampler made of a case.
pub struct Verified {
    pub run: DrawRun,
    pub results: Vec<TestResult>,
    /// What was accepted, and what exact token-by-token verification accepts.
    pub acceptance: Option<(evidence::Acceptance, evidence::Acceptance)>,
    pub trace: Trace,
    answers: Vec<i64>,
}

fn can_take(sampler: &impl Sampler, case: &Verification) -> bool {
    sampler.profile().verifier(&case.verifier).is_some_and(|verifier| case.lacking(verifier).is_none())
}

/// Makes the first `calls` of the case's calls. With `checkers`, the executor looks for races in the first.
pub fn perform(
    sampler: &mut impl Sampler,
    case: &Verification,
    calls: usize,
    checkers: bool,
) -> Result<Verified> {
    let profile = sampler.profile();
    let verifier = profile.verifier(&case.verifier).expect("only a verifier that the sampler has is called");
    let driver = Driver::new(case, verifier)?;
    let mut checkers = checkers && profile.execution.is_executor();
    let mut trace = Trace::default();
    let mut ask = |logits: &Batch, drafts: &Drafts| {
        let options = &Options { checkers: std::mem::take(&mut checkers), ..Options::default() };
        let call = VerifyCall { verifier: &case.verifier, logits, drafts, options };
        let answer = sampler.verify(call).map_err(Halt::Error)?;
        trace.absorb(answer.trace);
        answer.output.map(Output::into_ids).map_err(Halt::Fault)
    };
    let (fault, results, acceptance, answers) = match driver.run(calls, &mut ask) {
        Ok(tally) => (None, evaluate(&tally), tally.acceptance(), tally.answers),
        Err(Halt::Fault(fault)) => (
            Some(fault.kind),
            vec![TestResult::new(true, 1.0, fault.detail); case.tests.len()],
            None,
            Vec::new(),
        ),
        Err(Halt::Error(error)) => return Err(error),
    };
    let outputs_sha256 = sha256(bytemuck::cast_slice::<i64, u8>(&answers));
    let run = DrawRun { outputs_sha256, activity: trace.activity.clone(), fault, ..DrawRun::default() };
    Ok(Verified { run, results, acceptance, trace, answers })
}

pub fn run<S: Sampler + Send>(
    mut samplers: Pair<&mut S>,
    records: Pair<&mut Record>,
    case: &Verification,
) -> Result<DrawCase> {
    let is_gate = samplers.baseline.is_some();
    samplers.baseline.take_if(|baseline| !can_take(*baseline, case));
    let mut sides = samplers.as_mut().in_parallel(|sampler| perform(*sampler, case, usize::MAX, true))?;
    // A fault of the baseline alone could excuse the candidate or count as fixed, so it must come again.
    if let Some((sampler, first)) = samplers.baseline.zip(sides.baseline.as_mut())
        && first.run.fault.is_some()
        && sides.candidate.run.fault.is_none()
    {
        sampler.restart();
        *first = perform(sampler, case, usize::MAX, true)?;
    }
    sides.as_ref().zip(records).map(|(side, record)| record.add(&case.name, &side.trace));

    let Pair { baseline, candidate } = sides;
    let changed_draws =
        baseline.as_ref().filter(|old| old.run.fault.or(candidate.run.fault).is_none()).map(|old| {
            let length = 2 * case.steps + 1;
            let changed = old
                .answers
                .chunks(length)
                .zip(candidate.answers.chunks(length))
                .filter(|(old, new)| old != new);
            changed.count().div_ceil(case.rounds)
        });
    let test = |(index, (test, result)): (usize, (&speculation::Test, TestResult))| DrawTest {
        name: test.name().into(),
        subject: test.subject(),
        label: None,
        baseline: baseline.as_ref().map(|old| old.results[index].clone()),
        candidate: result,
    };
    let before = baseline.as_ref().and_then(|old| old.acceptance);
    let mut found = DrawCase {
        name: case.name.clone(),
        vocab: case.vocab(),
        draws: case.outcomes(),
        margin: None,
        alpha: case.alpha,
        changed_draws,
        inside_profile: None,
        tests: case.tests.iter().zip(candidate.results).enumerate().map(test).collect(),
        speculation: Some(Speculation {
            drafts: case.steps,
            expected: candidate.acceptance.or(before).map(|(_, expected)| expected),
            baseline: before.map(|(observed, _)| observed),
            candidate: candidate.acceptance.map(|(observed, _)| observed),
            example: None,
        }),
        baseline: baseline.map(|old| old.run),
        candidate: candidate.run,
    };
    label_tests(std::slice::from_mut(&mut found), is_gate);
    Ok(found)
}

/// Stores cases that are not passing: first those that lead a group of rejections, which the reports show.
pub(super) fn add_examples(findings: &mut Findings, files: &mut Tree, cases: &[Verification]) -> Result<()> {
    let groups = findings.rejections();
    let rejections = groups.iter().map(|group| &group[0]).chain(groups.iter().flat_map(|group| &group[1..]));
    let failed = rejections.filter_map(|one| cases.iter().find(|case| case.name == one.case.name));
    for case in Vec::from_iter(failed.take(MOST_EXAMPLES)) {
        let file = format!("examples/{}.safetensors", case.name.replace('/', "-"));
        let found = findings.draws.iter_mut().filter(|found| found.name == case.name);
        found.flat_map(|found| &mut found.speculation).for_each(|one| one.example = Some(file.clone()));
        files.insert(file, case.to_bytes()?);
    }
    Ok(())
}
