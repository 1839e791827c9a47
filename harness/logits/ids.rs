//! Token ids beside the logits, which are then sorted, or only the best few of each row.

use anyhow::{Result, ensure};

use super::stack::Stack;
use crate::limits;

pub struct Ids {
    /// A row for each row of logits, or one for all.
    ids: Stack,
    pub vocab: usize,
}

impl Ids {
    /// None if they are 0, 1, 2 and so on, and so say nothing.
    pub fn new(ids: Stack) -> Result<Option<Self>> {
        let (mut vocab, mut is_in_order) = (0, true);
        for row in 0..ids.rows() {
            let mut own = ids.read(row..row + 1)?;
            is_in_order &= own.iter().enumerate().all(|(at, &id)| id == at as f32);
            own.sort_unstable_by(f32::total_cmp);
            for (at, &id) in own.iter().enumerate() {
                let is_id = id.fract() == 0.0 && (0.0..limits::VOCAB as f32).contains(&id);
                ensure!(is_id, "row {row}: {id} is not a token id under {}", limits::VOCAB);
                ensure!(
                    at == 0 || own[at - 1] != id,
                    "row {row} has token {id} twice; in a table of several rows, give each line's in a column `row`"
                );
                vocab = vocab.max(id as usize + 1);
            }
        }
        Ok((!is_in_order).then_some(Self { ids, vocab }))
    }

    /// Puts the logits of the rows from `first` on at their ids. A token that a row does not list gets -inf.
    pub fn scatter(&self, logits: &Stack, first: usize, out: &mut [f32]) -> Result<()> {
        out.fill(f32::NEG_INFINITY);
        for (row, out) in (first..).zip(out.chunks_mut(self.vocab)) {
            let own = row % self.ids.rows();
            for (id, logit) in self.ids.read(own..own + 1)?.into_iter().zip(logits.read(row..row + 1)?) {
                // The file may have changed since it was opened.
                ensure!((id as usize) < out.len(), "row {row}: {id} is not a token id");
                out[id as usize] = logit;
            }
        }
        Ok(())
    }
}
