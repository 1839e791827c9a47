//! Times two samplers against each other. docs/speed.md has the method and its biases.

pub mod counts;
mod inspect;
mod monitor;
pub mod ratio;
pub mod rounds;
#[cfg(test)]
mod tests;
mod workloads;

use anyhow::{Context, Result};
use evidence::{
    BENCH_SCHEMA, Benchmark, Cache, CountScope, Execution, Function, Rules, ServingProfile, Timing, Workload,
};
use monitor::Nvml;
pub use workloads::served_batches;

use crate::call::{Batch, Output};
use crate::checks::Truth;
use crate::digest::seeded_rng;
use crate::functions;
use crate::job::Job;
use crate::progress::Progress;
use crate::sampler::worker::Worker;
use crate::sampler::{Host, Profile, Timer};
use crate::source::Source;
use crate::suite::Suite;

pub struct Setup {
    pub suite: Suite,
    pub seed: u64,
    pub host: Host,
    pub strict: bool,
    /// Each replaces the suite's own if it is not empty.
    pub batches: Vec<usize>,
    pub vocabs: Vec<usize>,
    /// What to compile for where there is no GPU.
    pub architecture: String,
    /// False where only counts are wanted.
    pub is_timed: bool,
    /// Its shapes are timed too.
    pub serving: Option<ServingProfile>,
    /// Whether a profile's shapes replace the suite's. A gate keeps both, since its limits hold for every server.
    pub prefers_served: bool,
}

impl Setup {
    pub fn of(job: &Job) -> Self {
        let (batches, vocabs, architecture) = (Vec::new(), Vec::new(), "sm_120".into());
        Self {
            suite: job.suite,
            seed: job.seed,
            host: job.host.clone(),
            strict: job.policy.strict,
            batches,
            vocabs,
            architecture,
            is_timed: true,
            serving: job.serving.clone(),
            prefers_served: false,
        }
    }

    /// The profile, if its shapes are the only ones.
    pub fn only_served(&self) -> Option<&ServingProfile> {
        self.serving.as_ref().filter(|_| self.prefers_served)
    }
}

/// The times, and with a scope the executor's counts too. The baseline comes first.
pub fn with_counts(
    [(old_source, old), (new_source, new)]: [(&Source, &mut Worker); 2],
    setup: &Setup,
    scope: Option<&CountScope>,
    progress: Progress,
) -> Result<Benchmark> {
    let mut benchmark = run([(old_source, &mut *old), (new_source, &mut *new)], setup, progress)?;
    if let Some(scope) = scope {
        counts::add(&mut benchmark, [(old_source, old), (new_source, new)], scope, setup, progress)?;
    }
    Ok(benchmark)
}

fn run<T: Timer>(
    mut contenders: [(&Source, &mut T); 2],
    options: &Setup,
    progress: Progress,
) -> Result<Benchmark> {
    let profiles = contenders.each_ref().map(|(_, timer)| timer.profile().clone());
    let shared =
        functions::ALL.into_iter().find(|&function| profiles.iter().all(|one| one.abilities.has(function)));
    let function =
        shared.context("one sampler only masks and the other only draws, so their times do not compare")?;
    let mut warnings = Vec::new();
    let [baseline, candidate] = contenders
        .each_mut()
        .map(|(source, timer)| inspect::contender(source, *timer, function, options, &mut warnings));

    // The stand-in driver goes through every step, and its times are thrown away.
    let runs = profiles.each_ref().map(|profile| {
        matches!(profile.execution, Execution::Gpu { .. } | Execution::StandIn | Execution::Cpu)
    });
    let is_real =
        profiles.each_ref().map(|profile| profile.execution.is_gpu() || profile.execution == Execution::Cpu);
    let on_device =
        profiles.iter().any(|profile| profile.execution.is_gpu() || profile.execution == Execution::StandIn);
    let on_gpu = profiles.iter().filter(|profile| profile.execution.is_gpu()).count();
    let mut monitor = if on_device { Nvml::open(on_gpu, &mut warnings) } else { None };
    let caches = if on_device { &[Some(Cache::Cold), Some(Cache::Hot)][..] } else { &[None] };
    let count = if on_gpu > 0 { options.suite.pick(15, 31, 101) } else { options.suite.pick(7, 11, 31) };
    let takes_min_p = profiles.iter().all(|profile| profile.abilities.takes_min_p(function));
    let has_min_p = options.serving.iter().flat_map(|profile| &profile.min_p).any(|&min_p| min_p > 0.0);
    warnings.extend(
        (has_min_p && !takes_min_p)
            .then(|| "The profile's min-p is left off, since a sampler takes none.".into()),
    );
    let shapes = if options.is_timed && runs.contains(&true) {
        workloads::shapes(options, on_gpu > 0, takes_min_p)
    } else {
        Vec::new()
    };

    let (mut workloads, mut rng) = (Vec::new(), seeded_rng(options.seed, "bench"));
    for (index, shape) in shapes.iter().enumerate() {
        progress(index, shapes.len(), &format!("timing {}", shape.workload(None).name()));
        // Both samplers get the same batch, so the harness does what either leaves to its caller.
        let fit = |batch: Batch, profile: &Profile| batch.fitted(profile.abilities, function).into_owned();
        let batch = profiles.iter().fold(shape.batch(options.seed), fit);
        let mut timers: Vec<&mut T> = contenders
            .iter_mut()
            .zip(runs)
            .filter(|(_, runs)| *runs)
            .map(|((_, timer), _)| &mut **timer)
            .collect();
        let staged =
            timers.iter_mut().map(|timer| timer.stage(&batch, function)).collect::<Result<Vec<_>>>()?;
        let mut read_card = || monitor.as_mut().map(Nvml::read).unwrap_or_default();
        let time = |cache: &Option<Cache>| {
            rounds::interleave(&mut timers, cache.unwrap_or(Cache::Hot), count, &mut rng, &mut read_card)
        };
        let samples = caches.iter().map(time).collect::<Result<Vec<_>>>()?;
        let check = |timer: &mut &mut T| {
            let rules = Rules { semantics: timer.profile().semantics, strict: options.strict };
            Ok(wrong_answer(function, &batch, &timer.timed_output()?, rules))
        };
        let wrong = timers.iter_mut().map(check).collect::<Result<Vec<_>>>()?;

        for (&cache, samples) in caches.iter().zip(samples) {
            let [baseline, candidate] = [0, 1].map(|side| {
                let at = runs[side].then(|| side.min(staged.len() - 1))?;
                Some(Timing {
                    median_microseconds: ratio::median(&samples.times[at]).filter(|_| is_real[side]),
                    samples: samples.times[at].len(),
                    graph: staged[at].graph,
                    peak_bytes: staged[at].peak_bytes.filter(|_| is_real[side]),
                    wrong_answer: wrong[at].clone(),
                })
            });
            let bandwidth =
                staged.iter().filter_map(|staged| staged.bandwidth).reduce(f64::max).filter(|_| on_gpu > 0);
            workloads.push(Workload {
                throttled: samples.throttled,
                floor_microseconds: bandwidth
                    .map(|bandwidth| 1e6 * 8.0 * batch.logits.len() as f64 / bandwidth),
                ratio: if is_real == [true; 2] {
                    ratio::paired(&samples.times[0], &samples.times[1])
                } else {
                    None
                },
                baseline,
                candidate,
                ..shape.workload(cache)
            });
        }
    }
    let throttled: usize = workloads.iter().map(|workload| workload.throttled).sum();
    warnings.extend((throttled > 0).then(|| format!("{throttled} rounds were dropped because throttling changed the speed of the card within them; lock its clocks lower with `nvidia-smi -lgc`.")));
    warnings.dedup();
    let card = monitor.filter(|_| on_gpu > 0).map(|monitor| monitor.state);
    Ok(Benchmark {
        schema: BENCH_SCHEMA.into(),
        function,
        margin: ratio::MARGIN,
        baseline: baseline?,
        candidate: candidate?,
        card,
        warnings,
        workloads,
        costs: None,
    })
}

fn wrong_answer(function: Function, batch: &Batch, output: &Output, rules: Rules) -> Option<String> {
    use rayon::prelude::*;
    (0..batch.rows()).into_par_iter().find_map_first(|row| {
        let params = batch.params[row];
        let truth = Truth::new(batch.row(row), params, params.temperature != 1.0, rules)?;
        let failures =
            functions::of(function).judge(Some(&truth), batch.vocab, output.row(row, batch.rows())).failures;
        failures.first().map(|failure| {
            format!("row {row} {}: expected {}, got {}", failure.symptom, failure.expected, failure.observed)
        })
    })
}
