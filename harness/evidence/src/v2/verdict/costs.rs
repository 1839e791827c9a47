//! The limits that a gate file sets on the growth of the executor's counts.

use super::Objections;
use crate::v2::{Cost, Count, CountLimits, Counted, CountedCall, Operator};
use crate::words::{figure, plural, some_of, thousands};

/// A change in the bytes that a torch operator moves is ignored under this share of the logits' size. That allows for
/// small tensors such as per-row parameters.
const NEGLIGIBLE_BYTES: f64 = 0.01;
/// The kernel of a CUDA file that plans each call's launches. It is never counted.
const PLAN: &str = "plan";

/// Adds objections for exceeded or unmeasured limits, and returns the sentences for a passing verdict.
pub(super) fn judge(
    limits: &CountLimits,
    calls: &[CountedCall],
    changed_kernels: &[String],
    objections: &mut Objections,
) -> Vec<String> {
    if calls.is_empty() {
        objections.inconclusive.push("The gate limits counts, and no call could be counted here.".into());
        return Vec::new();
    }
    if let Some((call, cause)) = calls.iter().find_map(|call| Some((call, call.newly_wrong()?))) {
        objections.fail.push(format!("The candidate's counted answer is wrong in {}: {cause}.", call.name()));
    }
    let missing: Vec<_> = calls.iter().filter_map(|call| Some((call, why_not_counted(call)?))).collect();
    if let Some((call, cause)) = missing.first() {
        objections.inconclusive.push(format!(
            "The gate limits counts, which could not be measured in {} of {}. In {}, {cause}.",
            missing.len(),
            plural(calls.len(), "call"),
            call.name()
        ));
    }
    for (&count, &limit) in &limits.max_growth {
        hold(calls, count, limit, objections);
    }

    let launches = || calls.iter().filter_map(|call| call.candidate.cost()).flat_map(|cost| &cost.launches);
    let unseen: Vec<_> = changed_kernels
        .iter()
        .filter(|kernel| *kernel != PLAN && !launches().any(|one| one.kernel == **kernel))
        .collect();
    if missing.is_empty() && !unseen.is_empty() && unseen.len() == changed_kernels.len() {
        objections.inconclusive.push(format!(
            "The gate limits counts, and no counted call launched a kernel that changed: {}.",
            some_of(&unseen)
        ));
    }
    let mut grounds =
        vec![format!("The executor's counts are within their limits in {}.", plural(calls.len(), "call"))];
    grounds
        .extend((!unseen.is_empty()).then(|| format!("None of those calls launched {}.", some_of(&unseen))));
    grounds
}

fn why_not_counted(call: &CountedCall) -> Option<String> {
    [("baseline", &call.baseline), ("candidate", &call.candidate)].into_iter().find_map(|(side, counted)| {
        let Counted::Not(cause) = counted else { return None };
        Some(format!("the {side} {cause}"))
    })
}

/// Checks one count against its limit. torch's operators are not counted, so a call in which work moved between them
/// and the kernels is inconclusive.
fn hold(calls: &[CountedCall], count: Count, limit: f64, objections: &mut Objections) {
    let (mut worst, mut doubt) = (None::<(f64, &CountedCall, u64, u64)>, None);
    for call in calls {
        let (Some(old), Some(new), Some(growth)) =
            (call.baseline.cost(), call.candidate.cost(), call.growth(count))
        else {
            continue;
        };
        let is_over = growth > limit;
        let (side, moved) = if is_over {
            ("baseline", surplus(call, old, new, count))
        } else {
            ("candidate", surplus(call, new, old, count))
        };
        if let Some(operator) = moved {
            doubt.get_or_insert(format!(
                "The gate limits {}, and in {} the {side} does more in torch's `{operator}`, which is not counted.",
                count.words(),
                call.name()
            ));
        } else if is_over && worst.is_none_or(|(most, ..)| growth > most) {
            worst = Some((growth, call, old.total(count), new.total(count)));
        }
    }
    match worst {
        Some((_, call, old, new)) => objections.fail.push(format!(
            "In {}, the count of {} grows from {} to {}, over the limit of {} times.",
            call.name(),
            count.words(),
            thousands(old as usize),
            thousands(new as usize),
            figure(limit)
        )),
        None => objections.inconclusive.extend(doubt),
    }
}

/// A torch operator in which `cost` does more work than `other`, by enough to affect this count.
fn surplus<'c>(call: &CountedCall, cost: &'c Cost, other: &Cost, count: Count) -> Option<&'c str> {
    let size = |operator: &Operator| match count {
        Count::Launches => operator.calls as f64,
        _ => operator.operand_bytes as f64 + operator.result_bytes as f64,
    };
    let negligible = if count == Count::Launches { 0.0 } else { NEGLIGIBLE_BYTES * call.logit_bytes() };
    let is_more = |(name, operator): &(&String, &Operator)| {
        size(operator) > other.uncounted.get(*name).map_or(0.0, size) + negligible
    };
    cost.uncounted.iter().find(is_more).map(|(name, _)| name.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::v2::{Function, Launched};

    /// A call that reads these sectors in `kernel`, and sorts these bytes in torch.
    fn side(sectors: u64, sorted: u64) -> Counted {
        let launches = vec![Launched { kernel: "kernel".into(), sectors, ..Launched::default() }];
        let sort = Operator { calls: 1, operand_bytes: sorted, result_bytes: 0 };
        let uncounted = (sorted > 0).then(|| ("sort".into(), sort)).into_iter().collect();
        Counted::Answered { cost: Cost { launches, uncounted }, wrong_answer: None }
    }

    fn call(baseline: Counted, candidate: Counted) -> CountedCall {
        let (filter, rows) = ("top-p".into(), "flat".into());
        CountedCall {
            route: None,
            function: Function::Mask,
            filter,
            rows,
            batch: 1,
            vocab: 1000,
            baseline,
            candidate,
        }
    }

    fn verdict(count: Count, calls: &[CountedCall], changed: &[&str]) -> &'static str {
        let limits = CountLimits { max_growth: [(count, 1.1)].into(), scope: Default::default() };
        let (changed, mut objections) =
            (changed.iter().map(|&name| name.into()).collect::<Vec<_>>(), Objections::default());
        judge(&limits, calls, &changed, &mut objections);
        match (objections.fail.is_empty(), objections.inconclusive.is_empty()) {
            (false, _) => "fail",
            (true, false) => "inconclusive",
            (true, true) => "pass",
        }
    }

    fn of_sectors(baseline: Counted, candidate: Counted) -> &'static str {
        verdict(Count::Sectors, &[call(side(5, 0), side(5, 0)), call(baseline, candidate)], &["kernel"])
    }

    #[test]
    fn a_limit_holds_in_every_call_and_only_for_its_own_count() {
        assert_eq!(of_sectors(side(100, 0), side(110, 0)), "pass");
        assert_eq!(of_sectors(side(100, 0), side(111, 0)), "fail");
        assert_eq!(of_sectors(side(0, 0), side(0, 0)), "pass");
        assert_eq!(of_sectors(side(0, 0), side(1, 0)), "fail");
        assert_eq!(verdict(Count::Barriers, &[call(side(1, 0), side(9, 0))], &[]), "pass");
    }

    #[test]
    fn what_was_not_counted_does_not_pass() {
        let none = || Counted::Not("runs on the CPU".into());
        assert_eq!(verdict(Count::Sectors, &[], &[]), "inconclusive");
        assert_eq!(of_sectors(none(), side(1, 0)), "inconclusive");
        assert_eq!(of_sectors(side(1, 0), none()), "inconclusive");
        let same = [call(side(1, 0), side(1, 0))];
        assert_eq!(verdict(Count::Sectors, &same, &["other"]), "inconclusive");
        assert_eq!(verdict(Count::Sectors, &same, &["other", "kernel"]), "pass");
        assert_eq!(verdict(Count::Sectors, &same, &[PLAN]), "pass");
    }

    #[test]
    fn work_that_moves_into_torch_or_out_of_it_settles_nothing() {
        assert_eq!(of_sectors(side(100, 0), side(1, 4000)), "inconclusive");
        assert_eq!(of_sectors(side(1, 4000), side(100, 0)), "inconclusive");
        assert_eq!(of_sectors(side(100, 4000), side(100, 0)), "pass");
        assert_eq!(of_sectors(side(100, 4000), side(200, 8000)), "fail");
        assert_eq!(of_sectors(side(100, 0), side(100, 4)), "pass");
        assert_eq!(verdict(Count::Launches, &[call(side(1, 0), side(1, 4))], &[]), "inconclusive");
    }

    #[test]
    fn a_cheap_wrong_answer_fails_unless_the_baseline_is_wrong_too() {
        let wrong =
            || Counted::Answered { cost: Cost::default(), wrong_answer: Some("row 0 is empty".into()) };
        assert_eq!(of_sectors(side(1, 0), wrong()), "fail");
        assert_eq!(of_sectors(wrong(), wrong()), "pass");
    }
}
