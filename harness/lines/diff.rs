//! The lines whose code differs from the baseline's, ignoring comments and whitespace.

use std::collections::BTreeSet;
use std::ops::Range;

use similar::{Algorithm, DiffTag, TextDiff};

use super::outline::{File, Language, Outline, Role};
pub use super::syntax::text_of;

/// Lines are counted from 1.
#[derive(Default)]
pub struct Change {
    pub changed: BTreeSet<u32>,
    /// Unchanged lines that represent a deletion, or a Python block whose indentation changed.
    pub places: BTreeSet<u32>,
    /// Line numbers in the baseline.
    pub removed: BTreeSet<u32>,
}

/// Reports show this diff too, so that they mark the lines that were judged.
pub fn aligned<'t>(old: &'t str, new: &'t str) -> TextDiff<'t, 't, str> {
    TextDiff::configure().algorithm(Algorithm::Patience).diff_lines(old, new)
}

/// The numbers of the lines in the range that have code, and that code without whitespace.
fn code_in(file: &File, range: Range<usize>) -> (Vec<u32>, Vec<String>) {
    let code = range
        .filter_map(|at| Some((at as u32 + 1, file.code.get(at)?.split_whitespace().collect::<String>())));
    code.filter(|(_, code)| !code.is_empty()).unzip()
}

fn indent(file: &File, line: u32) -> usize {
    let code = &file.code[line as usize - 1];
    code.len() - code.trim_start().len()
}

impl Change {
    pub fn of_new(file: &File) -> Self {
        Self { changed: code_in(file, 0..file.code.len()).0.into_iter().collect(), ..Self::default() }
    }

    pub fn between(before: &Outline, old: &File, new: &File) -> Self {
        let mut change = Self::default();
        for op in aligned(&old.text, &new.text).ops() {
            // Equal text is compared too, since a comment may have been opened around it.
            let ((from, old_code), (to, new_code)) =
                (code_in(old, op.old_range()), code_in(new, op.new_range()));
            for inner in similar::capture_diff_slices(Algorithm::Patience, &old_code, &new_code) {
                let (removed, added) = (&from[inner.old_range()], &to[inner.new_range()]);
                if inner.tag() == DiffTag::Equal {
                    let has_moved =
                        new.language == Language::Python && indent(old, removed[0]) != indent(new, added[0]);
                    change.places.extend(has_moved.then_some(added[0]));
                    continue;
                }
                change.changed.extend(added);
                change.removed.extend(removed);
                if added.is_empty() && is_inside_function(before, old, removed) {
                    let next =
                        to.get(inner.new_range().start).map_or(op.new_range().end, |&line| line as usize - 1);
                    change.places.extend(place(new, next, indent(old, removed[0])));
                }
            }
        }
        change.places.retain(|line| !change.changed.contains(line));
        change
    }
}

/// Only a deletion inside a function needs covering: a deleted function or declaration leaves nothing to run.
fn is_inside_function(outline: &Outline, file: &File, removed: &[u32]) -> bool {
    let holds = |lines: &BTreeSet<u32>| removed.iter().any(|line| lines.contains(line));
    outline.statements[file.statements.clone()].iter().any(|statement| {
        let header =
            statement.function.map(|function| &outline.statements[outline.functions[function].header]);
        holds(&statement.lines)
            && matches!(statement.role, Role::Action | Role::Import)
            && header.is_some_and(|header| !holds(&header.lines))
    })
}

/// The line that represents a deletion: the next one if it is in the same block, and else the previous one.
/// `next` counts from 0.
fn place(file: &File, next: usize, depth: usize) -> Option<u32> {
    let has_code = |&at: &usize| !file.code[at].is_empty();
    let after = (next..file.code.len()).find(has_code).map(|at| at as u32 + 1);
    let before = (0..next.min(file.code.len())).rfind(has_code).map(|at| at as u32 + 1);
    let in_block = before.and_then(|last| {
        (1..=last).rfind(|&line| has_code(&(line as usize - 1)) && indent(file, line) <= depth)
    });
    after.filter(|&line| indent(file, line) == depth).or(in_block).or(after)
}
