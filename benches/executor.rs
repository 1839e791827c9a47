//! Times one row of sampler.cu on the PTX executor, with and without the checkers, and on the C++ emulator.
//! It needs NVRTC.

use std::time::Instant;

use evidence::{Execution, Function, Options};
use samplegate::internals::{Batch, Call, Device, Dice, Host, Sampler, open, seeded_rng, shipped_sampler};
use samplegate_reference::Params;

const VOCAB: usize = 154_856;
const ROUNDS: usize = 21;

fn main() -> anyhow::Result<()> {
    let worker = |device| {
        open(
            &shipped_sampler()?,
            &Host { worker: env!("CARGO_BIN_EXE_samplegate").into(), ..Host::new(device, None)? },
        )
    };
    let mut workers = [worker(Device::Cpp)?, worker(Device::Emulated)?];
    let has_nvrtc = matches!(workers[1].profile().execution, Execution::Executor { .. });
    anyhow::ensure!(has_nvrtc, "there is no NVRTC: run `samplegate setup`");
    let mut dice = Dice::new(seeded_rng(0, "executor"), VOCAB, Default::default());
    let (top_k, top_p) = (Params::OFF.with_top_k(50), Params::OFF.with_top_p(0.95));
    println!(
        "Medians of {ROUNDS} interleaved rounds on one CPU core, at V = {VOCAB}. They say nothing of a GPU."
    );
    for (name, params) in [("top-p", top_p), ("top-k", top_k), ("both", top_k.with_top_p(0.95))] {
        let mut times = [const { Vec::new() }; 3];
        for _ in 0..ROUNDS {
            // A new row each time, since the executor memoises launches.
            let batch = &Batch::single(&dice.normal(0.0, 1.0), params, 0);
            for (times, (worker, checkers)) in times.iter_mut().zip([(0, false), (1, false), (1, true)]) {
                // The same number of SMs, so that both cut the row into the same slices.
                let options = &Options { checkers, multiprocessors: Some(188), ..Options::default() };
                let started = Instant::now();
                workers[worker].call(Call { function: Function::Mask, batch, draws: 0, options })?.output?;
                times.push(started.elapsed());
            }
        }
        let [emulator, executor, checked] =
            times.map(|mut times| 1e3 * times.select_nth_unstable(ROUNDS / 2).1.as_secs_f64());
        println!(
            "{name:5}  C++ emulator {emulator:5.1} ms  executor {executor:5.1} ms, {:.2} times as fast  checkers cost {:.2} times",
            emulator / executor,
            checked / executor
        );
    }
    Ok(())
}
