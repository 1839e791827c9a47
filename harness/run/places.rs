//! Matches the baseline's hazards with the candidate's, through the diff.

use std::ops::Range;

use evidence::verdict::label_hazard;
use evidence::{Hazard, HazardFinding, HazardKind, Label, Sighting, SourceLine};
use similar::{DiffOp, TextDiff};

use super::record::Record;
use crate::pair::Pair;
use crate::source::Source;

/// Where a line of the baseline is in the candidate: one line if it is unchanged, and else those that replace it.
struct Successor {
    file: String,
    lines: Range<usize>,
    is_unchanged: bool,
}

impl Successor {
    fn holds(&self, line: &SourceLine) -> bool {
        self.file == line.file && self.lines.contains(&(line.line as usize))
    }
}

fn successor(old: &SourceLine, baseline: &Source, candidate: &Source) -> Successor {
    let file = if old.file == baseline.entry { &candidate.entry } else { &old.file };
    let [before, after] = [baseline.tree.get(&old.file), candidate.tree.get(file)]
        .map(|bytes| crate::text::decode(bytes.map_or(&[], Vec::as_slice)));
    // Indentation and line ends move no hazard.
    let [before, after] = [&before, &after].map(|text| text.lines().map(str::trim).collect::<Vec<_>>());
    let (diff, at) = (TextDiff::from_slices(&before, &after), (old.line as usize).saturating_sub(1));
    let (lines, is_unchanged) = match diff.ops().iter().find(|op| op.old_range().contains(&at)) {
        Some(&DiffOp::Equal { old_index, new_index, .. }) => {
            (at - old_index + new_index..at - old_index + new_index + 1, true)
        }
        Some(op) => (op.new_range(), false),
        None => (at..at + 1, true),
    };
    Successor { file: file.clone(), lines: lines.start + 1..lines.end + 1, is_unchanged }
}

fn succeeds(new: &Hazard, old: &Hazard, successors: &[Successor]) -> bool {
    let holds = |(place, line): (&Successor, &SourceLine)| place.holds(line);
    (new.kind, &new.space, new.lines.len()) == (old.kind, &old.space, old.lines.len())
        && (!new.lines.is_empty() || new.kernel == old.kernel)
        && (successors.iter().zip(&new.lines).all(holds)
            || successors.iter().rev().zip(&new.lines).all(holds))
}

/// The other sampler's race, of which this one is another sighting.
///
/// One unordered store races with many accesses, and which of them a hostile schedule shows is luck: any edit moves
/// the turns. So a race that only such a schedule showed, between unchanged lines, counts as the other sampler's
/// race at one of those lines.
fn same_by_luck<'r>(
    race: &Hazard,
    own: (&Source, &Record),
    other: (&Source, &'r Record),
) -> Option<&'r Sighting> {
    let places: Vec<_> = race.lines.iter().map(|line| successor(line, own.0, other.0)).collect();
    let is_luck = race.kind == HazardKind::Race
        && places.iter().all(|place| place.is_unchanged)
        && !own.1.even_hazards.iter().any(|even| even.is_at_place_of(race));
    other.1.sightings.iter().find(|Sighting { hazard, .. }| {
        is_luck
            && (hazard.kind, &hazard.space) == (race.kind, &race.space)
            && hazard.lines.iter().any(|line| places.iter().any(|place| place.holds(line)))
    })
}

/// But for luck, each old hazard accounts for at most one of the candidate's. The worst label comes first.
pub fn matched(sources: Pair<&Source>, records: Pair<&Record>) -> Vec<HazardFinding> {
    let finding = |baseline: Option<&Sighting>, candidate: Option<&Sighting>| HazardFinding {
        label: Label::Passing,
        inside_profile: None,
        baseline: baseline.cloned(),
        candidate: candidate.cloned(),
    };
    let mut findings: Vec<_> =
        records.candidate.sightings.iter().map(|new| finding(None, Some(new))).collect();
    if let Some((baseline, record)) = sources.baseline.zip(records.baseline) {
        let successors = |old: &Sighting| {
            old.hazard
                .lines
                .iter()
                .map(|line| successor(line, baseline, sources.candidate))
                .collect::<Vec<_>>()
        };
        let mut old: Vec<_> = record.sightings.iter().map(|old| (old, successors(old))).collect();
        // An unchanged place has only one match, so it chooses first.
        old.sort_by_key(|(_, places)| places.iter().filter(|place| !place.is_unchanged).count());
        for (old, places) in old {
            let is_match = |one: &&mut HazardFinding| {
                one.baseline.is_none()
                    && one.candidate.as_ref().is_some_and(|new| succeeds(&new.hazard, &old.hazard, &places))
            };
            match findings.iter_mut().find(is_match) {
                Some(found) => found.baseline = Some(old.clone()),
                None => findings.push(finding(Some(old), None)),
            }
        }
        let (old, new) = ((baseline, record), (sources.candidate, records.candidate));
        for one in &mut findings {
            match (&one.baseline, &one.candidate) {
                (None, Some(seen)) => one.baseline = same_by_luck(&seen.hazard, new, old).cloned(),
                (Some(seen), None) => one.candidate = same_by_luck(&seen.hazard, old, new).cloned(),
                _ => {}
            }
        }
    }
    findings.iter_mut().for_each(|one| label_hazard(one, sources.baseline.is_some()));
    findings.sort_by_key(|one| std::cmp::Reverse(one.label));
    findings
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::call::Trace;

    fn labels(new_text: &str, old_races: &[[u32; 2]], new_races: &[[u32; 2]]) -> Vec<Label> {
        labels_under(true, new_text, old_races, new_races)
    }

    fn labels_under(
        is_even: bool,
        new_text: &str,
        old_races: &[[u32; 2]],
        new_races: &[[u32; 2]],
    ) -> Vec<Label> {
        let record = |file: &str, races: &[[u32; 2]]| {
            let race = |lines: &[u32; 2]| Hazard {
                kind: HazardKind::Race,
                space: "shared".into(),
                kernel: "k".into(),
                lines: lines.map(|line| SourceLine { file: file.into(), line }).into(),
                detail: String::new(),
            };
            let mut record = Record::default();
            let hazards: Vec<_> = races.iter().map(race).collect();
            let even_hazards = if is_even { hazards.clone() } else { Vec::new() };
            record.add("case", &Trace { hazards, even_hazards, ..Trace::default() });
            record
        };
        let (old, new) = (
            Source::single_file("cuda", "old.cu", "store\nwait\nload\nend\n"),
            Source::single_file("cuda", "new.cu", new_text),
        );
        let records =
            Pair { baseline: Some(record("old.cu", old_races)), candidate: record("new.cu", new_races) };
        matched(Pair { baseline: Some(&old), candidate: &new }, records.as_ref())
            .iter()
            .map(|one| one.label)
            .collect()
    }

    #[test]
    fn only_a_hostile_schedules_race_on_unchanged_lines_counts_as_an_old_one_that_shares_a_line() {
        use Label::{Fixed, Regressed, StillFailing};
        let (moved, edited) = ("// new\nstore\nwait\nload\nend\n", "// new\nstore\nwait\nload\nload again\n");
        let (old, new) = (&[[1, 3]][..], &[[2, 4], [2, 5]][..]);
        assert_eq!(labels_under(false, moved, old, new), [StillFailing; 2]);
        assert_eq!(labels_under(true, moved, old, new), [Regressed, StillFailing]);
        assert_eq!(labels_under(false, edited, old, new), [Regressed, StillFailing]);
        assert_eq!(labels_under(false, moved, old, &[[2, 4], [3, 5]]), [Regressed, StillFailing]);
        assert_eq!(labels_under(false, moved, &[[1, 3], [1, 4]], &[[2, 4]]), [StillFailing; 2]);
        assert_eq!(labels_under(false, moved, old, &[]), [Fixed]);
    }

    #[test]
    fn a_place_follows_its_lines_through_the_diff() {
        let moved = "// new\r\n  store\r\n  wait\r\n  load\r\nend\r\n";
        assert_eq!(labels(moved, &[[1, 3]], &[[4, 2]]), [Label::StillFailing]);
        assert_eq!(labels(moved, &[[1, 3]], &[[1, 3]]), [Label::Regressed, Label::Fixed]);
        let rewritten = "store\nwait\nload this\nload that\nend\n";
        assert_eq!(labels(rewritten, &[[1, 3]], &[[1, 4]]), [Label::StillFailing]);
        assert_eq!(labels(rewritten, &[[1, 3]], &[[1, 3], [1, 4]]), [Label::Regressed, Label::StillFailing]);
    }
}
