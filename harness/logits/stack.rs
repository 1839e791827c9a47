//! The rows of one tensor, or of several in turn, as in the scores that transformers' `generate` returns.

use std::ops::Range;

use anyhow::{Context, Result, ensure};

use super::tensor::Tensor;

pub struct Stack {
    pub parts: Vec<Tensor>,
    /// The row after each part's last.
    ends: Vec<usize>,
    pub width: usize,
}

impl Stack {
    pub fn new(parts: Vec<Tensor>) -> Result<Self> {
        let width_of = |part: &Tensor| part.shape.last().copied().unwrap_or(1);
        let (width, mut ends) = (parts.first().map_or(0, width_of), Vec::<usize>::new());
        for part in &parts {
            ensure!(width_of(part) == width, "its tensors differ in their last dimension");
            ends.push(
                part.rows().checked_add(ends.last().copied().unwrap_or(0)).context("it has too many rows")?,
            );
        }
        Ok(Self { parts, ends, width })
    }

    pub fn rows(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    /// For each leading axis, its length and how many consecutive rows share a place on it. A list of tensors counts
    /// as an axis, if they are alike.
    pub fn axes(&self) -> Vec<(usize, usize)> {
        let first = &self.parts[0];
        let outer = first
            .shape
            .split_last()
            .and_then(|(_, leading)| leading.first())
            .map(|&size| (size, first.rows() / size));
        match self.parts.len() {
            1 => outer.into_iter().collect(),
            count if self.parts.iter().all(|part| part.shape == first.shape) => {
                outer.into_iter().chain([(count, first.rows())]).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Fills `out` with whole rows, from `first` on.
    pub fn read_into(&self, mut first: usize, mut out: &mut [f32]) -> Result<()> {
        while !out.is_empty() {
            let at = self.ends.partition_point(|&end| end <= first);
            let (part, end) = (&self.parts[at], self.ends[at]);
            let (own, rest) = out.split_at_mut(out.len().min((end - first) * self.width));
            part.read_into(first + part.rows() - end, own)?;
            (first, out) = (end, rest);
        }
        Ok(())
    }

    pub fn read(&self, rows: Range<usize>) -> Result<Vec<f32>> {
        let mut values = vec![0.0; rows.len() * self.width];
        self.read_into(rows.start, &mut values)?;
        Ok(values)
    }
}
