//! From two samplers and a plan to findings.

pub mod examine;
pub mod example;
pub mod experiment;
mod groups;
mod observe;
pub mod plan;
mod reach;
mod shrink;

use anyhow::{Result, ensure};
use evidence::{
    CaseFinding, Check, Execution, FaultKind, Findings, Label, Plan, RESULTS_SCHEMA, Results, SamplerSummary,
    verdict,
};
use plan::{Task, Work};

use crate::job::Job;
use crate::pair::Pair;
use crate::progress::Progress;
use crate::sampler::worker::Worker;
use crate::sampler::{Device, Profile, Sampler};
use crate::source::Source;
use crate::tree::Tree;
use crate::{bench, digest, engines};

/// Each hang costs a whole time limit, so a run gives up after this many.
const MOST_HANGS: usize = 24;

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
    /// The shrunk examples, by their path in the bundle.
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
        let (work, plan) = plan::make(job, workers.as_ref().map(Worker::profile))?;
        Ok(Self { job, workers, work, plan })
    }

    pub fn run(mut self, progress: Progress) -> Result<Run> {
        let (job, work) = (self.job, &self.work);
        let profiles = self.workers.as_ref().map(|worker| worker.profile().clone());
        let steps = work.cases.len() + work.experiments.len();
        let blocks =
            |label| label == Label::Regressed || label == Label::StillFailing && job.baseline.is_none();
        let (mut cases, mut draws) = (Vec::new(), Vec::new());
        let (mut hangs, mut has_failed, mut stopped) = (0, false, false);
        for (done, step) in work.tasks().enumerate() {
            let (hung, decided) = match step {
                Task::Case(case) => {
                    progress(done, steps, &case.name);
                    let finding =
                        cases.push_mut(examine::case(self.workers.as_mut(), case, job.seed, work.rules)?);
                    (has_hang(finding), finding.rows.iter().any(|row| blocks(row.label)))
                }
                Task::Draws(experiment) => {
                    progress(done, steps, &experiment.name);
                    let finding = draws.push_mut(experiment::run(self.workers.as_mut(), experiment)?);
                    let mut runs = finding.baseline.iter().chain([&finding.candidate]);
                    (
                        runs.any(|run| run.fault == Some(FaultKind::Hang)),
                        finding.tests.iter().filter_map(|test| test.label).any(blocks),
                    )
                }
            };
            (hangs, has_failed) = (hangs + usize::from(hung), has_failed || decided);
            stopped = has_failed && (job.fail_fast || hung) || hangs == MOST_HANGS;
            if stopped {
                break;
            }
        }

        verdict::label(&mut cases, &mut draws, job.baseline.is_some());
        progress(steps, steps, "examples");
        let (mut groups, mut examples) = (groups::of(&cases, &job.policy.must_fix), Tree::new());
        shrink::add_examples(&mut groups, &mut examples, self.workers.as_mut(), work, job)?;
        let wants_speed = job.policy.max_slowdown.or(job.policy.max_peak_mib).is_some();
        let speed = match (&job.baseline, &mut self.workers.baseline) {
            (Some(baseline), Some(worker)) if wants_speed && !stopped => {
                let contenders = [(baseline, worker), (&job.candidate, &mut self.workers.candidate)];
                Some(bench::run(contenders, &bench::Setup::of(job), progress)?)
            }
            _ => None,
        };

        let skipped = self.plan.cases[cases.len()..].iter().map(|case| &case.name);
        let skipped = skipped.chain(self.plan.draws[draws.len()..].iter().map(|case| &case.name));
        let summary = |source: &Source, profile: &Profile| SamplerSummary {
            name: source.name.clone(),
            kind: source.engine.into(),
            sha256: source.entry_sha256(),
            execution: profile.execution.clone(),
            abilities: profile.abilities,
            semantics: profile.semantics,
        };
        let mut findings = Findings {
            suite: job.suite.stored(),
            seed: job.seed.to_string(),
            selection: job.selection.clone(),
            plan_sha256: digest::sha256(crate::json::pretty(&self.plan)?),
            policy: job.policy.clone(),
            semantics: work.rules.semantics,
            baseline: job
                .baseline
                .as_ref()
                .zip(profiles.baseline.as_ref())
                .map(|(source, profile)| summary(source, profile)),
            candidate: summary(&job.candidate, &profiles.candidate),
            reach: Default::default(),
            scaled_down: self.plan.scaled_down.clone(),
            not_run: skipped.chain(&self.plan.cannot_run).cloned().collect(),
            groups,
            draws,
            speed,
            cases,
        };
        findings.reach = reach::of(job, profiles.as_ref(), &findings);
        Ok(Run {
            results: Results { schema: RESULTS_SCHEMA.into(), ruling: verdict::decide(&findings), findings },
            profiles,
            examples,
        })
    }
}

fn has_hang(case: &CaseFinding) -> bool {
    let outcomes = case.rows.iter().flat_map(|row| row.baseline.iter().chain([&row.candidate]));
    outcomes.flat_map(|outcome| &outcome.failures).any(|failure| failure.check == Check::Hang)
}
