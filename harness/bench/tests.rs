//! The benchmark under a fake clock.

use anyhow::Result;
use evidence::{Benchmark, Cache, Findings, Function, Policy, Speed, Verdict, verdict};
use rand::Rng;

use super::{Setup, ratio, rounds};
use crate::call::{Answer, Batch, Call, Output};
use crate::digest::seeded_rng;
use crate::engines::reference::{self, Exact};
use crate::sampler::{Device, Host, Profile, Sampler, Staged, Timer};
use crate::source::Source;
use crate::suite::Suite;

/// The reference, with times that are made up.
struct Fake {
    reference: Exact,
    clock: Box<dyn FnMut() -> f64>,
    staged: Option<Batch>,
    is_lazy: bool,
}

fn fake(microseconds: f64, noise: f64) -> Fake {
    let mut rng = seeded_rng(microseconds.to_bits(), "clock");
    let clock = move || microseconds * (1.0 + noise * f64::from(rng.next_u32()) / f64::from(u32::MAX));
    Fake { reference: Exact::default(), clock: Box::new(clock), staged: None, is_lazy: false }
}

impl Sampler for Fake {
    fn profile(&self) -> &Profile {
        self.reference.profile()
    }

    fn call(&mut self, call: Call) -> Result<Answer> {
        self.reference.call(call)
    }
}

impl Timer for Fake {
    fn stage(&mut self, batch: &Batch, _: Function) -> Result<Staged> {
        self.staged = Some(batch.clone());
        Ok(Staged { peak_bytes: Some(3 << 20), ..Staged::default() })
    }

    fn time(&mut self, _: Cache) -> Result<f64> {
        Ok((self.clock)())
    }

    fn timed_output(&mut self) -> Result<Output> {
        let batch = self.staged.take().unwrap();
        let call = Call { function: Function::Mask, batch: &batch, draws: 0, options: &Default::default() };
        Ok(if self.is_lazy { Output::Floats(batch.logits.clone()) } else { self.call(call)?.output.unwrap() })
    }
}

fn benchmark(mut baseline: Fake, mut candidate: Fake) -> Benchmark {
    let host = Host::new(Device::Emulated, None).unwrap();
    let source = Source::compiled_in(reference::NAME);
    let options = Setup {
        suite: Suite::Full,
        seed: 0,
        host,
        strict: false,
        batches: vec![2],
        vocabs: vec![500],
        architecture: String::new(),
        is_timed: true,
        serving: None,
        prefers_served: false,
    };
    super::run([(&source, &mut baseline), (&source, &mut candidate)], &options, &|_, _, _| {}).unwrap()
}

#[test]
fn a_comparison_only_leaves_ambiguous_on_evidence() {
    let findings = |microseconds, noise| -> Vec<_> {
        benchmark(fake(100.0, noise), fake(microseconds, noise))
            .workloads
            .iter()
            .map(|workload| workload.ratio.unwrap().finding)
            .collect()
    };
    assert_eq!(findings(50.0, 0.1), [Speed::Faster; 6]);
    assert_eq!(findings(120.0, 0.1), [Speed::Slower; 6]);
    assert_eq!(findings(100.5, 0.01), [Speed::Same; 6]);
    assert_eq!(findings(100.5, 3.0), [Speed::Ambiguous; 6]);
    assert_eq!(ratio::paired(&[1.0; 5], &[9.0; 5]).unwrap().finding, Speed::Ambiguous);
}

#[test]
fn the_interval_covers_the_true_ratio_as_often_as_it_says() {
    let (mut old, mut new) = (fake(1.0, 0.5), fake(2.0, 0.5));
    let covers = |_: &_| {
        let [old, new] =
            [&mut old, &mut new].map(|timer| (0..31).map(|_| (timer.clock)()).collect::<Vec<_>>());
        let [low, high] = ratio::paired(&old, &new).unwrap().interval.unwrap();
        (low..=high).contains(&2.0)
    };
    assert!((1900..1980).contains(&(0..2000).filter(covers).count()));
}

#[test]
fn the_order_is_random_and_only_rounds_in_which_a_capped_clock_moves_are_dropped() {
    let ticks = std::rc::Rc::new(std::cell::Cell::new(0));
    let ticking = || {
        let ticks = ticks.clone();
        Fake { clock: Box::new(move || f64::from(ticks.replace(ticks.get() + 1))), ..fake(0.0, 0.0) }
    };
    // Always at its cap, and the clock sags in every fourth round.
    let mut read_card = || rounds::Reading {
        clock_mhz: Some(if ticks.get() % 8 == 7 { 1500 } else { 1800 - 15 * (ticks.get() % 2) as u32 }),
        is_capped: true,
        is_braked: false,
    };
    let samples = rounds::interleave(
        &mut [&mut ticking(), &mut ticking()],
        Cache::Hot,
        60,
        &mut seeded_rng(0, ""),
        &mut read_card,
    )
    .unwrap();
    assert_eq!((samples.times[0].len(), samples.throttled), (60, 20));
    assert!(samples.times.iter().flatten().all(|tick| tick % 8.0 < 6.0));
    assert!((20..40).contains(
        &samples.times[0].iter().zip(&samples.times[1]).filter(|(first, second)| first < second).count()
    ));
}

#[test]
fn a_gate_holds_time_memory_and_the_timed_answer() {
    let example = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("results/example/results.json");
    let passing: Findings = crate::json::read(&example).unwrap();
    let verdict = |speed, max_slowdown, max_peak_mib| {
        let policy = Policy { max_slowdown, max_peak_mib, ..passing.policy.clone() };
        verdict::decide(&Findings { speed, policy, ..passing.clone() }).verdict
    };
    let against = |candidate| Some(benchmark(fake(100.0, 0.01), candidate));
    assert_eq!(verdict(against(fake(104.0, 0.01)), Some(1.1), Some(4.0)), Verdict::Pass);
    assert_eq!(verdict(against(fake(120.0, 0.01)), Some(1.1), None), Verdict::Fail);
    assert_eq!(verdict(against(fake(104.0, 0.01)), None, Some(2.0)), Verdict::Fail);
    assert_eq!(verdict(against(Fake { is_lazy: true, ..fake(1.0, 0.01) }), Some(1.1), None), Verdict::Fail);
    assert_eq!(verdict(against(fake(100.1, 0.2)), Some(1.1), None), Verdict::Inconclusive);
    assert_eq!(verdict(None, Some(1.1), None), Verdict::Inconclusive);
}
