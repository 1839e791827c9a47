//! Runs the search beside a gate or an audit: its instrumented worker, and the judging of what it finds.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use evidence::{Account, Dtype, Execution, Findings, FoundInput, Label, LineStatus};
use samplegate_ptx::Card;

use super::example::Saved;
use super::observe::observe;
use super::plan::Work;
use super::record::Record;
use super::{Session, examine, experiment, may_be_excused, note_obstacle, places, verification};
use crate::call::{NotRun, Trace};
use crate::cases::Case;
use crate::draws::Experiment;
use crate::engines;
use crate::job::Job;
use crate::lines::{self, Purpose, Scope, Survey};
use crate::pair::Pair;
use crate::progress::Progress;
use crate::sampler::worker::Worker;
use crate::sampler::{Device, Host, Profile, Sampler, card};
use crate::search::{self, Budget, Drawn, Found, Lab, Search, Way};
use crate::source::Source;
use crate::suite::Pace;
use crate::text::without_paths;
use crate::tree::{Tree, renamed};

/// Of the inputs that reached a changed line, this many are stored, each of at most this many logits in distinct rows.
const MOST_SAVED: usize = 24;
const LARGEST_SAVED: usize = 1 << 20;

/// The survey of the candidate, and that of the guards which it has dropped from the baseline.
fn surveys(job: &Job, scopes: Pair<&Scope>, ran: &BTreeSet<String>) -> Pair<Survey> {
    let candidate = &job.candidate;
    let Some((baseline, old_scope)) =
        job.baseline.as_ref().zip(scopes.baseline).filter(|(old, _)| old.engine == candidate.engine)
    else {
        let survey =
            Survey::new(Purpose::Audit, &candidate.tree, &Tree::new(), scopes.candidate.clone(), ran);
        return Pair { baseline: None, candidate: survey };
    };
    let survey = |purpose, own: &Source, other: &Source, scope: &Scope| {
        Survey::new(purpose, &own.tree, &renamed(&other.tree, &other.entry, &own.entry), scope.clone(), ran)
    };
    Pair {
        baseline: Some(survey(Purpose::DroppedGuards, baseline, candidate, old_scope)),
        candidate: survey(Purpose::Gate, candidate, baseline, scopes.candidate),
    }
}

/// The instrumented builds that a job on samplers of one file each will compile.
pub fn instrumented_sources(job: &Job) -> Result<Vec<Source>> {
    let (scope, ran) = (Scope::default(), BTreeSet::from([job.candidate.entry.clone()]));
    let surveys = surveys(job, job.sources().map(|_| &scope), &ran);
    let each = job.sources().zip(surveys.as_ref());
    each.iter()
        .filter(|(_, survey)| !survey.goals.is_empty())
        .map(|(source, survey)| lines::instrumented(survey, source))
        .collect()
}

struct Bench<'b> {
    job: &'b Job,
    work: &'b Work,
    workers: Pair<&'b mut Worker>,
    records: &'b mut Pair<Record>,
    findings: &'b mut Findings,
    progress: &'b dyn Fn(&str),
    /// The instrumented build. It starts at its first call.
    scout: Option<Worker>,
    /// Its source and its host.
    build: Option<(Source, Host)>,
    /// A real card's, for the instrumented build to have as well.
    multiprocessors: Option<u32>,
    cases: Vec<Case>,
    account: Account,
    sightings: usize,
    has_failed: bool,
}

/// The instrumented build failed, which says nothing of the sampler.
#[derive(Debug, thiserror::Error)]
#[error("The instrumented build cannot run: {0}")]
struct Untraced(String);

impl Bench<'_> {
    fn blocks(&self, label: Label) -> bool {
        label == Label::Regressed
            || label == Label::StillFailing && self.job.baseline.is_none() && self.job.fail_fast
    }

    /// Looks at the findings from these on.
    fn note_failures(&mut self, first_case: usize, first_draws: usize) {
        let rows = self.findings.cases[first_case..]
            .iter()
            .flat_map(|case| &case.rows)
            .filter(|row| !may_be_excused(row));
        let tests = self.findings.draws[first_draws..]
            .iter()
            .flat_map(|case| &case.tests)
            .filter_map(|test| test.label);
        let mut labels: Vec<_> = rows.map(|row| row.label).chain(tests).collect();
        if std::mem::replace(&mut self.sightings, self.records.candidate.sightings.len()) < self.sightings {
            labels.extend(
                places::matched(self.job.sources(), self.records.as_ref()).iter().map(|one| one.label),
            );
        }
        self.has_failed |= labels.into_iter().any(|label| self.blocks(label));
    }

    fn add(
        &mut self,
        name: &str,
        summary: String,
        perform: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        (self.progress)(name);
        self.account.inputs.push(FoundInput { case: name.into(), summary, file: None });
        let counts = (self.findings.cases.len(), self.findings.draws.len());
        if let Err(error) = perform(self) {
            note_obstacle(&mut self.findings.obstacles, &error.downcast::<NotRun>()?.0);
            self.findings.not_run.push(name.into());
        }
        self.note_failures(counts.0, counts.1);
        Ok(())
    }

    fn scout(&mut self) -> Result<&mut Worker> {
        if let Some((source, host)) = self.build.take() {
            self.scout = Some(engines::open(&source, &host)?);
        }
        Ok(self.scout.as_mut().expect("a build is set before a search"))
    }

    fn traced(&mut self, case: &Case) -> Result<(Trace, bool)> {
        let (batch, mut recipe) = (case.batch(self.job.seed)?, case.recipe.clone());
        // The others run the same code again.
        recipe.variations.retain(|variation| variation.needs().is_some());
        recipe.options.checkers = false;
        recipe.options.multiprocessors = recipe.options.multiprocessors.or(self.multiprocessors);
        let scout = self.scout()?;
        let due = examine::due_functions(scout, &recipe, &batch);
        let observed = observe(scout, &batch, &recipe, &due)?;
        let has_fault = observed.faults().next().is_some();
        Ok((observed.trace, has_fault))
    }
}

/// A call that did not run has an empty trace. Judging it shows whether the samplers themselves cannot run it.
fn untraced(error: anyhow::Error) -> Result<Trace> {
    error.downcast::<NotRun>().map(|_| Trace::default()).map_err(|error| {
        let cause = without_paths(&format!("{error:#}"), "/nowhere".as_ref());
        Untraced(cause.split_whitespace().take(60).collect::<Vec<_>>().join(" ")).into()
    })
}

impl Lab for Bench<'_> {
    fn trace(&mut self, case: &Case) -> Result<(Trace, bool)> {
        (self.progress)("searching");
        self.traced(case).or_else(|error| Ok((untraced(error)?, true)))
    }

    fn trace_verification(&mut self, index: usize) -> Result<Option<(String, Trace)>> {
        let is_judged = |name: &str| self.findings.draws.iter().any(|case| case.name == name);
        let work = self.work;
        let Some(case) = work.verifications.iter().filter(|case| is_judged(&case.name)).nth(index) else {
            return Ok(None);
        };
        (self.progress)("searching");
        let traced = self.scout().and_then(|scout| verification::perform(scout, case, 1, false));
        Ok(Some((case.name.clone(), traced.map(|verified| verified.trace).or_else(untraced)?)))
    }

    fn judge(&mut self, case: Case, summary: String) -> Result<Option<Drawn>> {
        let mut drawn = None;
        self.add(&case.name, summary, |bench| {
            let workers = bench.workers.as_mut().map(|worker| &mut **worker);
            let (found, ids) = examine::case_and_draws(
                workers,
                bench.records.as_mut(),
                &case,
                bench.job.seed,
                bench.work.rules(&case),
            )?;
            drawn = ids.map(|ids| Drawn { ids, failed: found.rows.iter().map(|row| row.row).collect() });
            bench.findings.cases.push(found);
            Ok(())
        })?;
        self.cases.push(case);
        Ok(drawn)
    }

    fn judge_draws(&mut self, experiment: Experiment, summary: String) -> Result<()> {
        self.add(&experiment.name, summary, |bench| {
            let workers = bench.workers.as_mut().map(|worker| &mut **worker);
            bench.findings.draws.push(experiment::run(workers, bench.records.as_mut(), &experiment)?);
            Ok(())
        })
    }

    fn is_decided(&self) -> bool {
        self.has_failed
    }
}

impl Session<'_> {
    /// Adds the found cases to the findings and the plan's work, and returns the inputs to store.
    pub(super) fn search(
        &mut self,
        findings: &mut Findings,
        records: &mut Pair<Record>,
        progress: Progress,
    ) -> Result<Tree> {
        let job = self.job;
        let is_selected = is_selected(job);
        let profiles = self.workers.as_ref().map(|worker| worker.profile().clone());
        let scopes = profiles.as_ref().map(|profile| scope(job, profile));
        let (host, multiprocessors) = scouting_host(job, &profiles.candidate)?;
        let ways = self.ways(
            profiles.as_ref(),
            multiprocessors.unwrap_or(host.card.sm_count),
            multiprocessors.is_some(),
        );
        // What the plan's own tests of draws have left of α.
        let sides = profiles.iter().count();
        let spare = self.plan.alpha - self.work.alpha() * sides as f64;
        ensure!(spare > 0.0, "this is a bug in samplegate: the planned tests of draws take all of α");
        let alpha = is_selected.then_some(spare / (sides * sides * search::MOST_TESTS) as f64);
        let judged: BTreeSet<_> = findings.cases.iter().map(|case| case.name.clone()).collect();
        let catalogue: Vec<_> = self.work.cases.iter().filter(|case| judged.contains(&case.name)).collect();
        let (count, mut ran) = (self.plan.names().count(), records.candidate.files.clone());
        ran.extend(
            job.candidate.tree.contains_key(&job.candidate.entry).then(|| job.candidate.entry.clone()),
        );

        let mut bench = Bench {
            job,
            work: &self.work,
            workers: self.workers.as_mut(),
            records,
            findings,
            progress: &|name| progress(count, count, name),
            scout: None,
            build: None,
            multiprocessors,
            cases: Vec::new(),
            account: Account::default(),
            sightings: 0,
            has_failed: false,
        };
        bench.note_failures(0, 0);
        let explore =
            |bench: &mut Bench, survey: &Survey, source: &Source, alpha: Option<f64>| -> Result<Found> {
                if survey.goals.is_empty() && survey.demands.is_empty() {
                    return Ok(Found::default());
                }
                (bench.scout, bench.build) =
                    (None, Some((lines::instrumented(survey, source)?, host.clone())));
                let named = bench.account.inputs.len();
                let budget = Budget::of(job.suite).after(bench.account.work);
                let found = Search::new(survey, bench, &ways, budget, job.seed, named).run(&catalogue, alpha);
                let found = found.or_else(|error| {
                    bench.account.obstacle.get_or_insert(error.downcast::<Untraced>()?.to_string());
                    anyhow::Ok(Found::default())
                })?;
                (bench.account.trials, bench.account.work) =
                    (bench.account.trials + found.trials, bench.account.work + found.work);
                Ok(found)
            };
        let mut surveyed = surveys(job, scopes.as_ref(), &ran);
        let is_of_diff = surveyed.candidate.purpose == Purpose::Gate;
        if !is_of_diff && (!is_selected || surveyed.candidate.demands.is_empty()) {
            return Ok(Tree::new());
        }
        let mut found = explore(&mut bench, &surveyed.candidate, &job.candidate, alpha)?;
        if bench.account.obstacle.is_some() && surveyed.candidate.coarsen() {
            bench.account.obstacle = None;
            found = explore(&mut bench, &surveyed.candidate, &job.candidate, alpha)?;
        }
        // The cases that were picked may not have loaded every changed file that the search's do.
        ran.extend(found.seen.files.clone());
        let is_new = |file: &String| {
            job.baseline.as_ref().is_some_and(|old| old.tree.get(file) != job.candidate.tree.get(file))
                && surveyed.candidate.outline.files.iter().all(|known| known.path != *file)
        };
        if is_of_diff && ran.iter().any(is_new) {
            surveyed = surveys(job, scopes.as_ref(), &ran);
            found = explore(&mut bench, &surveyed.candidate, &job.candidate, None)?;
        }
        if let Some((survey, baseline)) = surveyed.baseline.as_ref().zip(job.baseline.as_ref())
            && is_selected
            && !bench.has_failed
        {
            explore(&mut bench, survey, baseline, alpha)?;
        }
        found.seen.files = ran;
        let files = lines::account(&surveyed.candidate, &found.seen, |call| found.cases[call].clone());
        let (mut account, cases) = (Account { is_of_diff, files, ..bench.account }, bench.cases);
        let saved =
            if is_of_diff { save_inputs(&mut account, &cases, &self.work, job.seed)? } else { Tree::new() };
        findings.lines = Some(account);
        self.work.cases.extend(cases);
        Ok(saved)
    }

    fn ways(&self, profiles: Pair<&Profile>, multiprocessors: u32, is_on_card: bool) -> Vec<Way> {
        let (job, profile) = (self.job, profiles.candidate);
        let can_claim = job.sources().iter().all(|source| engines::of(source).can_claim_multiprocessors());
        let way = |name: Option<&str>| Way {
            name: name.map(String::from),
            routes: [Some(profile), profiles.baseline]
                .into_iter()
                .flatten()
                .filter_map(|one| one.route(name).cloned())
                .collect(),
            rules: self.work.rules_on(name),
            abilities: profile.abilities_on(name),
            pace: match profile.route(name) {
                Some(route) if route.any_size && profile.pace == Pace::Specialised => Pace::Fast,
                _ => profile.pace,
            },
            has_checkers: profile.execution.is_executor(),
            has_receipts: job.trace,
            multiprocessors,
            claims_multiprocessors: profile.execution != Execution::Cpu && (can_claim || !is_on_card),
        };
        [None]
            .into_iter()
            .chain(profile.routes.iter().skip(1).map(|route| Some(route.name())))
            .map(way)
            .collect()
    }
}

/// A name that the search's cases may have, for patterns to be matched against.
pub(super) fn any_case() -> String {
    format!("{}/1", search::FAMILY)
}

/// If not, the search reaches the changed lines and does no more.
pub(super) fn is_selected(job: &Job) -> bool {
    job.selects(&any_case(), false)
}

fn scope(job: &Job, profile: &Profile) -> Scope {
    let receipts =
        lines::Switch { name: "receipts".into(), words: vec!["receipts".into()], ..Default::default() };
    let mut scope = profile.scope.clone();
    scope.switches.extend((profile.abilities.receipts && !job.trace).then_some(receipts));
    scope.input_types = [Dtype::Bfloat16, Dtype::Float16].into();
    scope.input_types.retain(|dtype| profile.takes(dtype.features()));
    scope
}

/// Probes are read on the CPU, so beside a GPU the executor models the card that is most like it.
/// Also gives that GPU's multiprocessors.
fn scouting_host(job: &Job, profile: &Profile) -> Result<(Host, Option<u32>)> {
    let is_on_card = profile.execution.is_gpu() || profile.execution == Execution::StandIn;
    let real = if is_on_card { card::find_card()?.map(|card| card.limits) } else { None };
    let alike = real.and_then(|real| {
        Card::ALL.into_iter().find(|card| card.compute_capability == real.compute_capability)
    });
    let device = if profile.execution == Execution::Emulated { Device::Cpp } else { Device::Emulated };
    Ok((
        Host { device, card: alike.unwrap_or(job.host.card), ..job.host.clone() },
        real.map(|real| real.sm_count),
    ))
}

/// The latest are stored first, since they took the most searching.
fn save_inputs(account: &mut Account, cases: &[Case], work: &Work, seed: u64) -> Result<Tree> {
    let named: BTreeSet<_> = account.with(LineStatus::Run).map(|(_, span)| span.note.clone()).collect();
    let mut files = Tree::new();
    for input in account.inputs.iter_mut().rev().filter(|input| named.contains(&input.case)).take(MOST_SAVED)
    {
        let Some(case) = cases.iter().find(|case| case.name == input.case) else { continue };
        let saved =
            Saved { batch: case.batch(seed)?, row: 0, recipe: case.recipe.clone(), rules: work.rules(case) };
        if let Some(bytes) = saved.to_bytes(LARGEST_SAVED)? {
            files.insert(
                input.file.insert(format!("inputs/{}.safetensors", case.name.replace('/', "-"))).clone(),
                bytes,
            );
        }
    }
    Ok(files)
}
