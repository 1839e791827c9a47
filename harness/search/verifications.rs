//! The search makes no drafts, so a verifier's lines are reached by the cases of verification.

use anyhow::Result;

use super::trials::{Search, Trial};
use crate::functions;
use crate::lines::{Purpose, Standing, Standings};

impl Search<'_> {
    /// Whether the sampler has nothing but a verifier, and so takes none of the search's inputs.
    pub(super) fn only_verifies(&self) -> bool {
        !self.ways.iter().any(|way| functions::ALL.into_iter().any(|function| way.abilities.has(function)))
    }

    /// One after another, while a goal is yet to run.
    pub(super) fn trace_verifications(&mut self) -> Result<()> {
        let is_wanted = |is_due: bool| is_due || self.survey.purpose == Purpose::Audit;
        let mut open: Vec<_> =
            self.survey.goals.iter().filter(|(_, due)| is_wanted(**due)).map(|(&goal, _)| goal).collect();
        for index in 0.. {
            // Until a verifier has run, its lines may seem to be switched off, or no part of the sampler.
            let standings = Standings::new(self.survey, &self.seen);
            open.retain(|&goal| !matches!(standings.of(goal), Standing::Ran(_)));
            if open.is_empty() && !self.trials.is_empty() {
                break;
            }
            let Some((name, trace)) = self.lab.trace_verification(index)? else { break };
            self.seen.add(self.trials.len(), &trace.probes);
            self.seen.files.extend(trace.files);
            let position = Default::default();
            self.trials.push(Trial {
                input: None,
                position,
                readings: trace.probes,
                cost: 0,
                case: Some(name),
            });
        }
        Ok(())
    }
}
