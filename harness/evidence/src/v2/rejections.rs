//! Rejected cases of draws, gathered by their likely cause. No rule depends on this.

use super::{DrawCase, DrawTest, Findings, Label, TestResult};

/// Of a case's tests under one label, the one with the largest effect.
#[derive(Clone, Copy)]
pub struct Rejection<'r> {
    pub label: Label,
    pub case: &'r DrawCase,
    pub test: &'r DrawTest,
    /// The baseline's under `fixed`, and otherwise the candidate's.
    pub result: &'r TestResult,
}

impl<'r> Rejection<'r> {
    /// All of the case's tests under this label.
    pub fn tests(self) -> impl Iterator<Item = &'r DrawTest> {
        self.case.tests.iter().filter(move |test| test.label == Some(self.label))
    }
}

impl Findings {
    /// Cases go together if they have one label, route and kind, and their worst tests one subject. Each group starts
    /// with its worst member, of those inside the serving profile if there are any.
    pub fn rejections(&self) -> Vec<Vec<Rejection<'_>>> {
        let cause = |one: &Rejection| {
            let route = self.route_of(&one.case.name).map(|route| &route.name);
            (one.label, route, one.case.name.split('/').any(|part| part == "draws"), one.test.subject)
        };
        let weight = |one: &Rejection| (one.case.inside_profile, one.result.effect);
        let mut groups: Vec<Vec<Rejection>> = Vec::new();
        for label in [Label::Regressed, Label::StillFailing, Label::Fixed] {
            for case in &self.draws {
                let each = case.tests.iter().filter(|test| test.label == Some(label)).filter_map(|test| {
                    let result =
                        if label == Label::Fixed { test.baseline.as_ref()? } else { &test.candidate };
                    Some(Rejection { label, case, test, result })
                });
                let Some(worst) = each.max_by(|a, b| a.result.effect.total_cmp(&b.result.effect)) else {
                    continue;
                };
                match groups.iter_mut().find(|group| cause(&group[0]) == cause(&worst)) {
                    Some(group) if weight(&worst) > weight(&group[0]) => group.insert(0, worst),
                    Some(group) => group.push(worst),
                    None => groups.push(vec![worst]),
                }
            }
        }
        groups
    }
}
