//! From two samplers and a plan to findings.

pub mod examine;
pub mod example;
pub mod experiment;
mod groups;
mod judge;
mod leg;
mod memory;
mod observe;
mod places;
pub mod plan;
mod reach;
mod record;
mod rehearse;
mod reproduce;
mod rounding;
pub mod search;
mod serving;
mod shrink;
pub mod verification;

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use evidence::{
    Check, Execution, Failure, FaultKind, Findings, Label, Plan, RESULTS_SCHEMA, Results, RowFinding,
    SamplerSummary, Serving, verdict,
};
use plan::{Task, Work};
use record::Record;

use crate::call::{Fault, NotRun};
use crate::job::Job;
use crate::pair::Pair;
use crate::progress::Progress;
use crate::sampler::worker::Worker;
use crate::sampler::{Device, Profile, Sampler};
use crate::source::Source;
use crate::tree::Tree;
use crate::{bench, digest, engines};

/// A hang costs a whole time limit, and a fault of the machine several workers, so a run gives up after this many.
const MOST_STALLS: usize = 24;
/// How many causes of cases that did not run are reported.
const MOST_OBSTACLES: usize = 5;

/// Loaded samplers and a fixed plan. No kernel has run yet.
pub struct Session<'j> {
    job: &'j Job,
    workers: Pair<Worker>,
    work: Work,
    pub plan: Plan,
}

pub struct Run {
    pub results: Results,
    pub profiles: Pair<Profile>,
    /// The shrunk examples and the inputs that reached changed lines, by their path in the bundle.
    pub examples: Tree,
}

impl<'j> Session<'j> {
    pub fn open(job: &'j Job) -> Result<Self> {
        let workers = job.sources().in_parallel(|source| engines::open(source, &job.host))?;
        let execution = &workers.candidate.profile().execution;
        let is_on_device = execution.is_gpu() || *execution == Execution::StandIn;
        ensure!(
            job.host.device != Device::Gpu || is_on_device,
            "`--device gpu` cannot be met by {}. {execution}",
            job.candidate.name
        );
        if let (Some(limits), Some(baseline), Some(old)) =
            (&job.policy.counts, &job.baseline, &workers.baseline)
        {
            let samplers = [(baseline, old.profile()), (&job.candidate, workers.candidate.profile())];
            bench::counts::check_scope(&limits.scope, &bench::Setup::of(job), samplers)?;
        }
        let (work, plan) = plan::make(job, workers.as_ref().map(Worker::profile))?;
        Ok(Self { job, workers, work, plan })
    }

    pub fn run(mut self, progress: Progress) -> Result<Run> {
        let job = self.job;
        let mut findings = self.blank_findings()?;
        let mut records = job.sources().map(|_| Record::default());
        let cases = &self.work.cases;
        self.workers
            .as_mut()
            .in_parallel(|worker| rehearse::calls_for_new_workers(worker, cases, job.seed))?;
        let is_complete = self.perform_all(&mut findings, &mut records, progress)?;

        let ran: BTreeSet<_> = findings.case_labels().map(|(name, _)| name.to_owned()).collect();
        findings.not_run = self
            .plan
            .names()
            .filter(|name| !ran.contains(*name))
            .chain(&self.plan.cannot_run)
            .cloned()
            .collect();
        let mut examples =
            if is_complete { self.search(&mut findings, &mut records, progress)? } else { Tree::new() };
        findings.hazards = places::matched(job.sources(), records.as_ref());
        let summaries = Pair { baseline: findings.baseline.as_mut(), candidate: &mut findings.candidate };
        summaries.zip(records).map(|(summary, record)| summary.files_run = record.files);
        verdict::label(&mut findings);

        let count = self.plan.names().count();
        progress(count, count, "examples");
        findings.groups = groups::of(&findings);
        shrink::add_examples(&mut findings.groups, &mut examples, self.workers.as_mut(), &self.work, job)?;
        if job.wants_examples {
            let profiles = self.workers.as_ref().map(Worker::profile);
            reproduce::add_for_draws(&mut findings, &mut examples, &self.work, job, profiles)?;
            verification::add_examples(&mut findings, &mut examples, &self.work.verifications)?;
        }
        let wants_speed = is_complete && (job.policy.needs_times() || job.policy.counts.is_some());
        if let Some(baseline) =
            job.baseline.as_ref().zip(self.workers.baseline.as_mut()).filter(|_| wants_speed)
        {
            let contenders = [baseline, (&job.candidate, &mut self.workers.candidate)];
            let setup = bench::Setup { is_timed: job.policy.needs_times(), ..bench::Setup::of(job) };
            let scope = job.policy.counts.as_ref().map(|limits| &limits.scope);
            findings.speed = Some(bench::with_counts(contenders, &setup, scope, progress)?);
        }
        let profiles = self.workers.as_mut().map(|worker| {
            worker.refresh_build();
            worker.profile().clone()
        });
        findings.reach = reach::of(job, profiles.as_ref(), &findings);
        let results = Results { schema: RESULTS_SCHEMA.into(), ruling: verdict::decide(&findings), findings };
        Ok(Run { results, profiles, examples })
    }

    /// Returns false if the run stopped early.
    fn perform_all(
        &mut self,
        findings: &mut Findings,
        records: &mut Pair<Record>,
        progress: Progress,
    ) -> Result<bool> {
        let (job, tasks) = (self.job, self.work.tasks());
        let blocks =
            |label| label == Label::Regressed || label == Label::StillFailing && job.baseline.is_none();
        let (mut stalls, mut has_failed, mut sightings) = (0, false, 0);
        for (done, task) in tasks.iter().enumerate() {
            progress(done, tasks.len(), task.name());
            let (workers, own) = (self.workers.as_mut(), records.as_mut());
            let mut add_draws = |case| {
                let case = findings.draws.push_mut(case);
                let hung = case
                    .baseline
                    .iter()
                    .chain([&case.candidate])
                    .any(|run| run.fault == Some(FaultKind::Hang));
                (hung, case.tests.iter().filter_map(|test| test.label).any(blocks))
            };
            let performed = match task {
                Task::Case(case) => {
                    examine::case(workers, own, case, job.seed, self.work.rules(case)).map(|case| {
                        let rows = &findings.cases.push_mut(case).rows;
                        (
                            rows.iter().any(has_hang),
                            rows.iter().any(|row| blocks(row.label) && !may_be_excused(row)),
                        )
                    })
                }
                Task::Draws(experiment) => experiment::run(workers, own, experiment).map(&mut add_draws),
                Task::Verification(case) => verification::run(workers, own, case).map(&mut add_draws),
            };
            let (stalled, failed) = match performed.map_err(anyhow::Error::downcast::<NotRun>) {
                Ok(seen) => seen,
                Err(Ok(NotRun(fault))) => {
                    note_obstacle(&mut findings.obstacles, &fault);
                    (fault.kind == FaultKind::Machine, false)
                }
                Err(Err(error)) => return Err(error),
            };
            if job.fail_fast
                && std::mem::replace(&mut sightings, records.candidate.sightings.len()) < sightings
            {
                has_failed |=
                    places::matched(job.sources(), records.as_ref()).iter().any(|one| blocks(one.label));
            }
            (stalls, has_failed) = (stalls + usize::from(stalled), has_failed || failed);
            if has_failed && (job.fail_fast || stalled) || stalls == MOST_STALLS {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn blank_findings(&self) -> Result<Findings> {
        let job = self.job;
        let samplers = job
            .sources()
            .zip(self.workers.as_ref())
            .map(|(source, worker)| summary(source, worker.profile()));
        Ok(Findings {
            suite: job.suite.stored(),
            seed: job.seed.to_string(),
            selection: job.selection.clone(),
            plan_sha256: digest::sha256(crate::json::pretty(&self.plan)?),
            policy: job.policy.clone(),
            semantics: self.plan.rules.semantics,
            baseline: samplers.baseline,
            candidate: samplers.candidate,
            serving: self.plan.serving.clone().map(Serving::planned),
            reach: Default::default(),
            lines: None,
            scaled_down: self.plan.scaled_down.clone(),
            not_run: Vec::new(),
            obstacles: Vec::new(),
            hazards: Vec::new(),
            groups: Vec::new(),
            draws: Vec::new(),
            draw_reproducers: Default::default(),
            speed: None,
            cases: Vec::new(),
        })
    }
}

fn summary(source: &Source, profile: &Profile) -> SamplerSummary {
    let (abilities, semantics) = profile.on_route(None).unwrap_or_default();
    SamplerSummary {
        name: source.name.clone(),
        kind: source.engine.into(),
        sha256: source.entry_sha256(),
        execution: profile.execution.clone(),
        abilities,
        semantics,
        routes: profile.routes.iter().map(|route| route.declared.clone()).collect(),
        verifiers: profile.verifiers.iter().map(|verifier| verifier.declared.clone()).collect(),
        left_out: profile.left_out.clone(),
        features_off: profile.features_off.clone(),
        files_run: BTreeSet::new(),
    }
}

fn note_obstacle(obstacles: &mut Vec<String>, fault: &Fault) {
    let sentence = match fault.kind {
        FaultKind::Unmodelled => {
            format!("The executor cannot run a kernel: {}", fault.detail.trim_end_matches('.'))
        }
        // A traceback ends in its cause, and a report of a death starts with it.
        _ => {
            let mut lines = fault.detail.lines();
            let cause = if fault.detail.starts_with("Traceback") { lines.next_back() } else { lines.next() };
            format!(
                "The machine failed a call in one worker after another: {}",
                cause.unwrap_or_default().trim_end_matches('.')
            )
        }
    } + ".";
    if obstacles.len() < MOST_OBSTACLES && !obstacles.contains(&sentence) {
        obstacles.push(sentence);
    }
}

fn has_hang(row: &RowFinding) -> bool {
    let outcomes = row.baseline.iter().chain([&row.candidate]);
    outcomes.flat_map(|outcome| &outcome.failures).any(|failure| failure.check == Check::Hang)
}

/// Where the baseline gave no answer, a later case may yet show that it has the candidate's defect.
fn may_be_excused(row: &RowFinding) -> bool {
    row.baseline
        .as_ref()
        .is_some_and(|old| !old.not_called.is_empty() || old.failures.iter().any(Failure::leaves_no_answer))
}
