//! `ldmatrix`, `stmatrix` and `cp.async`.

use super::batch::Request;
use super::run::Staging;
use super::turn::Turn;
use crate::check::Taint;
use crate::lanes::{self, ALL, Lanes, Mask, WARP, ballot};
use crate::program::{Address, AsyncCopy, Matrix};
use crate::simd;

/// A matrix has 8 rows of 4 words. Lane `8m + r` gives the address of row `r` of matrix `m`, and lane
/// `4r + c` holds word `c` of that row.
const ROW_WORDS: usize = 4;
const ROWS: usize = 8;

/// Bounds the queue for a kernel that never waits.
const MAX_PENDING: usize = 1 << 10;

/// A copy reads when it is issued and writes when it is awaited, which exposes a missing wait.
#[derive(Default)]
pub struct Copies {
    /// How many groups each lane has committed.
    committed: Lanes,
    pending: Vec<Pending>,
}

struct Pending {
    request: Request,
    values: Staging,
    /// The group that it joins, for each lane.
    group: Lanes,
}

impl Copies {
    pub fn reset(&mut self) {
        self.pending.clear();
    }

    pub fn commit(&mut self, active: Mask) {
        lanes::each(active).for_each(|lane| self.committed[lane] = self.committed[lane].wrapping_add(1));
    }
}

impl Turn<'_, '_> {
    pub fn load_matrix(&mut self, matrix: &Matrix, active: Mask) {
        self.synchronize(active);
        simd::run(
            #[inline(always)]
            || {
                let mut request = self.row_request(matrix, active);
                self.read(&mut request, 4);
                let Staging { pieces, taints } = &self.run.staging;
                let all_taints = taints[..ROW_WORDS].iter().fold(Taint::NONE, |all, &taint| all.or(taint));
                for (index, &slot) in matrix.fragments.iter().enumerate() {
                    let row = |lane: usize| index * ROWS + lane / ROW_WORDS;
                    let fragment = Lanes::from_fn(|lane| pieces[lane % ROW_WORDS][row(lane)]);
                    let mut taint = all_taints;
                    if taint.lanes != 0 {
                        taint.lanes = ballot(|lane| lanes::has(taints[lane % ROW_WORDS].lanes, row(lane)));
                    }
                    let (fragment, taint) =
                        if matrix.transposed { transpose(&fragment, taint) } else { (fragment, taint) };
                    self.warp.registers.write(slot, &fragment, active);
                    self.warp.taints.set(slot, taint, active);
                }
            },
        );
        self.synchronize(active);
    }

    pub fn store_matrix(&mut self, matrix: &Matrix, active: Mask) {
        self.synchronize(active);
        let Staging { pieces, taints } = &mut self.run.staging;
        *taints = Default::default();
        for (index, &slot) in matrix.fragments.iter().enumerate() {
            let (fragment, taint) = (*self.warp.registers.read(slot), self.warp.taints.get(slot));
            let (fragment, taint) =
                if matrix.transposed { transpose(&fragment, taint) } else { (fragment, taint) };
            for lane in 0..WARP {
                let (row, word) = (index * ROWS + lane / ROW_WORDS, lane % ROW_WORDS);
                pieces[word][row] = fragment[lane];
                taints[word] = taints[word].or(Taint { lanes: (taint.lanes >> lane & 1) << row, ..taint });
            }
        }
        let mut request = self.row_request(matrix, active);
        self.write_words(&mut request);
        self.synchronize(active);
    }

    #[inline(always)]
    fn row_request(&mut self, matrix: &Matrix, active: Mask) -> Request {
        let rows = ALL >> (WARP - ROWS * matrix.fragments.len());
        self.request(matrix.site, &matrix.address, 4 * ROW_WORDS, active & rows)
    }

    fn write_words(&mut self, request: &mut Request) {
        simd::run(
            #[inline(always)]
            || self.write(request, 4),
        );
    }

    pub fn start_copy(&mut self, copy: &AsyncCopy, active: Mask) {
        if self.warp.copies.pending.len() >= MAX_PENDING {
            self.await_copies(None, ALL);
        }
        let sizes = *self.warp.registers.read(copy.source_bytes);
        let whole = active & ballot(|lane| sizes[lane] as usize >= copy.bytes);
        let mut values = Staging::default();
        let mut source = self.request(copy.read_site, &copy.from, copy.bytes, whole);
        self.read_pieces(&mut source, 4);
        for (index, piece) in values.pieces.iter_mut().enumerate() {
            *piece = Lanes::select(whole, &self.run.staging.pieces[index], piece);
        }
        values.taints = self.run.staging.taints;
        // A short copy may end at the very end of a buffer, so it goes a byte at a time.
        for byte in 0..copy.bytes {
            let short = active & !whole & ballot(|lane| sizes[lane] as usize > byte);
            if short == 0 {
                break;
            }
            let from = Address { offset: copy.from.offset.wrapping_add(byte as i64), ..copy.from };
            let mut source = self.request(copy.read_site, &from, 1, short);
            self.read_pieces(&mut source, 1);
            lanes::each(short).for_each(|lane| {
                values.pieces[byte / 4][lane] |= self.run.staging.pieces[0][lane] << (byte % 4 * 8)
            });
        }
        let request = self.request(copy.write_site, &copy.to, copy.bytes, active);
        self.warp.copies.pending.push(Pending { request, values, group: self.warp.copies.committed });
    }

    fn read_pieces(&mut self, request: &mut Request, piece_bytes: usize) {
        simd::run(
            #[inline(always)]
            || self.read(request, piece_bytes),
        );
    }

    /// Completes all copies, or all except the latest `spared` groups.
    pub fn await_copies(&mut self, spared: Option<u32>, active: Mask) {
        let mut pending = std::mem::take(&mut self.warp.copies.pending);
        pending.retain_mut(|copy| {
            let age = |lane: usize| self.warp.copies.committed[lane].wrapping_sub(copy.group[lane]);
            let mut due = copy.request.clone();
            due.lanes &= active & ballot(|lane| spared.is_none_or(|spared| age(lane) > spared));
            copy.request.lanes &= !due.lanes;
            self.run.staging = copy.values.clone();
            self.write_words(&mut due);
            copy.request.lanes != 0
        });
        self.warp.copies.pending = pending;
    }
}

/// A fragment of the transposed matrix. A word is unwritten if both its halves are.
fn transpose(fragment: &Lanes, taint: Taint) -> (Lanes, Taint) {
    // Half `half` of `lane` is at row `lane / 4`, and column `2 * (lane % 4) + half`.
    let source =
        |lane: usize, half: usize| (2 * (lane % ROW_WORDS) + half) * ROW_WORDS + lane / ROW_WORDS / 2;
    let element =
        |lane: usize, half: usize| fragment[source(lane, half)] >> (lane / ROW_WORDS % 2 * 16) & 0xFFFF;
    let lanes = ballot(|lane| (0..2).all(|half| lanes::has(taint.lanes, source(lane, half))));
    (Lanes::from_fn(|lane| element(lane, 0) | element(lane, 1) << 16), Taint { lanes, ..taint })
}
