use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use evidence::{Benchmark, CountScope};

use super::job::{self, Samplers, Selection, Settings};
use super::output::{Meter, say};
use crate::exit::Exit;
use crate::limits::BENCH_LOGITS;
use crate::report::{counts, speed};
use crate::sampler::Sampler;
use crate::{bench, engines, json, limits};

pub(super) const NOT_WHILE_TRACING: &str = "nothing is timed with tracing on, since receipts cost time";

/// Time a baseline and a candidate. With no GPU, kernels get instruction and memory counts in place of times
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  samplegate bench patches/exact.toml
  samplegate bench gate.toml --serving serving.toml
  samplegate bench --baseline old.py --candidate new.py --batch 1,64 --vocab 131072")]
pub struct Args {
    #[command(flatten)]
    samplers: Samplers,
    /// Batch sizes, in place of the suite's
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = clap::value_parser!(u32).range(1..=limits::BENCH_ROWS as i64))]
    batch: Vec<u32>,
    /// Vocabulary sizes, in place of the suite's
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = clap::value_parser!(u32).range(1..=limits::VOCAB as i64))]
    vocab: Vec<u32>,
    /// What to compile for where there is no GPU
    #[arg(long, value_name = "ARCH", default_value = "sm_120")]
    arch: String,
    /// Give the executor's counts even where there is a GPU
    #[arg(long)]
    counts: bool,
    /// Count nothing
    #[arg(long, conflicts_with_all = ["counts", "calls", "launches"])]
    no_counts: bool,
    /// Count only these calls: names, families or patterns with `*`
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    calls: Vec<String>,
    /// Print the counts of each launch, and not of each call
    #[arg(long)]
    launches: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Also write bench.json to this folder, new or empty
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    settings: Settings,
}

pub fn run(args: &Args) -> Result<Exit> {
    let job = job::gate(&args.samplers, &args.settings, &Selection::default())?.job;
    ensure!(!job.trace, NOT_WHILE_TRACING);
    let sizes = |given: &[u32]| given.iter().map(|&size| size as usize).collect::<Vec<_>>();
    let options = bench::Setup {
        batches: sizes(&args.batch),
        vocabs: sizes(&args.vocab),
        architecture: args.arch.clone(),
        prefers_served: true,
        ..bench::Setup::of(&job)
    };
    let (usual_batch, usual_vocab) = options.serving.as_ref().map_or((256, 262_144), |profile| {
        (bench::served_batches(profile, job.suite).into_iter().max().unwrap_or(1), profile.vocab)
    });
    let largest = options.batches.iter().max().unwrap_or(&usual_batch)
        * options.vocabs.iter().max().unwrap_or(&usual_vocab);
    ensure!(largest <= BENCH_LOGITS, "a batch of {largest} logits is over the limit of {BENCH_LOGITS}");
    let out = args.out.as_deref().map(crate::bundle::out::OutDir::reserve).transpose()?;

    let baseline = job.baseline.as_ref().context("name a --baseline")?;
    let (mut old, mut new) = (engines::open(baseline, &job.host)?, engines::open(&job.candidate, &job.host)?);
    let is_on_executor = [&old, &new].iter().any(|worker| worker.profile().execution.is_executor());
    let is_asked_for = args.counts || args.launches || !args.calls.is_empty() || job.policy.counts.is_some();
    let in_gate = job.policy.counts.as_ref().map(|limits| limits.scope.clone()).unwrap_or_default();
    let scope = (!args.no_counts && (is_on_executor || is_asked_for)).then(|| CountScope {
        batches: given_or(&options.batches, in_gate.batches),
        vocabs: given_or(&options.vocabs, in_gate.vocabs),
        calls: given_or(&args.calls, in_gate.calls),
    });
    if let Some(scope) = &scope {
        bench::counts::check_scope(
            scope,
            &options,
            [(baseline, old.profile()), (&job.candidate, new.profile())],
        )?;
    }
    let benchmark = {
        let progress = Meter::new();
        let contenders = [(baseline, &mut old), (&job.candidate, &mut new)];
        bench::with_counts(contenders, &options, scope.as_ref(), &|done, total, next| {
            progress.step(done, total, next)
        })?
    };
    let stored = json::pretty(&benchmark)?;
    say(if args.json {
        String::from_utf8_lossy(&stored).into_owned()
    } else {
        text(&benchmark, args.launches)?
    }
    .trim_end())?;
    if let Some(out) = out {
        out.write(&[("bench.json".to_owned(), stored)].into())?;
        out.publish()?;
    }
    let mut timings =
        benchmark.workloads.iter().flat_map(|workload| workload.baseline.iter().chain(&workload.candidate));
    let mut counted = benchmark.costs.iter().flat_map(|costs| &costs.calls);
    let is_wrong = timings.any(|timing| timing.wrong_answer.is_some())
        || counted.any(|call| call.newly_wrong().is_some());
    Ok(if is_wrong { Exit::Fail } else { Exit::Pass })
}

fn given_or<T: Clone>(given: &[T], otherwise: Vec<T>) -> Vec<T> {
    if given.is_empty() { otherwise } else { given.to_vec() }
}

fn text(benchmark: &Benchmark, by_launch: bool) -> Result<String> {
    let table = benchmark.costs.as_ref().map(if by_launch { counts::launches } else { counts::totals });
    Ok(table.map_or(String::new(), |table| format!("{table}\n")) + &speed::text(benchmark)?)
}
