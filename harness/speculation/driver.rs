//! Puts a case to one verifier: draws the drafts, makes the calls, and follows each request through its rounds.

use std::borrow::Cow;

use anyhow::Result;
use evidence::VerifierSummary;
use rand::Rng;
use rand_chacha::ChaCha8Rng;
use samplegate_reference::Distribution;

use super::request::{Laws, Proposals};
use super::{Request, Tally, Test, Verification};
use crate::call::{Batch, Drafts, Fault, PLACEHOLDER};
use crate::digest::seeded_rng;

/// Why a case did not run to its end.
#[derive(Debug)]
pub enum Halt {
    /// A finding about the verifier.
    Fault(Fault),
    Error(anyhow::Error),
}

/// Makes one call, and gives [`Drafts::answer_length`] ids for each request.
pub type Ask<'a> = &'a mut dyn FnMut(&Batch, &Drafts) -> Result<Vec<i64>, Halt>;

type Stream<'l> = Box<dyn Iterator<Item = u32> + 'l>;

/// One request of a call.
#[derive(Clone)]
struct Row {
    kind: usize,
    seed: u64,
    /// From its rounds so far.
    tokens: Vec<u32>,
    drafts: Vec<i32>,
    /// None of its outcomes has been malformed or outside the support.
    is_sound: bool,
}

pub struct Driver<'d> {
    case: &'d Verification,
    laws: Vec<Laws>,
    /// The case's requests, in the form that the verifier takes.
    requests: Cow<'d, [Request]>,
    draws_drafts: bool,
}

/// An independent stream of draws for each position of each kind of request.
fn streams<'l>(
    laws: &'l [Laws],
    rows: fn(&Laws) -> &[Distribution],
    seed: u64,
    name: &str,
) -> Vec<Vec<Stream<'l>>> {
    let mut rng = seeded_rng(seed, name);
    let mut stream = |law: &'l Distribution| -> Stream<'l> { Box::new(law.draws(rng.next_u64())) };
    laws.iter().map(|laws| rows(laws).iter().map(&mut stream).collect()).collect()
}

fn next(stream: &mut Stream) -> u32 {
    stream.next().expect("a stream of draws has no end")
}

impl<'d> Driver<'d> {
    pub fn new(case: &'d Verification, verifier: &VerifierSummary) -> Result<Self> {
        let laws =
            case.requests.iter().map(|one| one.laws(&case.semantics)).collect::<Result<Vec<_>, _>>()?;
        let requests = match verifier.filters {
            true => Cow::Borrowed(&case.requests[..]),
            false => case.requests.iter().zip(&laws).map(|(one, laws)| one.filtered(laws)).collect(),
        };
        Ok(Self { case, laws, requests, draws_drafts: verifier.draws_drafts })
    }

    /// Makes the first `calls` of the case's calls.
    pub fn run(&self, calls: usize, ask: Ask) -> Result<Tally<'_>, Halt> {
        let case = self.case;
        let mut tally = Tally::new(case, &self.laws);
        let mut seeds = seeded_rng(case.seed, "seeds");
        let mut drafts = streams(&self.laws, |laws| &laws.draft, case.seed, "drafts");
        let mut fresh = streams(&self.laws, |laws| &laws.target, case.seed, "completions");
        let mut kinds = (0..case.requests.len()).cycle();
        for &size in case.calls.iter().take(calls) {
            let row = |kind| Row {
                kind,
                seed: seeds.next_u64(),
                tokens: Vec::new(),
                drafts: Vec::new(),
                is_sound: true,
            };
            let mut rows: Vec<_> = kinds.by_ref().take(size).map(row).collect();
            for _ in 0..case.rounds {
                rows.iter_mut().for_each(|row| self.draft(row, &mut drafts[row.kind]));
                let answers = self.call(&rows, ask)?;
                self.vary(&rows, &answers, &mut seeds, &mut tally, ask)?;
                for (row, answer) in rows.iter_mut().zip(answers.chunks(answers.len() / size)) {
                    let asked = (!self.draws_drafts || !case.requests[row.kind].is_sampled())
                        .then_some(&row.drafts[..]);
                    row.is_sound &= tally.add_round(row.kind, &mut row.tokens, asked, answer);
                }
            }
            for mut row in rows.into_iter().filter(|row| row.is_sound) {
                row.tokens.truncate(case.length());
                let missing = row.tokens.len()..case.length();
                row.tokens.extend(fresh[row.kind][missing].iter_mut().map(next));
                tally.add_sequence(row.kind, &row.tokens);
            }
        }
        Ok(tally)
    }

    fn draft(&self, row: &mut Row, streams: &mut [Stream]) {
        let streams = &mut streams[row.tokens.len()..][..self.requests[row.kind].drafts];
        row.drafts = streams.iter_mut().map(|stream| next(stream) as i32).collect();
        row.drafts.resize(self.case.steps, PLACEHOLDER);
    }

    fn call(&self, rows: &[Row], ask: Ask) -> Result<Vec<i64>, Halt> {
        let (steps, mut logits) = (self.case.steps, Batch::new(self.case.vocab(), 0));
        let drafts = Drafts {
            steps,
            is_sampled: self.requests[0].is_sampled(),
            ids: rows.iter().flat_map(|row| &row.drafts).copied().collect(),
            positions: rows.iter().map(|row| row.tokens.len() as u64).collect(),
        };
        logits.logits.reserve(rows.len() * drafts.rows() * logits.vocab);
        for row in rows {
            let (request, start) = (&self.requests[row.kind], row.tokens.len());
            // Under a placeholder lies an ordinary row, as in a server's cache of draft logits.
            let draft = match &request.proposals {
                Proposals::Sampled(rows) => &rows[start..][..steps],
                Proposals::Fixed(_) => &[],
            };
            for values in request.target[start..][..=steps].iter().chain(draft) {
                logits.push(values, request.params, row.seed);
            }
        }
        ask(&logits, &drafts)
    }

    /// Makes the call again in each way that the case tests.
    fn vary(
        &self,
        rows: &[Row],
        answers: &[i64],
        seeds: &mut ChaCha8Rng,
        tally: &mut Tally,
        ask: Ask,
    ) -> Result<(), Halt> {
        let each: Vec<_> = answers.chunks(answers.len() / rows.len()).collect();
        for &test in &self.case.tests {
            let (places, is_reseeded): (Vec<_>, _) = match test {
                Test::Again => ((0..rows.len()).collect(), false),
                Test::BatchInvariant => ((0..rows.len()).rev().step_by(2).collect(), false),
                Test::OwnSeed => ((0..rows.len()).collect(), true),
                _ => continue,
            };
            let mut varied: Vec<_> = places.iter().map(|&place| rows[place].clone()).collect();
            varied.iter_mut().skip(1).filter(|_| is_reseeded).for_each(|row| row.seed = seeds.next_u64());
            let again = self.call(&varied, ask)?;
            // Drafts that an engine draws follow the seed by themselves, so only rows with the same drafts count.
            let pairs = places.iter().map(|&place| each[place]).zip(again.chunks(each[0].len()));
            let steps = self.case.steps;
            for (old, new) in pairs.filter(|(old, new)| !is_reseeded || old[..steps] == new[..steps]) {
                tally.add_repeat(test, old, new);
            }
        }
        Ok(())
    }
}
