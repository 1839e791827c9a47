//! Sizes and layouts: the vocabulary, the batch, padding, and the slices of a row.

use samplegate_reference::Params;

use super::aim::{Filtering, at_rank, mixed};
use super::rows::Dice;
use super::shapes::{SHAPES, spread_ties};
use super::{Catalogue, Size};

pub fn add(cases: &mut Catalogue) {
    padding(cases);
    batches(cases);
    slices(cases);
    vocabularies(cases);
}

type Filter = fn(&mut Dice, &[f32], usize) -> Params;

/// Top-p alone often has a route of its own, which one row with top-k would take the whole batch off.
const FILTERS: [(&str, Filter); 2] =
    [("top-p", |dice, row, index| Filtering::TopP.setting(dice, row, index)), ("mixed", mixed)];

/// The last token is the best in even rows, and must go in odd ones.
fn telling_ends(filter: Filter) -> impl Fn(&mut Dice, usize) -> (Vec<f32>, Params) {
    move |dice, row| {
        let last = dice.vocab - 1;
        let ends = [last, 0, last.saturating_sub(1), last / 2, last / 2 + 1, last / 3];
        let mut logits = dice.mass_at(ends.into_iter().skip(row % 2));
        if row % 2 == 1 {
            logits[last] = -4.0;
        }
        let params = filter(dice, &logits, row);
        (logits, params)
    }
}

fn vocabularies(cases: &mut Catalogue) {
    let all = [
        1, 2, 3, 4, 5, 7, 31, 32, 33, 63, 64, 65, 127, 128, 129, 255, 256, 257, 511, 513, 1023, 1024, 1025,
        2000, 2047, 2048, 2049, 4095, 4096, 4097, 8191, 8192, 8193, 16_385, 32_000, 32_769, 50_257, 65_535,
        65_536, 65_537, 128_256, 151_936, 200_019, 262_143, 262_144,
    ];
    let purpose =
        "The ragged end of a row is skipped or overrun; a size is assumed, or an id is held in 16 bits.";
    let quick = [1, 2, 3, 33, 257, 2049, 32_000, 65_537, 262_144];
    let sizes = cases.pick_sizes(match cases.few_sizes {
        true => [&[33][..], &[1, 33, 2049, 8193, 65_537], &quick, &all],
        false => [&[1, 33][..], &[1, 2, 3, 33, 257, 2049, 8193, 32_000], &quick, &all],
    });
    let huge = (cases.size == Size::Full).then_some((1 << 20) + 1);
    for vocab in sizes.iter().copied().chain(huge) {
        for ((name, filter), rows) in FILTERS.into_iter().zip(cases.pick([[1, 1], [2, 3], [2, 3], [2, 5]])) {
            cases
                .add(format!("vocab/{vocab}/{name}"), purpose, (rows, vocab), telling_ends(filter))
                .at_its_size();
        }
    }
}

fn batches(cases: &mut Catalogue) {
    let all = [1, 2, 3, 7, 8, 9, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 256, 257, 1025];
    let purpose =
        "The batch size picks another route or tie rule; later rows are skipped, or see stale scratch.";
    for &rows in cases.pick([&[65][..], &[8, 64, 65], &[1, 8, 64, 65], &all]) {
        for (name, filter) in FILTERS.into_iter().take(cases.pick([1, 2, 2, 2])) {
            // The interpreter pays for each row that has a filter, so most of a large batch has none.
            let step = if cases.size.is_interpreted() && rows > 8 { cases.pick([16, 5, 1, 1]) } else { 1 };
            let vocab = if rows <= cases.pick([0, 0, 8, 65]) { 2063 } else { 263 };
            cases.add(format!("batch/{rows}/{name}"), purpose, (rows, vocab), move |dice, row| {
                let logits = SHAPES[row % SHAPES.len()].2(dice);
                let params = filter(dice, &logits, row / step + row / SHAPES.len());
                (logits, if row % step == 0 || row + 1 == rows { params } else { Params::OFF })
            });
        }
    }
    let purpose = "A large batch of long rows, which takes a route of its own.";
    let large: &[_] = match cases.size {
        Size::Standard if cases.few_sizes => &[(72, 10_007)],
        Size::Full if cases.few_sizes => &[(72, 10_007), (256, 154_856)],
        Size::Standard => &[(72, 33_001)],
        Size::Full => &[(72, 33_001), (256, 154_856), (70_000, 40)],
        _ => &[],
    };
    for (&(rows, vocab), (name, filter)) in
        large.iter().flat_map(|shape| FILTERS.map(|filter| (shape, filter)))
    {
        cases
            .add(format!("batch/{rows}-v{vocab}/{name}"), purpose, (rows, vocab), telling_ends(filter))
            .at_its_size();
    }
}

fn padding(cases: &mut Catalogue) {
    let purpose = "Rows are taken to be contiguous or aligned; the padding is read or written.";
    let all = [(3, 1001, 23), (3, 1024, 1), (4, 4099, 2), (2, 50_257, 47), (67, 300, 20), (1, 999, 25)];
    for &(rows, vocab, padding) in &all[..cases.pick_sizes([1, 2, 5, 6])] {
        for (name, filter) in FILTERS {
            let name = format!("padding/b{rows}-v{vocab}+{padding}/{name}");
            cases.add(name, purpose, (rows, vocab), telling_ends(filter)).padded(padding).at_its_size();
        }
    }
    for (name, filter) in FILTERS.into_iter().filter(|_| cases.size == Size::Full).collect::<Vec<_>>() {
        let purpose = "A row's offset is held in 32 bits.";
        cases
            .add(format!("padding/past-2^31/{name}"), purpose, (3, 3001), telling_ends(filter))
            .padded(8)
            .stride = Some((1 << 30) + 64);
    }
}

fn slices(cases: &mut Catalogue) {
    let purpose = "The number of slices of a row, which follows from the card, changes the answer.";
    let all = [(1, 1), (4, 1), (5, 2), (48, 3), (188, 1), (188, 5)];
    for &(multiprocessors, rows) in &all[..cases.pick_sizes([2, if cases.few_sizes { 5 } else { 3 }, 5, 6])] {
        let shape = (rows, cases.pick([3001, 20_011, 40_009, 40_009]));
        let name = format!("slices/{multiprocessors}-sms-b{rows}");
        cases.add(name, purpose, shape, telling_ends(FILTERS[0].1)).multiprocessors(multiprocessors);
    }
    let purpose = "Equal tokens are counted afresh in each tile of a slice, or in each slice.";
    for (index, rank) in [2, 4, 6].into_iter().take(cases.pick_sizes([1, 3, 3, 3])).enumerate() {
        let case =
            cases.add(format!("slices/long-ties-{}", rank + 1), purpose, (1, 32_768), move |dice, _| {
                let logits = spread_ties(dice);
                let params = at_rank(&logits, Params::OFF, dice.semantics, rank);
                (logits, params)
            });
        case.multiprocessors(2 << index).at_its_size();
    }
}
