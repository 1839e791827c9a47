//! The cases that claim a number of multiprocessors, on a card that has its own.

use super::Case;

#[derive(Clone, Copy)]
pub struct Multiprocessors {
    pub count: u32,
    /// The sampler learns the number from samplegate, and so can be told of fewer.
    pub can_claim: bool,
}

/// A claim that cannot be made becomes a batch that leaves each row as many of the card's own. `again` is a second
/// copy of the cases, from which each claim that can be made gets such a twin, since a server has the whole card.
pub fn aim(cases: &mut Vec<Case>, again: Vec<Case>, card: Multiprocessors) {
    let claim = |case: &Case| case.recipe.options.multiprocessors;
    let keeps_claim = |case: &Case| claim(case).is_none_or(|count| card.can_claim && count <= card.count);
    let wanted: Vec<_> =
        cases.iter().filter(|case| claim(case).is_some()).map(|case| case.name.clone()).collect();
    let mut at = cases.iter().rposition(|case| claim(case).is_some()).map_or(0, |last| last + 1);
    at -= cases[..at].iter().filter(|case| !keeps_claim(case)).count();
    cases.retain(keeps_claim);
    for mut case in again.into_iter().filter(|case| wanted.contains(&case.name)) {
        let Some(claimed) = case.recipe.options.multiprocessors.take() else { continue };
        let rows = (case.rows * card.count as usize / claimed as usize).max(1);
        case.name = case
            .name
            .replace(&format!("{claimed}-sms-b{}", case.rows), &format!("{}-sms-b{rows}", card.count));
        case.rows = rows;
        case.recipe.options.multiprocessors = card.can_claim.then_some(card.count);
        if cases.iter().all(|known| known.name != case.name) {
            cases.insert(at, case);
            at += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Size, catalogue};
    use super::*;

    fn slices(count: u32, can_claim: bool) -> Vec<(String, usize, Option<u32>)> {
        let all = || catalogue(Size::Standard, Default::default());
        let mut cases = all();
        aim(&mut cases, all(), Multiprocessors { count, can_claim });
        let slices = cases.into_iter().filter_map(|case| {
            Some((
                case.name.strip_prefix("slices/")?.to_owned(),
                case.rows,
                case.recipe.options.multiprocessors,
            ))
        });
        slices.collect()
    }

    #[test]
    fn on_any_card_every_name_is_true_and_the_whole_card_is_tried() {
        for (count, can_claim) in (1..=200).step_by(11).flat_map(|count| [(count, false), (count, true)]) {
            let slices = slices(count, can_claim);
            for (name, rows, claim) in &slices {
                assert!(claim.is_none_or(|claim| can_claim && claim <= count), "{name}");
                let truth = format!("{}-sms-b{rows}", claim.unwrap_or(count));
                assert!(!name.contains("-sms-") || *name == truth, "{name} is {truth}");
                assert_eq!(slices.iter().filter(|(other, ..)| other == name).count(), 1);
            }
            for name in [format!("{count}-sms-b1"), format!("{count}-sms-b{count}"), "long-ties-3".into()] {
                assert!(slices.iter().any(|(known, ..)| *known == name), "{name}");
            }
        }
        assert!(slices(188, false).contains(&("long-ties-5".into(), 47, None)));
        assert!(slices(188, true).contains(&("long-ties-5".into(), 1, Some(4))));
    }
}
