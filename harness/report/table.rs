//! Rows of text, which each report lays out in its own way.

use std::fmt;

use crate::text::printable;

#[derive(Default)]
pub struct Table {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Self {
        Self { header: header.iter().map(|&title| title.into()).collect(), rows: rows.into_iter().collect() }
    }
}

/// In aligned columns, for a terminal.
impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = || std::iter::once(&self.header).chain(&self.rows);
        let width = |column: usize| lines().map(|line| line[column].chars().count()).max().unwrap_or(0);
        let widths: Vec<_> = (0..self.header.len()).map(width).collect();
        for line in lines() {
            let cells: String = line
                .iter()
                .zip(&widths)
                .map(|(cell, width)| format!("  {:width$}", printable(cell)))
                .collect();
            writeln!(f, "{}", cells.trim_end())?;
        }
        Ok(())
    }
}
