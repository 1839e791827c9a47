//! Applies hunks to one file, at the places that `patch --fuzz=0` picks. Only line endings may differ.

use anyhow::{Result, bail};

use super::hunk::{Hunk, Role};
use super::{BOM, content, quote};

/// How far from its stated place an error looks for what a hunk was meant to match.
const NEARBY_LINES: usize = 1000;

/// The edited file, and the offset in lines at which each hunk applied.
pub fn apply(file: &[u8], hunks: &[Hunk]) -> Result<(Vec<u8>, Vec<i64>)> {
    let knows_mark = hunks.iter().take(1).flat_map(Hunk::old_lines).any(|line| line.starts_with(BOM));
    let (mark, text) = file.split_at(if file.starts_with(BOM) && !knows_mark { BOM.len() } else { 0 });
    let file = File(text.split_inclusive(|&byte| byte == b'\n').collect());
    let places = file.place(hunks);
    if places.len() < hunks.len() {
        let (number, hunk) = (places.len() + 1, &hunks[places.len()]);
        bail!("hunk {number} ({}) does not apply: {}", hunk.header, file.explain(hunks, &places));
    }
    let offsets = hunks.iter().zip(&places).map(|(hunk, &at)| at as i64 - hunk.old_start as i64).collect();
    Ok(([mark, &file.rewrite(hunks, &places)].concat(), offsets))
}

struct File<'a>(Vec<&'a [u8]>);

impl File<'_> {
    /// Where each hunk starts, up to the first that fits nowhere.
    fn place(&self, hunks: &[Hunk]) -> Vec<usize> {
        let mut places = Vec::new();
        while let Some(hunk) = hunks.get(places.len()) {
            let (guess, settled) = resume(hunks, &places);
            let Some(at) = self.find(hunk, guess, settled) else { break };
            places.push(at);
        }
        places
    }

    /// The match nearest to `guess`, the later of two, that changes none of the first `settled` lines.
    fn find(&self, hunk: &Hunk, guess: usize, settled: usize) -> Option<usize> {
        let (old, (before, after)) = (hunk.old_lines(), hunk.context());
        let last = self.0.len().checked_sub(old.len())?;
        let fits =
            |&at: &usize| at <= last && at + before >= settled && self.first_difference(&old, at).is_none();
        // diff cuts the context short only at either end of a file.
        if before < after && hunk.old_start == 0 {
            Some(0).filter(fits)
        } else if after < before {
            Some(last).filter(fits)
        } else if old.is_empty() {
            Some(guess).filter(fits)
        } else {
            outwards(guess.min(last), last).find(fits)
        }
    }

    fn matches(&self, line: &[u8], at: usize) -> bool {
        let ends_well = line.ends_with(b"\n") || at + 1 == self.0.len();
        ends_well && self.0.get(at).is_some_and(|found| content(found) == content(line))
    }

    fn first_difference(&self, old: &[&[u8]], at: usize) -> Option<usize> {
        (0..old.len()).find(|&index| !self.matches(old[index], at + index))
    }

    fn rewrite(&self, hunks: &[Hunk], places: &[usize]) -> Vec<u8> {
        let crlf = 2 * self.0.iter().filter(|line| line.ends_with(b"\r\n")).count() > self.0.len();
        let ending: &[u8] = if crlf { b"\r\n" } else { b"\n" };
        let mut output = Vec::new();
        let mut put = |parts: &[&[u8]]| {
            if output.last().is_some_and(|&byte| byte != b'\n') {
                output.extend_from_slice(ending);
            }
            parts.iter().for_each(|part| output.extend_from_slice(part));
        };
        let mut copied = 0;
        for (hunk, &start) in hunks.iter().zip(places) {
            // A hunk that has the file's own line endings may be changing them on purpose.
            let old = hunk.old_lines();
            let verbatim = self.0[start..].starts_with(&old) && (!old.is_empty() || self.0.is_empty());
            let mut at = start;
            for (role, text) in &hunk.lines {
                if *role != Role::Context {
                    self.0[copied..at].iter().for_each(|line| put(&[line]));
                    copied = at + usize::from(*role == Role::Removed);
                }
                match role {
                    Role::Added if verbatim || !text.ends_with(b"\n") => put(&[text]),
                    Role::Added => put(&[content(text), ending]),
                    Role::Context | Role::Removed => at += 1,
                }
            }
        }
        self.0[copied..].iter().for_each(|line| put(&[line]));
        output
    }

    /// Why the hunk after those at `places` fits nowhere.
    fn explain(&self, hunks: &[Hunk], places: &[usize]) -> String {
        let hunk = &hunks[places.len()];
        let (guess, settled) = resume(hunks, places);
        let reversed: Vec<_> = hunks.iter().map(Hunk::reversed).collect();
        let undone = &reversed[places.len()];
        if !undone.old_lines().is_empty() {
            if self.place(&reversed).len() == hunks.len() {
                return "the patch is reversed or already applied".into();
            } else if self.find(undone, guess, settled).is_some() {
                return "this hunk is reversed or already applied".into();
            }
        }
        if hunk.padded {
            return "the patch ends in the middle of it".into();
        }
        let old = hunk.old_lines();
        let misses =
            |&at: &usize| (0..old.len()).filter(|&index| !self.matches(old[index], at + index)).count();
        let nearby = outwards(guess.min(self.0.len()), self.0.len()).take(2 * NEARBY_LINES);
        let at = nearby.min_by_key(misses).unwrap_or(0);
        match self.first_difference(&old, at) {
            Some(index) => {
                let found =
                    self.0.get(at + index).map_or("past the end of the file".into(), |line| quote(line));
                format!("line {} is {found}, but the patch expects {}", at + index + 1, quote(old[index]))
            }
            None if at + hunk.context().0 < settled => "it overlaps or comes before an earlier hunk".into(),
            None if old.is_empty() => format!("the file has only {} lines", self.0.len()),
            None => format!(
                "it matches at line {}, but with unequal context before and after, it must touch an end of the file",
                at + 1
            ),
        }
    }
}

/// Where to look for the hunk after those at `places`, and how many lines they have settled.
fn resume(hunks: &[Hunk], places: &[usize]) -> (usize, usize) {
    let start = hunks[places.len()].old_start;
    let Some(&at) = places.last() else { return (start, 0) };
    let previous = &hunks[places.len() - 1];
    ((start + at).saturating_sub(previous.old_start), at + previous.old_lines().len() - previous.context().1)
}

/// 0..=last, by distance from `centre`.
fn outwards(centre: usize, last: usize) -> impl Iterator<Item = usize> {
    let sides = move |step| [Some(centre + step).filter(|&at| at <= last), centre.checked_sub(step)];
    std::iter::once(centre).chain((1..=last).flat_map(sides).flatten())
}
