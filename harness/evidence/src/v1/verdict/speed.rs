//! The limits on time and memory that a gate file sets.

use super::Objections;
use crate::v1::{Timing, Workload};
use crate::words::{figure, plural};

pub(crate) fn judge(
    workloads: &[Workload],
    max_slowdown: Option<f64>,
    max_peak_mib: Option<f64>,
    objections: &mut Objections,
) {
    let wrong = |timing: &Option<Timing>| timing.as_ref().and_then(|timing| timing.wrong_answer.clone());
    if let Some((workload, cause)) = workloads
        .iter()
        .filter(|one| wrong(&one.baseline).is_none())
        .find_map(|one| Some((one, wrong(&one.candidate)?)))
    {
        objections
            .fail
            .push(format!("The candidate's timed answer is wrong in {}: {cause}.", workload.name()));
    }
    if let Some(limit) = max_slowdown {
        let interval = |workload: &Workload| workload.ratio?.interval;
        hold(
            workloads,
            limit,
            interval,
            "the time",
            &|ratio| format!("{} times the baseline's", figure(ratio)),
            objections,
        );
    }
    if let Some(limit) = max_peak_mib {
        let peak = |workload: &Workload| {
            Some([workload.candidate.as_ref()?.peak_bytes? as f64 / f64::from(1 << 20); 2])
        };
        hold(workloads, limit, peak, "peak device memory", &|mib| format!("{} MiB", figure(mib)), objections);
    }
}

/// Fails if a whole interval is over the limit. It passes only if every one was measured and is under it.
fn hold(
    workloads: &[Workload],
    limit: f64,
    interval: impl Fn(&Workload) -> Option<[f64; 2]>,
    what: &str,
    show: &dyn Fn(f64) -> String,
    objections: &mut Objections,
) {
    let measured: Vec<_> =
        workloads.iter().filter_map(|workload| Some((workload, interval(workload)?))).collect();
    let highest = |end: usize| {
        measured.iter().max_by(|a, b| a.1[end].total_cmp(&b.1[end])).filter(|(_, ends)| ends[end] > limit)
    };
    if let Some((workload, [least, _])) = highest(0) {
        objections.fail.push(format!(
            "In {}, {what} is at least {}, over the limit of {}.",
            workload.name(),
            show(*least),
            figure(limit)
        ));
    } else if measured.is_empty() {
        objections.inconclusive.push(format!("The gate limits {what}, which could not be measured here."));
    } else if measured.len() < workloads.len() {
        let missing = plural(workloads.len() - measured.len(), "workload");
        objections
            .inconclusive
            .push(format!("The gate limits {what}, which could not be measured in {missing}."));
    } else if let Some((workload, [_, most])) = highest(1) {
        objections.inconclusive.push(format!(
            "In {}, {what} may be {}, and the limit is {}.",
            workload.name(),
            show(*most),
            figure(limit)
        ));
    }
}
