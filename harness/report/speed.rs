//! A benchmark as tables.

use std::fmt::Write;

use evidence::{Benchmark, Contender, Timing, Workload};

use super::counts;
use super::table::Table;
use crate::text::{figure, printable};

/// None where nothing has a time.
pub fn times(benchmark: &Benchmark) -> Option<Table> {
    let median = |timing: &Option<Timing>| timing.as_ref()?.median_microseconds;
    let shown = |value: Option<f64>| value.map_or("-".into(), figure);
    let row = |workload: &Workload| {
        let candidate = median(&workload.candidate);
        let finding =
            workload.ratio.map_or("-".into(), |ratio| format!("{:?}", ratio.finding).to_lowercase());
        vec![
            workload.name(),
            shown(median(&workload.baseline)),
            shown(candidate),
            shown(workload.ratio.map(|ratio| ratio.median)),
            workload
                .ratio
                .and_then(|ratio| ratio.interval)
                .map_or("-".into(), |[low, high]| format!("{} to {}", figure(low), figure(high))),
            finding,
            shown(candidate.zip(workload.floor_microseconds).map(|(time, floor)| time / floor)),
            shown(
                workload
                    .candidate
                    .as_ref()
                    .and_then(|timing| timing.peak_bytes)
                    .map(|bytes| bytes as f64 / f64::from(1 << 20)),
            ),
        ]
    };
    let header = [
        "workload",
        "baseline µs",
        "candidate µs",
        "ratio",
        "95% interval",
        "finding",
        "× floor",
        "peak MiB",
    ];
    let is_timed = benchmark
        .workloads
        .iter()
        .any(|workload| median(&workload.baseline).or(median(&workload.candidate)).is_some());
    is_timed.then(|| Table::new(&header, benchmark.workloads.iter().map(row)))
}

fn sides(benchmark: &Benchmark) -> [(&'static str, &Contender); 2] {
    [("baseline", &benchmark.baseline), ("candidate", &benchmark.candidate)]
}

/// What each kernel takes, and how often one row's call launches it.
pub fn kernels(benchmark: &Benchmark) -> Option<Table> {
    let mut rows = Vec::new();
    for (side, contender) in sides(benchmark) {
        let names: std::collections::BTreeSet<_> = contender
            .kernels
            .keys()
            .chain(contender.launches.values().flat_map(|counts| counts.keys()))
            .collect();
        for name in names {
            let mut row = vec![side.to_owned(), name.clone()];
            row.extend(["top-p", "top-k", "top-k-top-p"].map(|call| {
                contender.launches.get(call).and_then(|counts| counts.get(name)).unwrap_or(&0).to_string()
            }));
            row.push(contender.architecture.clone().unwrap_or("-".into()));
            let resources = contender.kernels.get(name).map(|taken| {
                [taken.registers, taken.shared_bytes, taken.spill_bytes].map(|number| number.to_string())
            });
            row.extend(resources.unwrap_or(["-"; 3].map(String::from)));
            rows.push(row);
        }
    }
    let header = [
        "sampler",
        "kernel",
        "launches: top-p",
        "top-k",
        "both",
        "target",
        "registers",
        "shared bytes",
        "spill bytes",
    ];
    (!rows.is_empty()).then(|| Table::new(&header, rows))
}

/// Where it ran, and what to beware of.
pub fn notes(benchmark: &Benchmark) -> Vec<String> {
    let mut notes: Vec<_> = sides(benchmark)
        .map(|(side, contender)| format!("The {side} is {}. {}.", contender.name, contender.execution))
        .into();
    notes.extend(benchmark.card.as_ref().map(|card| {
        let clock =
            card.sm_clock_mhz.map_or("an unknown clock".into(), |[low, high]| format!("{low} to {high} MHz"));
        let throttling = if card.throttling.is_empty() { "none".into() } else { card.throttling.join(", ") };
        format!("{}, driver {}, at {clock}; throttling: {throttling}.", card.name, card.driver)
    }));
    notes.extend(benchmark.warnings.iter().cloned());
    notes.extend(benchmark.costs.iter().flat_map(counts::notes));
    for workload in &benchmark.workloads {
        for (side, timing) in [("baseline", &workload.baseline), ("candidate", &workload.candidate)] {
            let wrong = timing.as_ref().and_then(|timing| timing.wrong_answer.as_ref());
            notes.extend(
                wrong.map(|cause| {
                    format!("The {side}'s timed answer is wrong in {}: {cause}.", workload.name())
                }),
            );
        }
    }
    notes
}

pub fn text(benchmark: &Benchmark) -> Result<String, std::fmt::Error> {
    let mut out = String::new();
    for table in [kernels(benchmark), times(benchmark), benchmark.costs.as_ref().and_then(counts::growth)]
        .into_iter()
        .flatten()
    {
        writeln!(out, "{table}")?;
    }
    notes(benchmark).iter().try_for_each(|note| writeln!(out, "{}", printable(note)))?;
    Ok(out)
}
