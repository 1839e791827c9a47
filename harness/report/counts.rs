//! The executor's counts as tables. None of them is a time.

use std::collections::BTreeSet;

use evidence::{Cost, Costs, Count, Counted, CountedCall, Launched};

use super::table::Table;
use crate::text::{figure, thousands};

const SECTOR_BYTES: f64 = 32.0;
const COLUMNS: [&str; 9] = [
    "launches",
    "sectors",
    "reads",
    "warp instructions",
    "atomics",
    "contended",
    "barriers",
    "longest block",
    "occupancy",
];

fn sides(call: &CountedCall) -> [(&'static str, &Counted); 2] {
    [("baseline", &call.baseline), ("candidate", &call.candidate)]
}

fn answered(costs: &Costs) -> impl Iterator<Item = (&CountedCall, &'static str, &Cost)> {
    let of_call =
        |call| sides(call).into_iter().filter_map(move |(side, one)| Some((call, side, one.cost()?)));
    costs.calls.iter().flat_map(of_call)
}

/// Under `COLUMNS`. The occupancy of several launches is their mean, weighted by warp instructions.
fn cells(costs: &Costs, call: &CountedCall, launches: &[Launched]) -> Vec<String> {
    let total = |count| launches.iter().map(|launch| launch.count(count) as f64).sum::<f64>();
    let cell = |count| match count {
        Count::SectorsRead => format!("{:.3}", total(count) * SECTOR_BYTES / call.logit_bytes()),
        _ => thousands(total(count) as usize),
    };
    let weighted: f64 = launches.iter().map(|one| costs.occupancy(one) * one.warp_instructions as f64).sum();
    let occupancy = Some(weighted / total(Count::WarpInstructions)).filter(|share| share.is_finite());
    let occupancy = occupancy.map_or("-".into(), |share| format!("{:.1}%", 100.0 * share));
    Count::ALL.into_iter().map(cell).chain([occupancy]).collect()
}

/// A row for each call and sampler.
pub fn totals(costs: &Costs) -> Table {
    let row = |(call, side, cost): (&CountedCall, &str, &Cost)| {
        let operands: f64 = cost.uncounted.values().map(|operator| operator.operand_bytes as f64).sum();
        let in_torch = match cost.uncounted.is_empty() {
            true => "-".into(),
            false => format!("{:.3}", operands / call.logit_bytes()),
        };
        [vec![call.name(), side.into()], cells(costs, call, &cost.launches), vec![in_torch]].concat()
    };
    Table::new(&[&["call", "sampler"], &COLUMNS[..], &["torch reads"]].concat(), answered(costs).map(row))
}

/// A row for each launch.
pub fn launches(costs: &Costs) -> Table {
    let mut rows = Vec::new();
    for (call, side, cost) in answered(costs) {
        for launch in cost.launches.chunks(1) {
            let Launched { kernel, blocks, threads, .. } = &launch[0];
            let lead = vec![call.name(), side.into(), kernel.clone(), format!("{blocks} × {threads}")];
            rows.push([lead, cells(costs, call, launch).split_off(1)].concat());
        }
    }
    Table::new(&[&["call", "sampler", "kernel", "blocks × threads"], &COLUMNS[1..]].concat(), rows)
}

/// For each count, the calls in which it grows least and most. None if no call has both samplers' counts.
pub fn growth(costs: &Costs) -> Option<Table> {
    let row = |count: Count| {
        let ratios = || costs.calls.iter().filter_map(move |call| Some((call.growth(count)?, call)));
        let (least, _) = ratios().min_by(|a, b| a.0.total_cmp(&b.0))?;
        let (most, call) = ratios().rev().max_by(|a, b| a.0.total_cmp(&b.0))?;
        let shown = |ratio: f64| if ratio.is_finite() { figure(ratio) } else { "from 0".into() };
        Some(vec![count.words().into(), shown(least), shown(most), call.name()])
    };
    let rows: Option<Vec<_>> = Count::ALL.into_iter().map(row).collect();
    Some(Table::new(&["count", "candidate ÷ baseline, least", "most", "in"], rows?))
}

pub fn notes(costs: &Costs) -> Vec<String> {
    let mut notes = vec![format!(
        "Counts are of PTX on the executor, for the {}, and are no measure of time. Reads are in passes over the logits.",
        costs.card
    )];
    for (at, side) in ["baseline", "candidate"].into_iter().enumerate() {
        let own = || costs.calls.iter().map(move |call| (call, sides(call)[at].1));
        let operators: BTreeSet<_> =
            own().filter_map(|(_, one)| one.cost()).flat_map(|cost| cost.uncounted.keys().cloned()).collect();
        if !operators.is_empty() {
            notes.push(format!(
                "Not counted in the {side}, since torch's own operators run on the CPU here: {}. \
                 \"torch reads\" is the size of their operands.",
                Vec::from_iter(operators).join(", ")
            ));
        }
        let mut causes = BTreeSet::new();
        for (call, counted) in own() {
            notes.extend(match counted {
                Counted::Not(cause) => causes
                    .insert(cause)
                    .then(|| format!("The {side} has no counts in {}: it {cause}.", call.name())),
                _ => counted.wrong_answer().map(|cause| {
                    format!("The {side}'s counted answer is wrong in {}: {cause}.", call.name())
                }),
            });
        }
    }
    notes
}
