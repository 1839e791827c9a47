//! What a comparison of a card with the executor found.

use evidence::{Execution, FaultKind};
use serde::{Deserialize, Serialize};

use crate::call::Fault;

/// Each list has a sentence for each item.
#[derive(Serialize, Deserialize)]
pub struct Comparison {
    pub execution: Execution,
    /// What is counted, in the plural.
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

    /// A fault spoils the card's context, so the comparison ends with it.
    pub fn fault(&mut self, place: &str, fault: &Fault) {
        if !matches!(fault.kind, FaultKind::Machine | FaultKind::Unmodelled) {
            self.differences.push(format!("{place} ends in a fault: {fault}."));
        }
        self.left_out.push(format!("Nothing after {place} was compared: {fault}."));
    }
}
