//! What the executor counts during a call of each sampler. docs/counts.md says what that is, and what it is not.

mod calls;

use anyhow::{Result, ensure};
use calls::{Rows, Way};
use evidence::{
    Benchmark, Contender, Costs, CountScope, Counted, CountedCall, Execution, FaultKind, Options, Rules,
    matches,
};
use samplegate_ptx::Card;

use super::{Setup, wrong_answer};
use crate::call::{Batch, Call, NotRun};
use crate::engines;
use crate::progress::Progress;
use crate::sampler::worker::Worker;
use crate::sampler::{Device, Host, Profile, Sampler};
use crate::source::Source;
use crate::text::some_of;

/// Adds the costs, where either sampler can run on the executor. The baseline comes first.
pub fn add(
    benchmark: &mut Benchmark,
    contenders: [(&Source, &mut Worker); 2],
    scope: &CountScope,
    setup: &Setup,
    progress: Progress,
) -> Result<()> {
    // A card counts nothing, so a sampler that runs on one is opened once more, off it.
    let off_card = Host { device: Device::Emulated, ..setup.host.clone() };
    let mut twins = contenders.each_ref().map(|(source, worker)| {
        let is_on_card = matches!(worker.profile().execution, Execution::Gpu { .. } | Execution::StandIn);
        is_on_card.then(|| engines::open(source, &off_card))
    });
    let is_one_engine = contenders[0].0.engine == contenders[1].0.engine;
    let ([(_, old), (_, new)], [old_twin, new_twin]) = (contenders, &mut twins);
    let mut sides =
        [Side::new(old, old_twin, &benchmark.baseline), Side::new(new, new_twin, &benchmark.candidate)];
    if sides.iter().all(|side| side.obstacle.is_some()) {
        let cause = sides[1].obstacle.as_deref().unwrap_or_default();
        benchmark.warnings.push(format!("Nothing is counted: the candidate {cause}."));
        return Ok(());
    }

    let ways =
        calls::ways(sides.each_ref().map(|side| side.worker.profile()), is_one_engine, setup.only_served());
    let is_picked = |rows: Rows, way: &Way| {
        scope.calls.is_empty() || scope.calls.iter().any(|pattern| matches(pattern, &name(rows, way)))
    };
    let picked: Vec<(Rows, Vec<&Way>)> = calls::rows(scope, setup.suite, setup.only_served())
        .into_iter()
        .map(|rows| (rows, ways.iter().filter(|way| is_picked(rows, way)).collect()))
        .collect();
    let total = picked.iter().map(|(_, ways)| ways.len()).sum();

    let mut calls = Vec::new();
    for (rows, ways) in picked.into_iter().filter(|(_, ways)| !ways.is_empty()) {
        let mut batch = rows.batch(setup.seed);
        for way in ways {
            progress(calls.len(), total, &format!("counting {}, {} rows", way.filter, rows.kind));
            batch.params.fill(way.params.with_top_k(way.params.top_k.min(rows.vocab as u32)));
            let [old, new] = &mut sides;
            let (old, new) = std::thread::scope(|threads| {
                let old = threads.spawn(|| old.count(&batch, way, setup));
                let new = new.count(&batch, way, setup);
                (old.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), new)
            });
            calls.push(described(rows, way, [old?, new?]));
        }
    }
    let Card { name, sm_count, threads_per_sm, .. } = setup.host.card;
    benchmark.costs = Some(Costs {
        card: name.into(),
        multiprocessors: sm_count,
        threads_per_multiprocessor: threads_per_sm,
        calls,
    });
    Ok(())
}

/// Refuses a pattern that picks no call, before anything has run. The baseline comes first.
pub fn check_scope(scope: &CountScope, setup: &Setup, samplers: [(&Source, &Profile); 2]) -> Result<()> {
    let [(old_source, old), (new_source, new)] = samplers;
    let (ways, rows) = (
        calls::ways([old, new], old_source.engine == new_source.engine, setup.only_served()),
        calls::rows(scope, setup.suite, setup.only_served()),
    );
    let names: Vec<_> = ways.iter().flat_map(|way| rows.iter().map(move |&rows| name(rows, way))).collect();
    for pattern in &scope.calls {
        ensure!(
            names.iter().any(|name| matches(pattern, name)),
            "no counted call matches `{pattern}`; they are {}",
            some_of(&names)
        );
    }
    Ok(())
}

fn name(rows: Rows, way: &Way) -> String {
    described(rows, way, [(); 2].map(|()| Counted::Not(String::new()))).name()
}

fn described(
    Rows { kind, batch, vocab }: Rows,
    way: &Way,
    [baseline, candidate]: [Counted; 2],
) -> CountedCall {
    let (route, filter, rows) = (way.route.clone(), way.filter.clone(), kind.into());
    CountedCall { route, function: way.function, filter, rows, batch, vocab, baseline, candidate }
}

struct Side<'s> {
    worker: &'s mut Worker,
    contender: &'s Contender,
    /// Why none of its calls is counted from now on, as a clause whose subject is the sampler.
    obstacle: Option<String>,
}

impl<'s> Side<'s> {
    fn new(own: &'s mut Worker, twin: &'s mut Option<Result<Worker>>, contender: &'s Contender) -> Self {
        let worker = match twin {
            None => own,
            Some(Ok(twin)) => twin,
            Some(Err(error)) => {
                let obstacle = Some(format!("does not load on the executor: {}", error.root_cause()));
                return Self { worker: own, contender, obstacle };
            }
        };
        let is_countable = worker.profile().execution.is_executor();
        let obstacle = (!is_countable).then(|| "does not run on the PTX executor".into());
        Self { worker, contender, obstacle }
    }

    fn count(&mut self, batch: &Batch, way: &Way, setup: &Setup) -> Result<Counted> {
        if let Some(obstacle) = &self.obstacle {
            return Ok(Counted::Not(obstacle.clone()));
        }
        let (card, function) = (setup.host.card, way.function);
        let route = calls::taken(self.worker.profile(), way.route.as_deref());
        let (abilities, semantics) = self.worker.profile().on_route(route).unwrap_or_default();
        let scaled = (!abilities.takes_temperature(function) && way.params.temperature != 1.0).then(|| {
            let mut scaled = batch.clone();
            scaled.apply_temperature();
            scaled
        });
        let batch = scaled.as_ref().unwrap_or(batch);
        let options = Options {
            counted: true,
            // Left open, an adapter may claim fewer, to spare the executor.
            multiprocessors: Some(card.sm_count),
            route: route.map(String::from),
            ..Options::default()
        };
        let answer = match self.worker.call(Call { function, batch, draws: 1, options: &options }) {
            Ok(answer) => answer,
            Err(error) => return Ok(Counted::Not(format!("did not run: {}", error.downcast::<NotRun>()?))),
        };
        let output = match answer.output {
            Ok(output) => output,
            Err(fault) => {
                // Each further hang would cost a whole time limit.
                self.obstacle = (fault.kind == FaultKind::Hang).then(|| "hung in an earlier call".into());
                let cause = fault.detail.lines().next_back().unwrap_or_default().trim_end_matches('.');
                return Ok(Counted::Not(format!("gave no answer: {cause}")));
            }
        };

        let mut cost = answer.trace.cost;
        if self.contender.architecture == Some(format!("sm_{}", card.architecture())) {
            for launch in &mut cost.launches {
                let registers = self.contender.kernels.get(&launch.kernel).map(|taken| taken.registers);
                let most = registers.map(|registers| Card::blocks_by_registers(launch.threads, registers));
                launch.resident_blocks = launch.resident_blocks.min(most.unwrap_or(u32::MAX));
            }
        }
        let rules = Rules { semantics, strict: setup.strict };
        Ok(Counted::Answered { cost, wrong_answer: wrong_answer(function, batch, &output, rules) })
    }
}
