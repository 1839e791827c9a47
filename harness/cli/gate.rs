use std::path::{Path, PathBuf};

use anyhow::Result;

use super::job::{self, Prepared, Samplers, Selection, Settings};
use super::output::{Meter, note, say};
use crate::bundle::out::OutDir;
use crate::exit::Exit;
use crate::report::terminal;
use crate::run::Session;
use crate::tree::Tree;
use crate::{bundle, json};

/// Judge a baseline and a candidate against the reference, and write a bundle
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  samplegate gate
  samplegate gate gate.toml --suite quick
  samplegate gate --baseline vllm:vllm-0.30.0.whl --patch fix.patch --must-fix forced
  samplegate gate --baseline old.py --candidate new.py --logits rows.npy")]
pub struct Args {
    #[command(flatten)]
    samplers: Samplers,
    /// Cases that must fail on the baseline and pass on the candidate
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    must_fix: Vec<String>,
    /// The bundle's folder, new or empty [default: results/<run id>]
    #[arg(long, value_name = "DIR")]
    pub(super) out: Option<PathBuf>,
    #[command(flatten)]
    pub(super) settings: Settings,
    #[command(flatten)]
    selection: Selection,
}

impl Args {
    pub(super) fn prepare(&self) -> Result<Prepared> {
        let mut prepared = job::gate(&self.samplers, &self.settings, &self.selection)?;
        prepared.job.policy.must_fix.extend(self.must_fix.iter().cloned());
        Ok(prepared)
    }
}

pub fn run(args: &Args) -> Result<Exit> {
    judge(&args.prepare()?, args.out.as_deref())
}

/// Runs a gate or an audit to its bundle. The workers have ended when it returns.
pub(super) fn judge(prepared: &Prepared, out: Option<&Path>) -> Result<Exit> {
    judge_into(prepared, out).map(|(exit, _)| exit)
}

/// As [`judge`], with the bundle's folder.
pub(super) fn judge_into(
    Prepared { job, provenance }: &Prepared,
    out: Option<&Path>,
) -> Result<(Exit, PathBuf)> {
    let out = out.map_or_else(OutDir::reserve_new, OutDir::reserve)?;
    let session = Session::open(job)?;
    session.device_memory()?.into_iter().for_each(note);
    let plan = session.plan.clone();
    out.write(&Tree::from([(bundle::PLAN.into(), json::pretty(&plan)?)]))?;
    let run = {
        let progress = Meter::new();
        session.run(&|done, total, next| progress.step(done, total, next))?
    };
    out.write(&bundle::assemble(job, provenance, &plan, &run)?)?;
    let folder = out.publish()?;
    say(format_args!(
        "{}\n\nBundle: {} (open report.html)",
        terminal::render(&run.results)?,
        folder.display()
    ))?;
    Ok((run.results.ruling.verdict.into(), folder))
}
