//! The reference beside its peers, and the judge beside the reference. The ratios come last.

use std::hint::black_box;
use std::path::Path;
use std::time::Duration;

use candle_core::{Device, Tensor};
use candle_transformers::generation::{LogitsProcessor, Sampling};
use criterion::Criterion;
use samplegate::internals::{Dice, Rules, Truth, judge, models, seeded_rng};
use samplegate_reference::{Params, Semantics, cut, weights};

const VOCAB: usize = 154_856;
const FILTERS: [(&str, Params); 2] =
    [("top-p", Params::OFF.with_top_p(0.95)), ("top-k-top-p", Params::OFF.with_top_k(50).with_top_p(0.95))];

fn rows() -> Vec<(String, Vec<f32>)> {
    let dice = |vocab| Dice::new(seeded_rng(0, "bench"), vocab, Semantics::default());
    let bf16 = |row: &[f32]| row.iter().map(|&logit| half::bf16::from_f32(logit).to_f32()).collect();
    let made = [
        ("normal", dice(VOCAB).normal(0.0, 1.0)),
        ("bf16", bf16(&dice(VOCAB).normal(0.0, 1.0))),
        ("ties", dice(VOCAB).levels()),
        ("equal", vec![0.5; VOCAB]),
        ("normal-x10", dice(10 * VOCAB).normal(0.0, 1.0)),
    ];
    let mut rows = Vec::from(made.map(|(name, row)| (name.to_owned(), row)));
    for (model, own) in models() {
        rows.extend(own.iter().enumerate().map(|(at, row)| (format!("{model}-bf16-{at}"), bf16(row))));
    }
    rows
}

fn measure(criterion: &mut Criterion) {
    for (name, row) in rows() {
        for (filter, params) in FILTERS {
            let mut group = criterion.benchmark_group(format!("{name}-{filter}"));
            let semantics = Semantics::default();
            group.bench_function("reference", |bench| {
                bench.iter(|| cut(black_box(&row), &params, &semantics))
            });
            if row.len() > VOCAB {
                continue;
            }
            let (p, temperature) = (0.95, 1.0);
            let sampling = if filter == "top-p" {
                Sampling::TopP { p, temperature }
            } else {
                Sampling::TopKThenTopP { k: 50, p, temperature }
            };
            let (mut candle, tensor) =
                (LogitsProcessor::from_sampling(0, sampling), Tensor::new(&row[..], &Device::Cpu).unwrap());
            group.bench_function("candle", |bench| bench.iter(|| candle.sample(black_box(&tensor))));

            let mut outputs = [row.clone(), row.clone()];
            outputs.iter_mut().for_each(|output| cut(&row, &params, &semantics).unwrap().mask(output));
            let judge_both = || {
                let truth = Truth::new(black_box(&row), params, false, Rules::default()).unwrap();
                outputs.iter().for_each(|output| assert!(judge(&truth, output).failures.is_empty()));
            };
            group.bench_function("judge", |bench| bench.iter(judge_both));
            if filter == "top-p" {
                let (max, mut out) = (row.iter().copied().fold(f32::MIN, f32::max), vec![0.0; row.len()]);
                group.bench_function("exp-sum", |bench| {
                    bench.iter(|| weights(black_box(&row), max, &mut out))
                });
            }
        }
    }
}

fn print_ratios(folder: &Path) {
    let median = |group: &str, function: &str| {
        let stored = std::fs::read(folder.join(group).join(function).join("new/estimates.json")).ok()?;
        serde_json::from_slice::<serde_json::Value>(&stored).ok()?["median"]["point_estimate"].as_f64()
    };
    println!(
        "{:28}{:>14}{:>14}{:>14}{:>14}",
        "", "reference µs", "candle / it", "it / exp-sum", "judge / it"
    );
    for group in rows().iter().flat_map(|(name, _)| FILTERS.map(|(filter, _)| format!("{name}-{filter}"))) {
        let Some(own) = median(&group, "reference") else { continue };
        let over = |function| median(&group, function).map(|time| time / own);
        let cells = [Some(own / 1e3), over("candle"), over("exp-sum").map(f64::recip), over("judge")];
        println!(
            "{group:28}{}",
            cells.map(|cell| cell.map_or(format!("{:>14}", "-"), |cell| format!("{cell:14.1}"))).concat()
        );
    }
}

fn main() {
    // A folder of its own, so that every ratio is of times from this run.
    let folder = tempfile::tempdir().unwrap();
    let criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1));
    measure(&mut criterion.sample_size(30).output_directory(folder.path()).configure_from_args());
    print_ratios(folder.path());
}
