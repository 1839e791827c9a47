use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::job::{self, Samplers, Selection, Settings};
use super::output::{Meter, say};
use crate::exit::Exit;
use crate::report::speed;
use crate::{bench, engines, json, limits};

pub(super) const NOT_WHILE_TRACING: &str = "nothing is timed with tracing on, since receipts cost time";
/// Logits in one timed batch: a gibibyte.
const MOST_LOGITS: usize = 1 << 28;

/// Time a baseline and a candidate. With no GPU, give CPU samplers' times and each CUDA kernel's resources
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  samplegate bench patches/exact.toml
  samplegate bench --baseline old.py --candidate new.py --batch 1,64 --vocab 131072")]
pub struct Args {
    #[command(flatten)]
    samplers: Samplers,
    /// Batch sizes, in place of the suite's
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = clap::value_parser!(u32).range(1..=4096))]
    batch: Vec<u32>,
    /// Vocabulary sizes, in place of the suite's
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = clap::value_parser!(u32).range(1..=limits::VOCAB as i64))]
    vocab: Vec<u32>,
    /// What to compile for where there is no GPU
    #[arg(long, value_name = "ARCH", default_value = "sm_120")]
    arch: String,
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
        ..bench::Setup::of(&job)
    };
    let largest =
        options.batches.iter().max().unwrap_or(&256) * options.vocabs.iter().max().unwrap_or(&262_144);
    ensure!(largest <= MOST_LOGITS, "a batch of {largest} logits is over the limit of {MOST_LOGITS}");
    let out = args.out.as_deref().map(crate::bundle::out::OutDir::reserve).transpose()?;

    let baseline = job.baseline.as_ref().context("name a --baseline")?;
    let (mut old, mut new) = (engines::open(baseline, &job.host)?, engines::open(&job.candidate, &job.host)?);
    let benchmark = {
        let progress = Meter::new();
        bench::run([(baseline, &mut old), (&job.candidate, &mut new)], &options, &|done, total, next| {
            progress.step(done, total, next)
        })?
    };
    let stored = json::pretty(&benchmark)?;
    say(if args.json { String::from_utf8_lossy(&stored).into_owned() } else { speed::text(&benchmark)? }
        .trim_end())?;
    if let Some(out) = out {
        out.write(&[("bench.json".to_owned(), stored)].into())?;
        out.publish()?;
    }
    let mut timings =
        benchmark.workloads.iter().flat_map(|workload| workload.baseline.iter().chain(&workload.candidate));
    Ok(if timings.any(|timing| timing.wrong_answer.is_some()) { Exit::Fail } else { Exit::Pass })
}
