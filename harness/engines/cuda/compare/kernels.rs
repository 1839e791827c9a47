//! Runs each launch of a sampler from the same memory on the GPU and on the executor, and compares the results.
//!
//! Scratch may legitimately differ, through approximate instructions and the order of atomics. Where it does, the
//! executor finishes the call from each side's memory, and the two final answers are compared.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use evidence::{Function, Options, Rules, ThreadOrder};

use super::super::Program;
use super::super::abi::{Arguments, Launch};
use super::super::backend::{Attempt, Backend};
use super::super::executor::Executor;
use super::super::gpu::Gpu;
use super::super::nvrtc::Nvrtc;
use super::super::staging::{Staging, read};
use crate::call::{Batch, Output};
use crate::cases::{self, Size};
use crate::checks::Truth;
use crate::comparison::Comparison;
use crate::digest::sha256;
use crate::functions;
use crate::sampler::Host;
use crate::sampler::card::Card;
use crate::source::Source;
use crate::suite::Suite;

const DRAWS: usize = 64;
/// The share of draws that may differ. An ulp of error in the mass changes far fewer, and a wrong generator changes
/// most.
const MOVED_DRAWS: f64 = 0.02;

type Memory = Vec<Vec<u8>>;

struct Side<'d> {
    device: &'d mut dyn Backend,
    staging: Staging,
}

impl Side<'_> {
    fn memory(&mut self) -> Attempt<Memory> {
        self.staging.writable().map(|buffer| read(self.device, buffer.address, buffer.bytes)).collect()
    }

    fn run(&mut self, from: &Memory, launches: &[Launch]) -> Attempt {
        for (buffer, bytes) in self.staging.writable().zip(from) {
            self.device.upload(buffer.address, bytes)?;
        }
        let call = self.staging.call;
        launches.iter().try_for_each(|launch| {
            self.device.launch(launch, Arguments { step: launch.step, ..call }, 0, ThreadOrder::Forward)
        })
    }

    fn finish(&mut self, from: &Memory, launches: &[Launch], batch: &Batch) -> Attempt<Output> {
        self.run(from, launches)?;
        self.staging.read_output(self.device, batch)
    }
}

#[derive(Default)]
struct Tally {
    launches: usize,
    /// The launches after which both sides' memory was identical.
    identical: usize,
}

pub fn compare(source: &Source, card: &Card, suite: Suite, host: &Host) -> Result<Comparison> {
    let program = Program::read(source)?;
    let nvrtc = Nvrtc::find(program.needs(card.limits.architecture(), Some(card.cuda.0)), host)?;
    let (mut executor, mut gpu) =
        (Executor::load(&program, &nvrtc, card.limits)?.0, Gpu::load(&program, host)?.0);
    let (rules, abilities) =
        (Rules { semantics: program.directives.semantics, strict: false }, program.directives.abilities);
    let mut tallies: BTreeMap<_, _> =
        program.kernels.keys().map(|name| (name.clone(), Tally::default())).collect();
    let mut found = Comparison::new(card.execution(), "launches");
    let (enough, most_logits) = (suite.pick(4, 48, 200), suite.pick(1 << 19, 1 << 20, 1 << 22));

    let mut cases = cases::catalogue(Size::Standard, rules.semantics);
    cases.retain(|case| case.rows * case.vocab <= most_logits && !case.needs_min_p);
    // Sorting by hash shuffles the cases, so that each kernel's launches come from many families.
    cases.sort_by_cached_key(|case| sha256(&case.name));
    for (index, case) in cases.iter().enumerate() {
        let function = if abilities.sample && (index % 2 == 0 || !abilities.mask) {
            Function::Sample
        } else {
            Function::Mask
        };
        let (mut batch, draws) = (case.batch(0)?, if function == Function::Sample { DRAWS } else { 0 });
        batch.apply_temperature();
        let claim = case.recipe.options.multiprocessors.map(|count| count.min(card.limits.sm_count));
        let options = &Options { multiprocessors: claim, ..Options::default() };
        let staging =
            Staging::new(&mut executor, &batch, draws, options).with_context(|| case.name.clone())?;
        let is_due =
            |launch: &Launch| tallies.get(&launch.kernel()).is_some_and(|tally| tally.launches < enough);
        if !staging.launches.iter().any(is_due) || !(0..batch.rows()).all(|row| batch.is_defined(row)) {
            continue;
        }
        let compared = Staging::new(&mut gpu, &batch, draws, options).and_then(|theirs| {
            let sides = [Side { device: &mut executor, staging }, Side { device: &mut gpu, staging: theirs }];
            in_step(sides, &batch, &mut tallies, |ours, theirs| {
                disagreement(function, &batch, rules, ours, theirs)
            })
        });
        match compared {
            Ok(difference) => {
                found.differences.extend(difference.map(|what| format!("In {}, {what}.", case.name)))
            }
            Err(fault) => {
                found.fault(&case.name, &fault);
                break;
            }
        }
    }
    for (name, Tally { launches, identical }) in tallies {
        found.compared += launches;
        match launches {
            0 => found.left_out.push(format!("No case launched {name}.")),
            _ => found.notes.push(format!("{name}: {identical} of {launches} launches left the same bytes.")),
        }
    }
    Ok(found)
}

/// Runs a call on both sides in lockstep, and describes the first launch that changes the answer.
fn in_step(
    [mut ours, mut theirs]: [Side; 2],
    batch: &Batch,
    tallies: &mut BTreeMap<String, Tally>,
    disagreement: impl Fn(&Output, &Output) -> Option<String>,
) -> Attempt<Option<String>> {
    let mut count = |kernel: String, is_identical: bool| {
        let tally = tallies.entry(kernel).or_default();
        (tally.launches, tally.identical) = (tally.launches + 1, tally.identical + usize::from(is_identical));
    };
    let plan = |side: &Side| {
        (side.staging.scratch_bytes, bytemuck::cast_slice::<_, u8>(&side.staging.launches).to_vec())
    };
    count("plan".into(), plan(&ours) == plan(&theirs));
    if plan(&ours) != plan(&theirs) {
        return Ok(Some("the launch plan differs on the card".into()));
    }
    let (launches, mut before) = (ours.staging.launches.clone(), theirs.memory()?);
    for (index, launch) in launches.iter().enumerate() {
        let after = |side: &mut Side| side.run(&before, &[*launch]).and_then(|()| side.memory());
        let (expected, found) = (after(&mut ours)?, after(&mut theirs)?);
        count(launch.kernel(), expected == found);
        if expected != found {
            let rest = &launches[index + 1..];
            let answer = ours.finish(&expected, rest, batch)?;
            let what = match ours.finish(&found, rest, batch) {
                Ok(other) => disagreement(&answer, &other),
                Err(fault) => Some(format!("a later launch faults ({fault})")),
            };
            if let Some(what) = what {
                return Ok(Some(format!("after the card's {}, {what}", launch.kernel())));
            }
        }
        before = found;
    }
    Ok(None)
}

/// Describes a difference that rounding cannot explain: a wrong row on either side, or too many changed draws.
fn disagreement(
    function: Function,
    batch: &Batch,
    rules: Rules,
    ours: &Output,
    theirs: &Output,
) -> Option<String> {
    if let (Output::Ids(ours), Output::Ids(theirs)) = (ours, theirs) {
        let moved = ours.iter().zip(theirs).filter(|(one, other)| one != other).count();
        if moved as f64 > MOVED_DRAWS * ours.len() as f64 {
            return Some(format!("{moved} of {} draws differ", ours.len()));
        }
    }
    (0..batch.rows()).find_map(|row| {
        let answers = [ours, theirs].map(|output| output.row(row, batch.rows()));
        let truth = (answers[0] != answers[1])
            .then(|| Truth::new(batch.row(row), batch.params[row], false, rules))?;
        let judge =
            |answer| functions::of(function).judge(truth.as_ref(), batch.vocab, answer).failures.pop();
        match answers.map(judge) {
            [_, Some(failure)] => Some(format!("row {row} {}", failure.symptom)),
            [Some(failure), _] => {
                Some(format!("row {row} is right, where on the executor it {}", failure.symptom))
            }
            [None, None] => None,
        }
    })
}
