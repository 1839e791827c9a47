//! Measures the executor on this CPU, with and without its checkers. These are not a GPU's times.
//!
//!     cargo run --release -p samplegate-ptx --example speed

use std::error::Error;
use std::time::{Duration, Instant};

use samplegate_ptx::{Card, Device, Launch, Module, Options};

const ROWS: u32 = 2;
/// A multiple of what a block of 1,024 threads loads in one step.
const LEN: u32 = 38 * 4096;
/// The best of many short runs is steady even on a busy machine.
const RUNS: usize = 200;

fn main() -> Result<(), Box<dyn Error>> {
    let module = Module::parse(include_str!("speed.ptx"))?;
    let mut device = Device::new(Card::default());
    let logits: Vec<u8> = (0..ROWS * LEN).flat_map(|index| (index as f32).sin().to_le_bytes()).collect();
    let (rows, out) = (device.memory.upload(&logits), device.memory.upload(&[0; 4 * ROWS as usize]));
    let launch = Launch::new([ROWS, 1, 1], [1024, 1, 1])
        .param(rows.to_le_bytes())
        .param(LEN.to_le_bytes())
        .param(out.to_le_bytes());

    for name in module.kernel_names() {
        let kernel = module.kernel(name)?;
        let (mut best, mut instructions) = ([Duration::MAX; 2], 0);
        for check in [false, true].repeat(RUNS) {
            let start = Instant::now();
            let report = device.launch(&kernel, &launch, &Options { check, ..Options::default() })?;
            best[usize::from(check)] = best[usize::from(check)].min(start.elapsed());
            assert!(report.fault.is_none() && report.hazards.is_empty(), "{report:?}");
            instructions = report.counts.thread_instructions;
        }
        let [plain, checked] = best.map(|time| time.as_secs_f64());
        let rate = instructions as f64 / plain / 1e9;
        println!(
            "{name}: {rate:.1} billion thread instructions a second; checking costs {:.1} times",
            checked / plain
        );
    }
    Ok(())
}
