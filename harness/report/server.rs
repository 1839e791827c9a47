//! Whether the server of the serving profile is affected, how often and how badly.

use evidence::{Findings, Label, Results, RouteSummary, Serving, ServingProfile, ServingTally, Traffic};

use crate::text::{figure, plural, some_of, thousands};

pub struct Server {
    /// The label whose colour it takes.
    pub tone: Label,
    /// A few words, which start the sentence.
    pub status: &'static str,
    /// The rest of the sentence.
    pub grounds: String,
    pub details: Vec<(String, String)>,
}

/// None without a profile.
pub fn server(results: &Results) -> Option<Server> {
    let (findings, serving) = (&results.findings, results.findings.serving.as_ref()?);
    let (tone, status, grounds) = match (serving.affected, serving.complete) {
        (true, _) => (Label::Regressed, "This server is affected", harm(findings, serving)),
        (false, true) => {
            let all: Vec<_> = serving.tallies.iter().collect();
            let caveat =
                if serving.plan.untested.is_empty() { "" } else { " Part of its work was not tested." };
            let grounds = format!(" in the {} made from its profile.{caveat}", amount(&all));
            (Label::Fixed, "This server is not affected", grounds)
        }
        (false, false) => {
            let ran = findings.case_labels().filter(|(name, _)| serving.plan.case(name).is_some()).count();
            let all = plural(serving.plan.cases.len(), "case");
            let grounds =
                format!(": nothing failed, but its profile was not tested in full ({ran} of {all} ran).");
            (Label::StillFailing, "Whether this server is affected is not known", grounds)
        }
    };
    let mut details = by_route(findings, serving);
    let hazards = hazards_inside(findings);
    let more = [
        ("Memory", (!hazards.is_empty()).then(|| format!("{}, inside the profile", some_of(&hazards)))),
        ("The patch", patch(findings, serving)),
        ("Outside", outside(results, serving)),
        ("Not tested", Some(serving.plan.untested.join("; ")).filter(|text| !text.is_empty())),
        ("Profile", Some(profile(&serving.plan.profile))),
    ];
    details.extend(more.into_iter().filter_map(|(heading, text)| Some((heading.into(), text?))));
    Some(Server { tone, status, grounds, details })
}

fn route<'r>(findings: &'r Findings, name: &Option<String>) -> Option<&'r RouteSummary> {
    findings.candidate.routes.iter().find(|route| Some(&route.name) == name.as_ref())
}

/// The worst kind of request on the worst route.
fn harm(findings: &Findings, serving: &Serving) -> String {
    let wrong = serving.tallies.iter().filter(|tally| tally.wrong > 0);
    // A wrong row says more than a statistical test.
    let weight = |tally: &ServingTally| {
        let share = tally.wrong as f64 / tally.judged as f64;
        (!tally.traffic.is_of_tests(), share * tally.worst_harm, share)
    };
    let Some(worst) = wrong.reduce(|worst, next| if weight(next) > weight(worst) { next } else { worst })
    else {
        let hazards = some_of(&hazards_inside(findings));
        return format!(": no answer was wrong under an even schedule, but its requests meet {hazards}.");
    };
    let (count, kind) =
        (format!("{} of {}", thousands(worst.wrong), thousands(worst.judged)), words(worst.traffic));
    // A test's effect may be a share of outcomes, or a shortfall in acceptance.
    let verdict = if worst.traffic.is_of_tests() {
        "failed, with an effect of"
    } else {
        "came out wrong, by total variation"
    };
    let how = format!("{count} {kind} {verdict} up to {}.", figure(worst.worst_harm));
    let Some(route) = route(findings, &worst.route) else {
        let is_in_part = !findings.candidate.left_out.is_empty();
        return format!("{}: {how}", if is_in_part { ", in the part of the sampler that ran" } else { "" });
    };
    let is_of_worst = |name: &str| {
        serving
            .plan
            .case(name)
            .is_some_and(|case| case.route == worst.route && case.traffic.contains(&worst.traffic))
    };
    let failing = findings.cases.iter().filter(|case| is_of_worst(&case.name) && !case.rows.is_empty());
    let kernels = failing.flat_map(|case| &case.candidate.activity.routes).find(|seen| **seen != route.name);
    let kernels = kernels.map_or(String::new(), |kernels| format!(" ({kernels})"));
    format!(", on the route {}{kernels}: {how} That route: {}", route.name, route.summary)
}

fn words(traffic: Traffic) -> &'static str {
    match traffic {
        Traffic::Plain => "plain rows",
        Traffic::Grammar => "rows under a grammar",
        Traffic::Penalties => "rows with penalties",
        Traffic::Seeds => "rows with seeds",
        Traffic::Own => "rows of your own",
        Traffic::Draws => "tests of draws",
        Traffic::Drafts => "tests of drafts",
    }
}

fn amount(tallies: &[&ServingTally]) -> String {
    let judged = |of_tests: bool| {
        tallies.iter().filter(|tally| tally.traffic.is_of_tests() == of_tests).map(|tally| tally.judged).sum()
    };
    let parts =
        [(judged(false), "row"), (judged(true), "draw test")].into_iter().filter(|(count, _)| *count > 0);
    parts.map(|(count, noun)| plural(count, noun)).collect::<Vec<_>>().join(" and ")
}

/// A line for each route with a wrong answer, and one or two for all the others.
fn by_route(findings: &Findings, serving: &Serving) -> Vec<(String, String)> {
    let mut names: Vec<_> = Vec::new();
    serving
        .tallies
        .iter()
        .for_each(|tally| names.extend((!names.contains(&&tally.route)).then_some(&tally.route)));
    let (mut lines, mut right) = (Vec::new(), Vec::new());
    for name in names {
        let tallies = serving.tallies.iter().filter(|tally| tally.route == *name);
        let (wrong, others): (Vec<_>, Vec<_>) = tallies.partition(|tally| tally.wrong > 0);
        let route = route(findings, name);
        let Some(harm) = wrong.iter().map(|tally| tally.worst_harm).reduce(f64::max) else {
            right.extend(route);
            continue;
        };
        let share = |tally: &&ServingTally| {
            format!("{} of {} {}", thousands(tally.wrong), thousands(tally.judged), words(tally.traffic))
        };
        let on = route.map_or(String::new(), |route| format!("on {}, ", route.name));
        let rest = if others.is_empty() {
            String::new()
        } else {
            format!("; right in the other {}", amount(&others))
        };
        let shares = wrong.iter().map(share).collect::<Vec<_>>().join(", ");
        lines.push(("Wrong".into(), format!("{on}{shares}, by up to {}{rest}", figure(harm))));
    }
    for (is_exact, by) in [(true, ""), (false, ", judged by draws alone")] {
        let routes = right.iter().filter(|route| (route.abilities.mask || route.abilities.probs) == is_exact);
        let names: Vec<_> = routes.map(|route| route.name.as_str()).collect();
        let is_theirs =
            |tally: &&ServingTally| tally.route.as_deref().is_some_and(|name| names.contains(&name));
        let amount = amount(&Vec::from_iter(serving.tallies.iter().filter(is_theirs)));
        lines.extend(
            (!names.is_empty())
                .then(|| ("No failure".into(), format!("on {} ({amount}{by})", names.join(", ")))),
        );
    }
    lines
}

fn hazards_inside(findings: &Findings) -> Vec<String> {
    let inside = findings.hazards.iter().filter(|hazard| hazard.inside_profile == Some(true));
    let mut kinds = Vec::new();
    for seen in inside.filter_map(|hazard| hazard.candidate.as_ref()) {
        let route =
            findings.route_of(&seen.case).map_or(String::new(), |route| format!(", route {}", route.name));
        let kind = format!("{} ({}{route})", seen.hazard.what(), seen.hazard.kernel);
        kinds.extend((!kinds.contains(&kind)).then_some(kind));
    }
    kinds
}

fn patch(findings: &Findings, serving: &Serving) -> Option<String> {
    findings.baseline.as_ref()?;
    let count = |label, of_tally: fn(&ServingTally) -> usize| {
        let hazards =
            findings.hazards.iter().filter(|one| (one.label, one.inside_profile) == (label, Some(true)));
        serving.tallies.iter().map(of_tally).sum::<usize>() + hazards.count()
    };
    Some(match (count(Label::Fixed, |tally| tally.fixed), count(Label::Regressed, |tally| tally.regressed)) {
        (0, 0) => "fixes nothing and breaks nothing inside the profile".into(),
        (fixed, broken) => {
            format!(
                "fixes {} and brings in {} inside the profile",
                plural(fixed, "failure"),
                thousands(broken)
            )
        }
    })
}

fn outside(Results { ruling, findings, .. }: &Results, serving: &Serving) -> Option<String> {
    let hazards =
        findings.hazards.iter().filter(|one| one.inside_profile == Some(true) && one.candidate.is_some());
    let inside = serving.tallies.iter().map(|tally| tally.wrong).sum::<usize>() + hazards.count();
    let count = (ruling.counts.regressed + ruling.counts.still_failing).saturating_sub(inside);
    (count > 0)
        .then(|| format!("{} outside the profile, which the verdict counts too", plural(count, "failure")))
}

fn profile(profile: &ServingProfile) -> String {
    let list = |name: &str, values: Vec<String>, off: &str| {
        (values != [off]).then(|| format!("{name} = {}", values.join(" or ")))
    };
    let numbers = |values: &[f32]| values.iter().map(f32::to_string).collect();
    let ks = profile.top_k.iter().map(|&k| if k == 0 { "off".into() } else { k.to_string() }).collect();
    let dtype = profile.dtype.map_or(String::new(), |dtype| format!("{} ", dtype.name()));
    let parts = [
        list("T", numbers(&profile.temperature), ""),
        list("k", ks, "off"),
        list("p", numbers(&profile.top_p), "1"),
        list("min-p", numbers(&profile.min_p), "0"),
        Some(format!("{} {dtype}logits a row", thousands(profile.vocab))),
        Some(format!("batches up to {}", thousands(profile.max_batch))),
        profile.grammar.then(|| "grammars".into()),
        profile.seeded.then(|| "seeds".into()),
        profile.penalties.then(|| "penalties".into()),
        (profile.speculative_tokens > 0).then(|| plural(profile.speculative_tokens, "draft token")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
