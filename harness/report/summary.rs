//! What every report says, in words.

use evidence::{
    CaseRun, CutToken, DrawCase, Execution, Feature, Findings, Label, PeerRules, Results, RouteSummary,
    Status,
};
use samplegate_reference::Params;

use super::table::Table;
use crate::text::{figure, plural, some_of, thousands};

pub fn subject(findings: &Findings) -> String {
    match &findings.baseline {
        Some(baseline) => format!("{} → {}", baseline.name, findings.candidate.name),
        None => format!("Audit of {}", findings.candidate.name),
    }
}

/// Rows and draw tests, and then cases, under each label that the run can give.
pub fn counts(results: &Results) -> Vec<(Label, &'static str, usize, usize)> {
    let labels: &[_] = match results.findings.baseline {
        Some(_) => &[Label::Passing, Label::Fixed, Label::Regressed, Label::StillFailing],
        None => &[Label::Passing, Label::StillFailing],
    };
    let ruling = &results.ruling;
    labels
        .iter()
        .map(|&label| {
            (label, name(&results.findings, label), ruling.counts.of(label), ruling.case_counts.of(label))
        })
        .collect()
}

/// With no baseline, nothing is "still" failing.
pub fn name(findings: &Findings, label: Label) -> &'static str {
    if label == Label::StillFailing && findings.baseline.is_none() { "failing" } else { label.name() }
}

pub fn suite(findings: &Findings) -> String {
    let rows = findings.cases.iter().map(|case| case.batch).sum();
    format!(
        "{}, seed {}: {} of {}, and {}",
        findings.suite.name(),
        findings.seed,
        plural(findings.cases.len(), "case"),
        plural(rows, "row"),
        plural(findings.draws.iter().map(|case| case.tests.len()).sum(), "draw test")
    )
}

/// What the overview leaves out: headings, and a sentence for each.
pub fn facts(findings: &Findings) -> Vec<(&'static str, String)> {
    let mut facts = Vec::from_iter(routes(findings).map(|sentence| ("Routes", sentence)));
    facts.extend(optional_inputs(findings).map(|sentence| ("Also takes", sentence)));
    let off = &findings.candidate.features_off;
    facts.extend((!off.is_empty()).then(|| ("Switched off", off.join(", "))));
    facts.extend(findings.scaled_down.iter().map(|sentence| ("Scaled down", sentence.clone())));
    facts.extend(band(findings).map(|sentence| ("Band", sentence)));
    facts.extend(draws(findings).map(|sentence| ("Draws", sentence)));
    facts.extend(super::speculation::sentence(findings).map(|sentence| ("Drafts", sentence)));
    facts.extend(super::lines::facts(findings));
    let reach = &findings.reach;
    let launched: Vec<_> = reach
        .changed_kernels
        .iter()
        .filter(|kernel| !reach.kernels_never_launched.contains(kernel))
        .collect();
    facts.extend(
        (!launched.is_empty())
            .then(|| ("Reached", format!("changed kernels that ran: {}", some_of(&launched)))),
    );
    facts.extend((!reach.files_never_run.is_empty()).then(|| {
        (
            "Never ran",
            format!(
                "{}: {}",
                plural(reach.files_never_run.len(), "changed file"),
                some_of(&reach.files_never_run)
            ),
        )
    }));
    let refused = findings.cases.iter().filter(|case| case.refused).count();
    facts.extend((refused > 0).then(|| {
        (
            "Refusals",
            format!(
                "it raises an error for a whole batch that holds an undefined row, in {}",
                plural(refused, "case")
            ),
        )
    }));
    facts.extend(upstream_rule(findings).map(|sentence| ("Upstream's rule", sentence)));
    facts
}

/// Each route that had a case, and how many.
fn routes(findings: &Findings) -> Option<String> {
    findings.candidate.routes.first()?;
    let describe = |route: &RouteSummary| {
        let cases = findings.case_labels().filter(|(case, _)| findings.route_of(case) == Some(route)).count();
        format!("{} ({})", route.name, if cases == 0 { "did not run".into() } else { plural(cases, "case") })
    };
    Some(findings.candidate.routes.iter().map(describe).collect::<Vec<_>>().join(", "))
}

/// The optional inputs that the candidate declares, on any route.
fn optional_inputs(findings: &Findings) -> Option<String> {
    let routes = findings.candidate.routes.iter().map(|route| route.abilities);
    let taken = routes.fold(findings.candidate.abilities.taken(), |all, abilities| all | abilities.taken());
    let words: Vec<_> =
        Feature::ALL.into_iter().filter(|one| taken.has(one.0)).map(|(.., words)| words).collect();
    (!words.is_empty()).then(|| words.join(", "))
}

fn band(findings: &Findings) -> Option<String> {
    let used = |runs: &mut dyn Iterator<Item = &CaseRun>| {
        runs.map(|run| run.band_used).reduce(f64::max).map(|share| format!("{:.1}%", 100.0 * share))
    };
    let candidate = used(&mut findings.cases.iter().map(|case| &case.candidate))
        .filter(|_| findings.candidate.abilities.mask)?;
    let baseline = used(&mut findings.cases.iter().filter_map(|case| case.baseline.as_ref()))
        .map_or(String::new(), |share| format!(", and the baseline {share}"));
    let marginal = findings.cases.iter().flat_map(|case| &case.rows).filter(|row| row.marginal).count();
    let marginal =
        if marginal > 0 { format!("; {} marginal", plural(marginal, "row")) } else { String::new() };
    Some(format!(
        "the candidate used {candidate} of the {} band{baseline}{marginal}",
        if findings.policy.strict { "strict" } else { "default" }
    ))
}

fn draws(findings: &Findings) -> Option<String> {
    let margin = findings.draws.iter().filter_map(|case| case.margin).reduce(f64::min)?;
    let at_margin = || findings.draws.iter().filter(|case| case.margin == Some(margin));
    let bound = at_margin().filter_map(|case| case.bounds().1).fold(0.0, f64::max);
    let mut sentence = format!(
        "total variation at most {} against a margin of {}, on {}",
        figure(bound),
        figure(margin),
        plural(at_margin().count(), "row")
    );
    let compared = || findings.draws.iter().filter_map(|case| Some((case.changed_draws?, case.draws)));
    sentence += &match compared().fold((0, 0), |(changed, all), (more, draws)| (changed + more, all + draws))
    {
        (_, 0) => String::new(),
        (0, _) => "; seeded outputs are unchanged".into(),
        (changed, all) => {
            format!("; seeded outputs change, in {} of {}", thousands(changed), plural(all, "draw"))
        }
    };
    Some(sentence)
}

fn upstream_rule(findings: &Findings) -> Option<String> {
    let rejects = |rules: PeerRules| {
        if rules.kept_count == 0 {
            "pass".into()
        } else {
            format!("fail, on {}", plural(rules.kept_count, "row"))
        }
    };
    let mut old = PeerRules::default();
    findings.cases.iter().filter_map(|case| case.baseline.as_ref()).for_each(|run| old.add(run.peer_rules));
    let baseline = findings
        .baseline
        .as_ref()
        .filter(|baseline| baseline.abilities.mask)
        .map_or(String::new(), |_| format!("; the baseline would {}", rejects(old)));
    let sentence = format!(
        "by kept counts within 3 tokens or 0.5%, the candidate would {}{baseline} (for comparison only: its comparator keeps all ties)",
        rejects(findings.peer_rules())
    );
    findings.candidate.abilities.mask.then_some(sentence)
}

/// What even a pass does not prove.
pub fn limits(findings: &Findings) -> Vec<&'static str> {
    let mut limits = vec!["That the sampler is right on rows, shapes or settings that no case has."];
    limits.extend(match findings.candidate.execution {
        Execution::Gpu { .. } => {
            Some("That it behaves alike on another card or driver, or that no rare race remains.")
        }
        Execution::Cpu => None,
        Execution::Executor { .. } => Some(
            "Anything about a card's own rounding, its final compiler or its speed: no GPU ran this code.",
        ),
        _ => Some("Anything about races, a GPU's rounding, memory fences or speed: no GPU ran this code."),
    });
    let draws = findings.candidate.abilities.sample
        || findings.candidate.routes.iter().any(|route| route.abilities.sample);
    let verifies = !findings.candidate.verifiers.is_empty();
    limits.extend(verifies.then_some(
        "That verification is exact: a bias smaller than the tests can see passes, and each bound is over coarse bins.",
    ));
    limits.push(match draws {
        false if verifies && !findings.candidate.abilities.mask => {
            "Anything about masks or ordinary draws: this sampler only verifies drafts."
        }
        true => "That draws match token by token: each bound is on total variation over at most 64 bins.",
        false => "Anything about draws: this sampler only masks, and what draws from its output was not run.",
    });
    limits.extend(findings.serving.as_ref().map(|_| {
        "How often the server's own traffic meets a failure: the profile's rows come from two small models, unless you gave your own."
    }));
    limits.push("That the server calls the sampler correctly, or that the declared images and model are those deployed.");
    limits
}

pub fn params(params: &Params, vocab: usize) -> String {
    let parts = [
        ((params.top_k as usize) < vocab).then(|| format!("k = {}", params.top_k)),
        (params.top_p < 1.0).then(|| format!("p = {:?}", params.top_p)),
        (params.temperature != 1.0).then(|| format!("T = {:?}", params.temperature)),
        (params.min_p > 0.0).then(|| format!("min-p = {:?}", params.min_p)),
    ];
    Some(parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
        .filter(|text| !text.is_empty())
        .unwrap_or("no filter".into())
}

pub fn draw_table(findings: &Findings) -> Table {
    let shown = |value: Option<f64>| value.map_or("-".into(), figure);
    let row = |case: &DrawCase| {
        let (baseline, candidate) = case.bounds();
        let with = |status| case.tests.iter().filter(|test| test.candidate.status == status).count();
        let outcome = match (with(Status::Reject), with(Status::Unsettled)) {
            (0, 0) => format!("{0} of {0} pass", case.tests.len()),
            (0, unsettled) => format!("{unsettled} unsettled"),
            (rejected, _) => format!("{rejected} reject"),
        };
        let mut cells = vec![case.name.clone(), thousands(case.draws), shown(case.margin), shown(candidate)];
        cells.extend(
            findings
                .baseline
                .iter()
                .flat_map(|_| [shown(baseline), shown(baseline.zip(candidate).map(|(old, new)| old + new))]),
        );
        cells.push(outcome);
        cells
    };
    let bounds: &[_] = if findings.baseline.is_some() {
        &["candidate ≤", "baseline ≤", "between them ≤"]
    } else {
        &["bound"]
    };
    let heads = [&["case", "draws", "margin"], bounds, &["tests"]].concat();
    // Cases that have no bound to show and nothing wrong share one line.
    let is_quiet = |case: &&DrawCase| {
        case.margin.is_none() && case.tests.iter().all(|test| test.label == Some(Label::Passing))
    };
    let (quiet, others): (Vec<_>, Vec<_>) =
        findings.draws.iter().filter(|case| case.speculation.is_none()).partition(is_quiet);
    let together = (!quiet.is_empty()).then(|| {
        let draws = thousands(quiet.iter().map(|case| case.draws).sum());
        let mut cells = vec![format!("{} with no bound", plural(quiet.len(), "case")), draws];
        cells.resize(heads.len() - 1, "-".into());
        cells.push(format!("{0} of {0} pass", quiet.iter().map(|case| case.tests.len()).sum::<usize>()));
        cells
    });
    Table::new(&heads, others.into_iter().map(row).chain(together))
}

pub fn token_table(tokens: &[CutToken]) -> Table {
    let side = |is_kept| if is_kept { "kept" } else { "dropped" }.to_owned();
    let row = |token: &CutToken| {
        vec![
            token.rank.to_string(),
            token.id.to_string(),
            token.logit.map_or("-inf".into(), |logit| format!("{logit:?}")),
            figure(token.probability),
            format!("{:.7}", token.cumulative),
            side(token.expected),
            token.observed.map_or("-".into(), side),
            if token.observed == Some(!token.expected) { "← differs" } else { "" }.into(),
        ]
    };
    Table::new(
        &["rank", "id", "logit", "probability", "cumulative", "expected", "observed", ""],
        tokens.iter().map(row),
    )
}
