//! A worker's verifier of speculative drafts.

use std::time::Duration;

use anyhow::Result;
use evidence::{Execution, ThreadOrder};

use super::Worker;
use super::protocol::Request;
use crate::call::{Answer, VerifyCall};
use crate::suite::Pace;

impl Worker {
    pub(super) fn verified(
        &mut self,
        VerifyCall { verifier, logits, drafts, options }: VerifyCall,
    ) -> Result<Answer> {
        let request = Request::Verify {
            verifier: verifier.into(),
            layout: logits.into(),
            drafts: drafts.clone(),
            options: options.clone(),
        };
        // As for any call, far above what an honest verifier needs on a busy machine.
        let (start, each_row, each_logit) = match (&self.profile.execution, self.profile.pace) {
            (_, Pace::Interpreted) => (60.0, 30.0, 1e-3),
            (Execution::Executor { .. }, _) => (120.0, 0.1, 1e-4),
            (execution, _) => (if execution.is_gpu() { 120.0 } else { 20.0 }, 2e-3, 1e-5),
        };
        let seconds = start + each_row * logits.rows() as f64 + each_logit * logits.logits.len() as f64;
        let limit = self.call_timeout.unwrap_or(Duration::from_secs_f64(seconds));
        let is_even = options.thread_order == ThreadOrder::default();
        self.settled(is_even, |worker| worker.answer(&request, Some(logits), drafts.blank(), limit))
    }
}
