//! Every check that needs a GPU, each in a process of its own, with their evidence in one folder.

mod defects;
mod judge;
pub mod parts;
mod summary;

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use evidence::{Execution, matches};
pub use judge::COMPARISON;
use judge::Outcome;
use parts::{Evidence, Part};
use rustix::process::{Pid, Signal, kill_process};
use summary::{Entry, Summary};

use crate::cleanup::{Scratch, Supervised};
use crate::clock::{AwakeClock, TICK};
use crate::sampler::Host;
use crate::suite::Suite;
use crate::tree::{Tree, write_tree};
use crate::{json, setup, shipped};

const INPUTS: &str = "inputs";
/// The input file that holds the shipped sampler with all its patches applied.
pub const NEWEST: &str = "newest.cu";
/// The time that a terminated part gets to clean up before it is killed.
const GRACE: Duration = Duration::from_secs(5);

pub struct Check<'c> {
    pub host: &'c Host,
    /// The GPU, or the stand-in driver.
    pub execution: Execution,
    pub suite: Suite,
    /// Patterns of the parts to run. Empty for all.
    pub only: &'c [String],
    /// The limit for all the CUDA parts together.
    pub time_limit: Duration,
    /// The text of [`NEWEST`].
    pub newest: Vec<u8>,
}

impl Check<'_> {
    /// The summary is rewritten after each part, so a run that is cut short still leaves one.
    pub fn run(&self, out: &Path, tell: &dyn Fn(&str)) -> Result<Summary> {
        let parts = parts::all(self.suite, |engine| setup::has_modules(&self.host.python, &[engine]))?;
        for pattern in self.only {
            ensure!(
                parts.iter().any(|part| matches(pattern, &part.name)),
                "no part matches `{pattern}`; --list names them"
            );
        }
        let is_free = out.read_dir().map_or(!out.exists(), |mut entries| entries.next().is_none());
        ensure!(is_free, "{} is not an empty folder, and an earlier run is never overwritten", out.display());
        let mut inputs = inputs();
        inputs.insert(NEWEST.into(), self.newest.clone());
        write_tree(&inputs, &out.join(INPUTS))?;

        let entry = |part: &Part| Entry {
            name: part.name.clone(),
            command: format!("samplegate {}", self.arguments(part).join(" ")),
            seconds: 0,
            outcome: Outcome::not_run("The check ended before this part."),
        };
        let mut summary = Summary::new(&self.execution, parts.iter().map(entry).collect());
        let (lack, mut spent) = (std::cell::OnceCell::new(), Duration::ZERO);
        save(&mut summary, out)?;
        for (index, part) in parts.iter().enumerate() {
            let left =
                if part.is_of_an_engine() { Duration::MAX } else { self.time_limit.saturating_sub(spent) };
            let (outcome, took) = match () {
                () if !self.only.is_empty()
                    && !self.only.iter().any(|pattern| matches(pattern, &part.name)) =>
                {
                    (Outcome::not_run("--only leaves it out."), Duration::ZERO)
                }
                () if left.is_zero() => (self.out_of_time(), Duration::ZERO),
                () if part.is_of_an_engine()
                    && let Some(lack) = lack.get_or_init(|| self.lack_of_engines()) =>
                {
                    (Outcome::not_run(lack), Duration::ZERO)
                }
                () => {
                    tell(&format!("[{}/{}] {}", index + 1, parts.len(), part.name));
                    self.perform(part, out, left)?
                }
            };
            spent += took;
            (summary.parts[index].outcome, summary.parts[index].seconds) = (outcome, took.as_secs());
            save(&mut summary, out)?;
        }
        Ok(summary)
    }

    fn out_of_time(&self) -> Outcome {
        Outcome::not_run(format!(
            "The CUDA parts used up their {} s; raise --timeout.",
            self.time_limit.as_secs()
        ))
    }

    fn lack_of_engines(&self) -> Option<String> {
        let python = setup::for_engines(self.host).python;
        let lacking =
            ["torch", "triton"].into_iter().find(|module| !setup::has_modules(&python, &[module]))?;
        Some(format!("The Python has no {lacking}: name the server's with --python."))
    }

    fn arguments(&self, part: &Part) -> Vec<String> {
        // torch cannot use the stand-in driver, so with that driver the engines run on the executor.
        let device = if part.is_of_an_engine() && !self.execution.is_gpu() { "emulated" } else { "gpu" };
        let device = (!matches!(part.evidence, Evidence::Comparison)).then(|| format!("--device={device}"));
        part.arguments.iter().cloned().chain(device).chain([format!("--out=../{}", part.folder())]).collect()
    }

    fn perform(&self, part: &Part, out: &Path, limit: Duration) -> Result<(Outcome, Duration)> {
        let (folder, log, scratch) =
            (out.join(part.folder()), out.join(format!("{}.log", part.folder())), Scratch::new()?);
        let printed = File::create(&log).with_context(|| format!("cannot write {}", log.display()))?;
        let mut command = Command::new(&self.host.worker);
        command
            .args(self.arguments(part))
            .current_dir(out.join(INPUTS))
            .env("TMPDIR", std::path::absolute(scratch.path())?);
        if self.host.python_is_named {
            command.arg("--python").arg(&self.host.python);
        }
        command.stdin(Stdio::null()).stdout(printed.try_clone()?).stderr(printed);
        let (mut process, mut clock) = (Supervised::spawn(command)?, AwakeClock::start());
        let mut ends_within = |process: &mut Supervised, limit| {
            while process.child.try_wait()?.is_none() {
                if clock.elapsed() > limit {
                    return Ok(false);
                }
                std::thread::sleep(TICK / 4);
            }
            std::io::Result::Ok(true)
        };
        if !ends_within(&mut process, limit)? {
            kill_process(Pid::from_child(&process.child), Signal::TERM)?;
            ends_within(&mut process, limit + GRACE)?;
            return Ok((self.out_of_time(), clock.elapsed()));
        }
        let outcome = judge::judge(part.evidence, &folder).unwrap_or_else(|unread| {
            let printed = fs::read_to_string(&log).unwrap_or_default();
            let error = printed.rsplit_once("error: ").map(|(_, error)| error.trim().to_owned());
            Outcome::not_run(error.unwrap_or_else(|| format!("It left no evidence: {unread:#}")))
        });
        Ok((outcome, clock.elapsed()))
    }
}

/// The files that the parts' commands name.
pub fn inputs() -> Tree {
    shipped::top_level().map(|(name, text)| (name.into(), text.into())).collect()
}

fn save(summary: &mut Summary, out: &Path) -> Result<()> {
    summary.decide();
    let files = [("check.json", json::pretty(summary)?), ("summary.txt", summary.text().into_bytes())];
    files
        .into_iter()
        .try_for_each(|(name, bytes)| fs::write(out.join(name), bytes))
        .with_context(|| format!("cannot write in {}", out.display()))
}
