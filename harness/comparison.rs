//! What a comparison of a card with the executor found.

use evidence::{Execution, FaultKind};
use serde::{Deserialize, Serialize};

use crate::call::Fault;

/// The lists hold sentences for the summary.
#[derive(Serialize, Deserialize)]
pub struct Comparison {
    pub execution: Execution,
    /// What `compared` counts, in the plural, such as "launches".
    pub unit: String,
    pub compared: usize,
    pub differences: Vec<String>,
    pub left_out: Vec<String>,
    pub notes: Vec<String>,
}

impl Comparison {
    pub fn new(execution: Execution, unit: &str) -> Self {
        Self {
            execution,
            unit: unit.into(),
            compared: 0,
            differences: Vec::new(),
            left_out: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// Records a kernel fault. It leaves the CUDA context unusable, so the comparison stops there.
    pub fn fault(&mut self, place: &str, fault: &Fault) {
        if !matches!(fault.kind, FaultKind::Machine | FaultKind::Unmodelled) {
            self.differences.push(format!("{place} ends in a fault: {fault}."));
        }
        self.left_out.push(format!("Nothing after {place} was compared: {fault}."));
    }
}
