//! From two samplers and a plan to findings.

mod compare;
pub mod examine;
pub mod example;
pub mod experiment;
mod groups;
mod observe;
pub mod plan;
mod reach;
mod shrink;

use std::sync::Arc;

use anyhow::{Result, ensure};

use crate::bench;
use crate::gate_file::SemanticsOverrides;
use crate::logits::Logits;
use crate::patch::Series;
use crate::sampler::worker::Worker;
use crate::sampler::{self, Device, Execution, FaultKind, Host, Profile, Sampler};
use crate::source::Source;
use crate::suite::Suite;
use crate::tree::Tree;
use crate::{digest, draws};
use evidence::{
    CaseFinding, Check, Findings, Label, Plan, Policy, RESULTS_SCHEMA, Results, SamplerSummary, verdict,
};
use plan::{Step, Work};

/// Each hang costs a whole time limit, so a run gives up after this many.
const MOST_HANGS: usize = 24;

/// All that a gate or an audit is asked to do.
pub struct Job {
    /// None in an audit.
    pub baseline: Option<Source>,
    pub candidate: Source,
    /// What made the candidate.
    pub series: Series,
    pub host: Host,
    pub suite: Suite,
    pub seed: u64,
    pub selection: Vec<String>,
    pub logits: Vec<Arc<Logits>>,
    pub policy: Policy,
    pub semantics: SemanticsOverrides,
    pub draws: draws::Settings,
    pub trace: bool,
    pub fail_fast: bool,
}

impl Job {
    /// The standard suite, with nothing else asked for.
    pub fn new(baseline: Option<Source>, candidate: Source, host: Host) -> Self {
        Self {
            baseline,
            candidate,
            series: Series::default(),
            host,
            suite: Suite::Standard,
            seed: 0,
            selection: Vec::new(),
            logits: Vec::new(),
            policy: Policy::default(),
            semantics: SemanticsOverrides::default(),
            draws: draws::Settings::default(),
            trace: false,
            fail_fast: false,
        }
    }
}

/// One of something for each sampler.
#[derive(Clone, Copy, Debug)]
pub struct Pair<T> {
    pub baseline: Option<T>,
    pub candidate: T,
}

impl<T> Pair<T> {
    pub fn as_ref(&self) -> Pair<&T> {
        Pair { baseline: self.baseline.as_ref(), candidate: &self.candidate }
    }

    pub fn as_mut(&mut self) -> Pair<&mut T> {
        Pair { baseline: self.baseline.as_mut(), candidate: &mut self.candidate }
    }

    pub fn map<U>(self, mut convert: impl FnMut(T) -> U) -> Pair<U> {
        Pair { baseline: self.baseline.map(&mut convert), candidate: convert(self.candidate) }
    }

    pub fn zip<U>(self, other: Pair<U>) -> Pair<(T, U)> {
        Pair { baseline: self.baseline.zip(other.baseline), candidate: (self.candidate, other.candidate) }
    }

    /// Both at once, since each sampler has a process of its own.
    pub fn in_parallel<U: Send>(self, work: impl Fn(T) -> Result<U> + Sync) -> Result<Pair<U>>
    where
        T: Send,
    {
        std::thread::scope(|scope| {
            let baseline = self.baseline.map(|item| scope.spawn(|| work(item)));
            let candidate = work(self.candidate);
            let baseline =
                baseline.map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            Ok(Pair { baseline: baseline.transpose()?, candidate: candidate? })
        })
    }
}

/// Hears of each step: how many are done, how many there are, and what comes next.
pub type Progress<'p> = &'p dyn Fn(usize, usize, &str);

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
        let sources = Pair { baseline: job.baseline.as_ref(), candidate: &job.candidate };
        let workers = sources.in_parallel(|source| sampler::open(source, &job.host))?;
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
        for (done, step) in work.steps().enumerate() {
            let (hung, decided) = match step {
                Step::Case(case) => {
                    progress(done, steps, &case.name);
                    let finding =
                        cases.push_mut(examine::case(self.workers.as_mut(), case, job.seed, work.rules)?);
                    (has_hang(finding), finding.rows.iter().any(|row| blocks(row.label)))
                }
                Step::Draws(experiment) => {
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
                Some(bench::run(contenders, &bench::Options::of(job), progress)?)
            }
            _ => None,
        };

        let skipped = self.plan.cases[cases.len()..].iter().map(|case| &case.name);
        let skipped = skipped.chain(self.plan.draws[draws.len()..].iter().map(|case| &case.name));
        let summary = |source: &Source, profile: &Profile| SamplerSummary {
            name: source.name.clone(),
            kind: format!("{:?}", source.kind).to_lowercase(),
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
