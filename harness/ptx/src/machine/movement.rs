//! The inner loops of loads and stores, with a fast one for each common shape of access.

use super::batch::{Batch, Shape};
use crate::check::Watch;
use crate::lanes::{self, Lanes, Mask, WARP};
use crate::memory::{Region, WRITTEN};

/// Expands the call once for each usual vector of words, so that its loops have constant lengths.
macro_rules! by_vector {
    ($bytes:expr, $count:expr, $words:ident($($argument:expr),*), $otherwise:expr) => {
        match ($bytes, $count) {
            (4, 1) => $words::<1>($($argument),*),
            (4, 2) => $words::<2>($($argument),*),
            (4, 4) => $words::<4>($($argument),*),
            _ => $otherwise,
        }
    };
}

/// Reads the batch into `pieces`, clobbering inactive lanes unless `merges` is set. With checking on, returns
/// whether any of it may be uninitialised.
#[inline(always)]
pub fn gather(
    region: &Region,
    watch: Option<Watch<'_>>,
    batch: &Batch,
    bytes: usize,
    pieces: &mut [Lanes],
    merges: bool,
) -> bool {
    let shape = if merges { 0 } else { bytes };
    by_vector!(
        shape,
        pieces.len(),
        gather_words(region, watch, batch, pieces),
        gather_pieces(region, watch, batch, bytes, pieces)
    )
}

#[inline(always)]
fn gather_words<const N: usize>(
    region: &Region,
    watch: Option<Watch<'_>>,
    batch: &Batch,
    pieces: &mut [Lanes],
) -> bool {
    let (pieces, poison, start) = (&mut pieces[..N], region.poison, batch.offset(0) / 4);
    let watched = watch.is_some();
    if batch.shape == Shape::Uniform {
        for (piece, word) in pieces.iter_mut().zip(&region.words[start..][..N]) {
            *piece = Lanes::splat(word ^ poison);
        }
        if let Some(mut watch) = watch {
            watch_one::<N>(&mut watch, start, batch.lanes);
        }
        return watched && !is_written::<N>(region, start, false);
    }
    if batch.shape == Shape::Contiguous {
        let words = &region.words[start..][..N * WARP];
        for (index, piece) in pieces.iter_mut().enumerate() {
            *piece = Lanes::from_fn(|lane| words[lane * N + index] ^ poison);
        }
        if let Some(mut watch) = watch {
            watch_adjacent::<N>(&mut watch, start);
        }
        return watched && !is_written::<N>(region, start, true);
    }
    let mut all_written = true;
    for lane in lanes::each(batch.lanes) {
        let start = batch.offset(lane) / 4;
        for (piece, word) in pieces.iter_mut().zip(&region.words[start..][..N]) {
            piece[lane] = word ^ poison;
        }
    }
    if let Some(mut watch) = watch {
        for lane in lanes::each(ends_of_repeats(batch, &[])) {
            watch.read(batch.offset(lane), 4, N, |_| lane);
            all_written &= is_written::<N>(region, batch.offset(lane) / 4, false);
        }
    }
    !all_written
}

/// Whether the `N` words from `start`, or `N` words for each lane, are all initialised.
#[inline(always)]
pub fn is_written<const N: usize>(region: &Region, start: usize, for_each_lane: bool) -> bool {
    let all = |flags: &[u8]| flags.iter().fold(0, |lacking, flags| lacking | !flags) & WRITTEN == 0;
    if for_each_lane { all(&region.flags[start..][..N * WARP]) } else { all(&region.flags[start..][..N]) }
}

/// These lanes all read the `N` words from `start`.
#[inline(always)]
pub fn watch_one<const N: usize>(watch: &mut Watch<'_>, start: usize, lanes: Mask) {
    watch.read(4 * start, 4, N, |_| lanes::first(lanes));
    watch.read(4 * start, 4, N, |_| lanes.ilog2() as usize);
}

/// Each lane of the warp reads the next `N` words.
#[inline(always)]
pub fn watch_adjacent<const N: usize>(watch: &mut Watch<'_>, start: usize) {
    let head = Watch::room(4 * start, 4);
    if head >= N * WARP {
        watch.read(4 * start, 4, N * WARP, |word| word / N);
    } else {
        watch.read(4 * start, 4, head, |word| word / N);
        watch.read(4 * (start + head), 4, N * WARP - head, |word| (head + word) / N);
    }
}

#[inline(always)]
fn gather_pieces(
    region: &Region,
    mut watch: Option<Watch<'_>>,
    batch: &Batch,
    bytes: usize,
    pieces: &mut [Lanes],
) -> bool {
    let mut any_blank = false;
    for lane in lanes::each(batch.lanes) {
        for (index, piece) in pieces.iter_mut().enumerate() {
            let offset = batch.offset(lane) + index * bytes;
            piece[lane] = region.get(offset, bytes);
            any_blank |= region.is_blank(offset, bytes);
        }
        if let Some(watch) = &mut watch {
            watch.read(batch.offset(lane), bytes, pieces.len(), |_| lane);
        }
    }
    any_blank
}

/// Writes the batch from `pieces`. If lanes share an address, the highest lane wins.
#[inline(always)]
pub fn scatter(
    region: &mut Region,
    watch: Option<Watch<'_>>,
    batch: &Batch,
    bytes: usize,
    pieces: &[Lanes],
    is_strong: bool,
) {
    let shape = if is_strong { 0 } else { bytes };
    by_vector!(
        shape,
        pieces.len(),
        scatter_words(region, watch, batch, pieces),
        scatter_pieces(region, watch, batch, bytes, pieces, is_strong)
    );
}

#[inline(always)]
fn scatter_words<const N: usize>(
    region: &mut Region,
    mut watch: Option<Watch<'_>>,
    batch: &Batch,
    pieces: &[Lanes],
) {
    let (pieces, poison) = (&pieces[..N], region.poison);
    if batch.shape == Shape::Contiguous {
        let mut new = [[0; N]; WARP];
        for (lane, vector) in new.iter_mut().enumerate() {
            *vector = std::array::from_fn(|index| pieces[index][lane] ^ poison);
        }
        let (new, start) = (new.as_flattened(), batch.offset(0) / 4);
        let (words, flags) = (&mut region.words[start..][..N * WARP], &mut region.flags[start..][..N * WARP]);
        if let Some(watch) = &mut watch {
            let changes = |word: usize| (words[word] != new[word]) | (flags[word] != WRITTEN);
            let head = Watch::room(4 * start, 4);
            if head >= N * WARP {
                watch.write(4 * start, 4, N * WARP, |word| word / N, changes);
            } else {
                watch.write(4 * start, 4, head, |word| word / N, changes);
                watch.write(
                    4 * (start + head),
                    4,
                    N * WARP - head,
                    |word| (head + word) / N,
                    |word| changes(head + word),
                );
            }
        }
        words.copy_from_slice(new);
        flags.fill(WRITTEN);
        return;
    }
    for lane in lanes::each(ends_of_repeats(batch, pieces)) {
        let new: [u32; N] = std::array::from_fn(|index| pieces[index][lane] ^ poison);
        let start = batch.offset(lane) / 4;
        let (words, flags) = (&mut region.words[start..][..N], &mut region.flags[start..][..N]);
        if let Some(watch) = &mut watch {
            watch.write(
                4 * start,
                4,
                N,
                |_| lane,
                |word| (words[word] != new[word]) | (flags[word] != WRITTEN),
            );
        }
        words.copy_from_slice(&new);
        flags.fill(WRITTEN);
    }
}

#[inline(always)]
fn scatter_pieces(
    region: &mut Region,
    mut watch: Option<Watch<'_>>,
    batch: &Batch,
    bytes: usize,
    pieces: &[Lanes],
    is_strong: bool,
) {
    for lane in lanes::each(batch.lanes) {
        for (index, piece) in pieces.iter().enumerate() {
            let offset = batch.offset(lane) + index * bytes;
            if let Some(watch) = &mut watch {
                let changes = !region.holds(offset, bytes, piece[lane]);
                if is_strong {
                    watch.write_strongly(offset, bytes, lane, changes);
                } else {
                    watch.write(offset, bytes, 1, |_| lane, |_| changes);
                }
            }
            region.set(offset, bytes, piece[lane]);
        }
    }
}

/// The first and last of each run of lanes that store one value to one address. Shadow memory keeps only two
/// accesses, so the lanes between need not be checked.
#[inline(always)]
fn ends_of_repeats(batch: &Batch, values: &[Lanes]) -> Mask {
    let mut repeats = batch.lanes & batch.lanes >> 1 & batch.offsets.equals_next();
    if repeats != 0 {
        for piece in values {
            repeats &= piece.equals_next();
        }
    }
    batch.lanes & !(repeats & repeats << 1)
}
