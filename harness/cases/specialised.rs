//! The catalogue for a sampler that compiles its kernels again for each vocabulary size.
//!
//! It has the usual cases, on few sizes. Where a size is the point of a case, fewer such cases are taken.

use evidence::matches;
use samplegate_reference::Semantics;

use super::{Case, Size, catalogue, gather};

/// The sizes that most cases share: a handful of tokens, part of a tile, and two tiles with a ragged end.
pub const SHARED_SIZES: [usize; 3] = [8, 1024, 10_007];

pub fn specialised(size: Size, semantics: Semantics) -> Vec<Case> {
    let mut cases = gather(size, semantics, true);
    for case in cases.iter_mut().filter(|case| !case.keeps_its_size) {
        case.vocab = shared_size(case.vocab);
    }
    cases
}

/// The size that stands for this one. The very smallest and full-size rows have none.
pub fn shared_size(vocab: usize) -> usize {
    let [tiny, short, long] = SHARED_SIZES;
    match vocab {
        5..=8 => tiny,
        9..=3001 => short,
        3002..=65_535 => long,
        other => other,
    }
}

/// Cases of the other catalogues, for each pattern that matches none of `cases`. So a gate file may name any size.
pub fn named_besides(cases: &[Case], patterns: &[String], size: Size, semantics: Semantics) -> Vec<Case> {
    let interpreted = if size == Size::Quick { Size::InterpretedQuick } else { Size::Interpreted };
    let mut found = Vec::new();
    for other in [interpreted, size] {
        let is_unmatched =
            |pattern: &&String| !cases.iter().chain(&found).any(|case: &Case| matches(pattern, &case.name));
        let unmatched: Vec<_> = patterns.iter().filter(is_unmatched).collect();
        let is_new = |case: &Case| cases.iter().chain(&found).all(|known| known.name != case.name);
        let is_wanted =
            |case: &Case| unmatched.iter().any(|pattern| matches(pattern, &case.name)) && is_new(case);
        let more: Vec<_> = catalogue(other, semantics).into_iter().filter(is_wanted).collect();
        found.extend(more);
    }
    found
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn sizes_are_few_and_a_name_that_states_one_is_true() {
        for (size, most) in [(Size::Quick, 9), (Size::Standard, 16)] {
            let cases = specialised(size, Semantics::default());
            let sizes: BTreeSet<_> = cases.iter().map(|case| case.vocab).collect();
            assert!(sizes.len() <= most, "{size:?}: {sizes:?}");
            for case in cases {
                let name = case.name.replace("vocab/", "/v");
                let stated =
                    name.split(['/', '-', '+']).find_map(|word| word.strip_prefix('v')?.parse().ok());
                assert!(stated.is_none_or(|vocab: usize| vocab == case.vocab), "{}", case.name);
            }
        }
    }

    #[test]
    fn every_name_of_the_other_catalogues_can_be_asked_for() {
        let semantics = Semantics::default();
        for (size, interpreted) in
            [(Size::Quick, Size::InterpretedQuick), (Size::Standard, Size::Interpreted)]
        {
            let others = catalogue(size, semantics).into_iter().chain(catalogue(interpreted, semantics));
            let (names, mut cases): (Vec<_>, _) =
                (others.map(|case| case.name).collect(), specialised(size, semantics));
            cases.extend(named_besides(&cases, &names, size, semantics));
            assert_eq!(names.iter().find(|name| !cases.iter().any(|case| matches(name, &case.name))), None);
            assert_eq!(cases.iter().map(|case| &case.name).collect::<BTreeSet<_>>().len(), cases.len());
        }
    }
}
