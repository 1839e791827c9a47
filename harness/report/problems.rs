//! What is not passing, cause by cause.

use std::cmp::Reverse;

use evidence::{Example, Findings, Group, HazardFinding, Label, Rejection, Subject};

use super::lines::input_of;
use super::summary::{self, params};
use crate::text::{figure, plural, some_of, thousands};

/// An example's logits are listed up to this many.
const LISTED_LOGITS: usize = 6;

/// Rows, hazards or cases of the draw battery that are not passing, and that probably have one cause.
pub struct Problem<'p> {
    pub label: Label,
    pub inside_profile: Option<bool>,
    pub title: String,
    pub extent: String,
    /// The largest total variation, inside the profile if the problem is. None for a hazard.
    pub harm: Option<f64>,
    pub details: Vec<(&'static str, String)>,
    pub cases: Vec<&'p str>,
    pub example: Option<&'p Example>,
    /// A script in the bundle.
    pub reproducer: Option<&'p str>,
}

impl Problem<'_> {
    /// Its label, and its place against the serving profile.
    pub fn standing(&self, findings: &Findings) -> String {
        let place = match self.inside_profile {
            Some(true) => ", inside the profile",
            Some(false) => ", outside the profile",
            None => "",
        };
        format!("{}{place}", summary::name(findings, self.label))
    }
}

/// The worst label comes first. Under a label, what is inside the profile comes first, the most harmful leading.
pub fn problems(findings: &Findings) -> Vec<Problem<'_>> {
    let mut problems: Vec<_> = findings.groups.iter().map(|group| of_group(findings, group)).collect();
    problems.extend(of_hazards(findings));
    problems.extend(findings.rejections().iter().map(|alike| of_draws(findings, alike)));
    problems.sort_by_key(|problem| {
        let is_inside = problem.inside_profile == Some(true);
        // The bits of a float that is not negative sort as it does.
        Reverse((problem.label, is_inside, problem.harm.filter(|_| is_inside).map(f64::to_bits)))
    });
    problems
}

fn of_group<'p>(findings: &Findings, group: &'p Group) -> Problem<'p> {
    let case = findings.cases.iter().find(|case| case.name == group.worst_case);
    let row = case.and_then(|case| Some((case, case.rows.iter().find(|row| row.row == group.worst_row)?)));
    let setting = row.map_or(String::new(), |(case, row)| {
        let due = row
            .expected_kept
            .map_or(String::new(), |kept| format!("; the reference keeps {}", thousands(kept)));
        format!(" ({} × {}, {}{due})", case.batch, thousands(case.vocab), params(&row.params, case.vocab))
    });
    let mut details = vec![
        ("worst", format!("{}, row {}{setting}", group.worst_case, group.worst_row)),
        ("expected", group.failure.expected.clone()),
        ("observed", group.failure.observed.clone()),
        ("harm", format!("total variation {}", figure(group.harm))),
    ];
    details.extend((!group.routes.is_empty()).then(|| ("routes", group.routes.join(", "))));
    details.extend(input_of(findings, &group.worst_case).map(|input| ("input", input.into())));
    if let Some(example) = &group.example {
        details.extend([("example", in_words(example)), ("replay", example.file.clone())]);
        details.extend(example.reproducer.clone().map(|file| ("script", file)));
    }
    let who = if group.label == Label::Fixed { "the baseline " } else { "" };
    let inside = Some(group.rows_inside).filter(|rows| (1..group.rows).contains(rows));
    let inside = inside.map_or(String::new(), |rows| format!(", {} of those rows inside", thousands(rows)));
    Problem {
        label: group.label,
        inside_profile: group.inside_profile,
        title: format!("{}: {who}{}", group.check.name(), group.symptom),
        extent: format!("{} in {}{inside}", plural(group.rows, "row"), plural(group.cases.len(), "case")),
        harm: Some(group.harm),
        details,
        cases: group.cases.iter().map(String::as_str).collect(),
        example: group.example.as_ref(),
        reproducer: group.example.as_ref().and_then(|example| example.reproducer.as_deref()),
    }
}

fn in_words(example: &Example) -> String {
    let best =
        example.tokens.iter().zip(1..).take_while(|(token, rank)| token.rank == *rank).take(LISTED_LOGITS);
    let logits: Vec<_> =
        best.map(|(token, _)| token.logit.map_or("-inf".into(), |logit| format!("{logit:?}"))).collect();
    let finite = logits.iter().filter(|logit| *logit != "-inf").count();
    let logits = match finite {
        0 => String::new(),
        _ if finite < logits.len() => format!(", logits {} and the rest -inf", logits[..finite].join(", ")),
        _ => format!(", best logits {}", logits.join(", ")),
    };
    format!(
        "{} × {}, {}{logits}: expected {}; observed {}",
        example.batch,
        thousands(example.vocab),
        params(&example.params, example.vocab),
        example.failure.expected,
        example.failure.observed.lines().last().unwrap_or_default()
    )
}

/// The worst of them comes first.
fn of_draws<'p>(findings: &'p Findings, alike: &[Rejection<'p>]) -> Problem<'p> {
    let worst @ Rejection { label, case, test, result } = alike[0];
    let chance = result.p_value.map_or(String::new(), |p_value| format!(" (p = {})", figure(p_value)));
    let unit =
        if test.subject == Subject::Acceptance { "a share of the first drafts," } else { "total variation" };
    let cases: Vec<_> = alike.iter().map(|one| one.case.name.as_str()).collect();
    let mut details = vec![
        ("tests", some_of(&worst.tests().map(|test| &test.name).collect::<Vec<_>>())),
        ("observed", format!("{}: {}{chance}", test.name, result.detail)),
        ("harm", format!("{unit} {}", figure(result.effect))),
    ];
    details
        .extend(case.speculation.as_ref().and_then(|one| one.example.clone()).map(|file| ("example", file)));
    details.extend((cases.len() > 1).then(|| ("cases", some_of(&cases))));
    details.extend(input_of(findings, &case.name).map(|input| ("input", input.into())));
    let reproducer = findings.draw_reproducers.get(&case.name);
    details.extend(reproducer.map(|file| ("script", file.clone())));
    let fault = match test.subject {
        Subject::Support => "draws that must not occur",
        Subject::Frequencies => "wrong frequencies",
        Subject::Independence => "draws that are not independent",
        Subject::Acceptance => "the drafts that it accepts",
    };
    let tests = plural(alike.iter().flat_map(|one| one.tests()).count(), "test");
    Problem {
        label,
        inside_profile: case.inside_profile,
        title: format!("{}: rejected, for {fault}", case.name),
        extent: format!("{tests} in {}", plural(cases.len(), "case")),
        harm: Some(result.effect),
        details,
        cases,
        example: None,
        reproducer: reproducer.map(String::as_str),
    }
}

/// Hazards of one kind in one kernel go together.
fn of_hazards(findings: &Findings) -> impl Iterator<Item = Problem<'_>> {
    let cause = |finding: &HazardFinding| {
        (finding.label, finding.sighting().map(|seen| (seen.hazard.what(), seen.hazard.kernel.clone())))
    };
    let mut groups: Vec<Vec<&HazardFinding>> = Vec::new();
    for finding in &findings.hazards {
        match groups.iter_mut().find(|group| cause(group[0]) == cause(finding)) {
            Some(group) => group.push(finding),
            None => groups.push(vec![finding]),
        }
    }
    groups.into_iter().filter_map(|alike| {
        let has_effect =
            |finding: &HazardFinding| finding.sighting().is_some_and(|seen| seen.effect.is_some());
        let worst =
            alike.iter().min_by_key(|finding| Reverse((finding.inside_profile, has_effect(finding))))?;
        let seen = worst.sighting()?;
        let places: Vec<_> = alike.iter().filter_map(|one| Some(one.sighting()?.hazard.place())).collect();
        let mut details = vec![
            ("where", places.join("\n")),
            ("observed", format!("in {}, {}", seen.case, seen.hazard.detail)),
        ];
        let effect = [worst].into_iter().chain(&alike).find_map(|one| one.sighting()?.effect.clone());
        details.extend(effect.map(|effect| ("effect", effect)));
        let who = if worst.label == Label::Fixed { "the baseline has " } else { "" };
        Some(Problem {
            label: worst.label,
            inside_profile: worst.inside_profile,
            title: format!("memory: {who}{}", seen.hazard.what()),
            extent: format!("{} in the kernel {}", plural(places.len(), "place"), seen.hazard.kernel),
            harm: None,
            details,
            cases: Vec::new(),
            example: None,
            reproducer: None,
        })
    })
}
