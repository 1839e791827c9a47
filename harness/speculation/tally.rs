//! What one verifier gave in one case, and the checks that each outcome must meet.

use evidence::{Acceptance, TestResult};

use super::request::Laws;
use super::{Test, Verification};
use crate::call::PLACEHOLDER;
use crate::text::{plural, thousands};

pub struct Tally<'t> {
    pub(super) case: &'t Verification,
    /// For each kind of request.
    pub(super) kinds: Vec<Outcomes<'t>>,
    checks: Vec<Checked>,
    /// Every answer of the plain calls, one after another.
    pub answers: Vec<i64>,
}

pub(super) struct Outcomes<'o> {
    pub laws: &'o Laws,
    /// The completed sequences, one after another.
    pub tokens: Vec<u32>,
    /// Of each first round, how many drafts were accepted, and its first token.
    pub first_rounds: Vec<(usize, u32)>,
}

/// How often a check that leaves nothing to chance was made, and how often it did not hold.
#[derive(Clone, Default)]
struct Checked {
    made: usize,
    missed: usize,
    example: Option<String>,
}

impl<'t> Tally<'t> {
    pub(super) fn new(case: &'t Verification, laws: &'t [Laws]) -> Self {
        let outcomes = |laws| Outcomes { laws, tokens: Vec::new(), first_rounds: Vec::new() };
        let checks = vec![Checked::default(); case.tests.len()];
        Self { case, kinds: laws.iter().map(outcomes).collect(), checks, answers: Vec::new() }
    }

    fn check(&mut self, test: Test, holds: bool, example: impl FnOnce() -> String) -> bool {
        if let Some(place) = self.case.tests.iter().position(|&planned| planned == test) {
            let checked = &mut self.checks[place];
            (checked.made, checked.missed) = (checked.made + 1, checked.missed + usize::from(!holds));
            if !holds {
                checked.example.get_or_insert_with(example);
            }
        }
        holds
    }

    /// Adds a sound outcome to the request's `tokens`, and returns whether it was sound. `asked` has the drafts that
    /// the harness chose, and is None where the engine drew them.
    pub(super) fn add_round(
        &mut self,
        kind: usize,
        tokens: &mut Vec<u32>,
        asked: Option<&[i32]>,
        answer: &[i64],
    ) -> bool {
        self.answers.extend(answer);
        let (case, start) = (self.case, tokens.len());
        let (request, target) = (&case.requests[kind], &self.kinds[kind].laws.target[start..]);
        let (drafts, outcome) = answer.split_at(case.steps);
        let shown = || format!("request {kind}, where the drafts {drafts:?} gave {outcome:?}");

        let is_token = |id: &i64| (0..case.vocab() as i64).contains(id);
        let (given, rest) = outcome.split_at(outcome.iter().take_while(|id| is_token(id)).count());
        let is_well_formed = (1..=request.drafts + 1).contains(&given.len())
            && drafts.starts_with(&given[..given.len() - 1])
            && rest.iter().all(|&id| id == i64::from(PLACEHOLDER))
            && drafts[..request.drafts].iter().all(is_token)
            && asked.is_none_or(|asked| asked.iter().map(|&id| i64::from(id)).eq(drafts.iter().copied()));
        if !self.check(Test::Form, is_well_formed, shown) {
            return false;
        }

        if request.is_greedy() {
            let best = target.iter().map(|law| i64::from(law.ids()[0]));
            let agreed =
                drafts[..request.drafts].iter().zip(best.clone()).take_while(|(a, b)| *a == b).count();
            let due: Vec<_> = best.take(agreed + 1).collect();
            self.check(Test::Greedy, given == due, || format!("{}, and not {due:?}", shown()));
        }
        let stray =
            given.iter().zip(target).find(|&(&id, law)| law.ids().binary_search(&(id as u32)).is_err());
        let example = || format!("token {} in {}", stray.map_or(0, |(&id, _)| id), shown());
        if !self.check(Test::Support, stray.is_none(), example) {
            return false;
        }
        self.kinds[kind].first_rounds.extend((start == 0).then(|| (given.len() - 1, given[0] as u32)));
        tokens.extend(given.iter().map(|&id| id as u32));
        true
    }

    pub(super) fn add_sequence(&mut self, kind: usize, tokens: &[u32]) {
        self.kinds[kind].tokens.extend(tokens);
    }

    /// One request's answers in the plain call and in the one that `test` varies.
    pub(super) fn add_repeat(&mut self, test: Test, old: &[i64], new: &[i64]) {
        let steps = self.case.steps;
        let words = |answer: &[i64]| format!("{:?} from the drafts {:?}", &answer[steps..], &answer[..steps]);
        self.check(test, old == new, || format!("{}, and then {}", words(old), words(new)));
    }

    /// The result of a test that is not by chance.
    pub(super) fn checked(&self, place: usize) -> TestResult {
        let (test, Checked { made, missed, example }) = (self.case.tests[place], &self.checks[place]);
        let share = *missed as f64 / (*made).max(1) as f64;
        let count = format!("{} of {}", thousands(*missed), plural(*made, "outcome"));
        let fault = match test {
            // Here the answers must differ.
            Test::OwnSeed => {
                let detail = format!("{count} changed when every seed but the first row's did");
                return TestResult::new(*missed == 0, f64::from(u8::from(*missed == 0)), detail);
            }
            Test::Form => "are not some of the drafts, one more token and then -1",
            Test::Support => "have a token outside the target's support",
            Test::Greedy => "are not the one that a greedy target allows",
            _ => "changed",
        };
        let example = example.as_ref().map_or(String::new(), |example| format!(", such as {example}"));
        TestResult::new(*missed > 0, share, format!("{count} {fault}{example}"))
    }

    /// The kinds whose first draft has a rate of acceptance, each with its number.
    pub(super) fn accepting(&self) -> impl Iterator<Item = (usize, &Outcomes<'t>)> {
        self.kinds.iter().enumerate().filter(|(kind, _)| self.case.requests[*kind].accepts_by_chance())
    }

    /// What was accepted, and what exact token-by-token verification accepts on the same requests.
    pub fn acceptance(&self) -> Option<(Acceptance, Acceptance)> {
        let (mut rounds, mut sums) = (0.0, [Acceptance::default(); 2]);
        for (kind, Outcomes { laws, first_rounds, .. }) in self.accepting() {
            let (count, [observed, expected]) = (first_rounds.len() as f64, &mut sums);
            rounds += count;
            observed.first_draft += first_rounds.iter().filter(|round| round.0 > 0).count() as f64;
            observed.per_round += first_rounds.iter().map(|round| round.0).sum::<usize>() as f64;
            let mut reached = count;
            for step in 0..self.case.requests[kind].drafts {
                reached *= laws.target[step].overlap(&laws.draft[step]);
                expected.first_draft += if step == 0 { reached } else { 0.0 };
                expected.per_round += reached;
            }
        }
        let mean = |sum: Acceptance| Acceptance {
            first_draft: sum.first_draft / rounds,
            per_round: sum.per_round / rounds,
        };
        (rounds > 0.0).then(|| sums.map(mean).into())
    }
}
