//! One case of the draw battery, on both samplers.

use anyhow::Result;
use evidence::verdict::label_tests;
use evidence::{DrawCase, DrawRun, DrawTest, Function, Options, PeerRules, TestResult, ThreadOrder};

use super::leg::can_call;
use super::record::Record;
use crate::call::{Call, Fault, Output, Trace};
use crate::checks::{harm, peers};
use crate::digest::Hasher;
use crate::draws::{Experiment, Fit, Partition, Tally, evaluate};
use crate::pair::Pair;
use crate::sampler::Sampler;

struct Drawing<'s, S> {
    sampler: &'s mut S,
    tally: Tally,
    hasher: Hasher,
    trace: Trace,
    fault: Option<Fault>,
}

impl<'s, S: Sampler> Drawing<'s, S> {
    fn new(sampler: &'s mut S, experiment: &Experiment) -> Self {
        Self {
            sampler,
            tally: Tally::new(experiment),
            hasher: Hasher::default(),
            trace: Trace::default(),
            fault: None,
        }
    }

    fn draw(&mut self, experiment: &Experiment, call: usize) -> Result<Vec<i64>> {
        if self.fault.is_some() {
            return Ok(Vec::new());
        }
        let batch = experiment.batch(&experiment.calls[call]);
        // The executor repeats itself exactly under one schedule, where a card's order varies.
        let is_hostile = experiment.repeats_at(call) && self.sampler.profile().execution.is_executor();
        let thread_order =
            if is_hostile { ThreadOrder::Shuffled(call as u32) } else { ThreadOrder::default() };
        // One draw a row may have a kernel of its own, which the catalogue seldom reaches.
        let checkers = experiment.draws_per_row == 1 && call == 0 || is_hostile;
        let sent =
            batch.fitted(self.sampler.profile().abilities_on(experiment.route.as_deref()), Function::Sample);
        let answer = self.sampler.call(Call {
            function: Function::Sample,
            batch: &sent,
            draws: experiment.draws_per_row,
            options: &Options {
                route: experiment.route.clone(),
                checkers,
                thread_order,
                multiprocessors: experiment.multiprocessors,
                ..Options::default()
            },
        })?;
        // What a race does under a hostile schedule is a finding about its place, and not about the draws.
        let is_explained = is_hostile && !answer.trace.hazards.is_empty();
        self.trace.absorb(answer.trace);
        let ids = match answer.output {
            _ if is_explained => self.tally.latest(batch.rows() * experiment.draws_per_row),
            output => {
                output.map(Output::into_ids).map_err(|fault| self.fault = Some(fault)).unwrap_or_default()
            }
        };
        self.tally.add(&ids);
        self.hasher.update(bytemuck::cast_slice::<i64, u8>(&ids));
        Ok(ids)
    }

    fn finish(self, experiment: &Experiment, record: &mut Record) -> (DrawRun, Vec<TestResult>) {
        record.add(&experiment.name, &self.trace);
        let mut run = DrawRun {
            outputs_sha256: self.hasher.hex(),
            activity: self.trace.activity,
            ..DrawRun::default()
        };
        if let Some(fault) = self.fault {
            run.fault = Some(fault.kind);
            run.peer_rules = PeerRules { kept_count: 0, cosine: 1, total_variation: 1 };
            return (run, vec![TestResult::new(true, 1.0, fault.detail); experiment.tests.len()]);
        }
        let draws = experiment.draws();
        run.bins = Fit::new(experiment, &self.tally, experiment.alpha).bins(Partition::Rank, draws as u64);
        // The peers' rules compare token by token, which takes many draws for each.
        if draws >= 200 * experiment.exact.ids().len() {
            let shares: Vec<_> = self.tally.counts.iter().map(|&count| count as f64 / draws as f64).collect();
            run.peer_rules.add(peers::by_distance(harm::between(&experiment.exact, &shares)));
        }
        (run, evaluate(experiment, &self.tally, experiment.alpha))
    }
}

pub fn run<S: Sampler + Send>(
    mut samplers: Pair<&mut S>,
    records: Pair<&mut Record>,
    experiment: &Experiment,
) -> Result<DrawCase> {
    let is_gate = samplers.baseline.is_some();
    samplers.baseline.take_if(|baseline| {
        !can_call(
            baseline.profile().abilities_on(experiment.route.as_deref()),
            Function::Sample,
            experiment.params.min_p > 0.0,
        )
    });
    let mut drawings = samplers.map(|sampler| Drawing::new(sampler, experiment));
    let mut changed = 0;
    for call in 0..experiment.calls.len() {
        let ids = drawings.as_mut().in_parallel(|drawing| drawing.draw(experiment, call))?;
        changed += ids.baseline.iter().flatten().zip(&ids.candidate).filter(|(old, new)| old != new).count();
    }
    let both_drew = drawings.baseline.as_ref().is_some_and(|baseline| baseline.fault.is_none())
        && drawings.candidate.fault.is_none();
    // A fault of the baseline alone could excuse the candidate or count as fixed, so it must come again.
    if let Some(first) =
        drawings.baseline.take_if(|old| old.fault.is_some() && drawings.candidate.fault.is_none())
    {
        first.sampler.restart();
        let again = drawings.baseline.insert(Drawing::new(first.sampler, experiment));
        (0..experiment.calls.len()).try_for_each(|call| again.draw(experiment, call).map(drop))?;
    }
    let Pair { baseline, candidate: (candidate, results) } =
        drawings.zip(records).map(|(drawing, record)| drawing.finish(experiment, record));
    let test = |(index, result): (usize, TestResult)| {
        let old = baseline.as_ref().map(|(_, results)| results[index].clone());
        let test = experiment.tests[index];
        DrawTest { name: test.name(), subject: test.subject(), label: None, baseline: old, candidate: result }
    };
    let mut case = DrawCase {
        inside_profile: None,
        name: experiment.name.clone(),
        vocab: experiment.row.len(),
        draws: experiment.draws(),
        margin: experiment.margin,
        alpha: experiment.alpha,
        changed_draws: both_drew.then_some(changed),
        tests: results.into_iter().enumerate().map(test).collect(),
        speculation: None,
        baseline: baseline.map(|(run, _)| run),
        candidate,
    };
    label_tests(std::slice::from_mut(&mut case), is_gate);
    Ok(case)
}
