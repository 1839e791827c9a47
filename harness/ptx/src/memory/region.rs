//! One allocation in any state space: its bytes, and which of them have been written.

use std::ops::Range;

/// The flags of a word whose four bytes have all been written.
pub(crate) const WRITTEN: u8 = 0xF;

/// Flags a word whose last store was of an uninitialised value.
const COPIED: u8 = 0x10;

/// Words are stored XORed with the poison pattern, so that zeroed pages read as poison and a large
/// allocation costs nothing until it is touched.
#[derive(Clone, Debug, Default)]
pub(crate) struct Region {
    pub words: Vec<u32>,
    /// For each word, a bit for each byte that has been written.
    pub flags: Vec<u8>,
    pub poison: u32,
    pub len: usize,
}

impl Region {
    pub fn new(len: usize, poison: u32) -> Self {
        let words = len.div_ceil(4);
        Self { words: vec![0; words], flags: vec![0; words], poison, len }
    }

    /// Resets the contents, and keeps the allocation.
    pub fn reset(&mut self, len: usize, poison: u32) {
        self.words.clear();
        self.words.resize(len.div_ceil(4), 0);
        self.flags.clear();
        self.flags.resize(len.div_ceil(4), 0);
        (self.len, self.poison) = (len, poison);
    }

    /// An aligned piece of 1, 2 or 4 bytes.
    #[inline(always)]
    pub fn get(&self, offset: usize, bytes: usize) -> u32 {
        ((self.words[offset / 4] ^ self.poison) >> (offset % 4 * 8)) & ones(bytes)
    }

    #[inline(always)]
    pub fn set(&mut self, offset: usize, bytes: usize, value: u32) {
        let shift = offset % 4 * 8;
        let word = &mut self.words[offset / 4];
        *word ^= (*word ^ (value << shift) ^ self.poison) & (ones(bytes) << shift);
        self.flags[offset / 4] = self.flags[offset / 4] & WRITTEN | byte_flags(offset, bytes);
    }

    /// Whether no byte of the piece has been written. A word that is part padding counts as written.
    #[inline(always)]
    pub fn is_blank(&self, offset: usize, bytes: usize) -> bool {
        self.flags[offset / 4] & byte_flags(offset, bytes) == 0
    }

    /// Whether storing `value` would leave the piece as it is.
    #[inline(always)]
    pub fn holds(&self, offset: usize, bytes: usize, value: u32) -> bool {
        self.get(offset, bytes) == value & ones(bytes) && !self.is_blank(offset, bytes)
    }

    /// Marks the piece as holding a copy of an unwritten value.
    pub fn copy_blank(&mut self, offset: usize, bytes: usize) {
        self.flags[offset / 4] = self.flags[offset / 4] & !byte_flags(offset, bytes) | COPIED;
    }

    pub fn is_copied_blank(&self, offset: usize) -> bool {
        self.flags[offset / 4] & COPIED != 0
    }

    pub fn read(&self, offset: usize, out: &mut [u8]) {
        let (words, ragged) = split(offset..offset + out.len());
        ragged.for_each(|at| out[at - offset] = self.get(at, 1) as u8);
        let body = out.get_mut(words.start * 4 - offset..).unwrap_or_default();
        for (bytes, word) in body.as_chunks_mut().0.iter_mut().zip(&self.words[words]) {
            *bytes = (word ^ self.poison).to_le_bytes();
        }
    }

    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        let (words, ragged) = split(offset..offset + bytes.len());
        ragged.for_each(|at| self.set(at, 1, bytes[at - offset].into()));
        let body = bytes.get(words.start * 4 - offset..).unwrap_or_default();
        for (word, bytes) in self.words[words.clone()].iter_mut().zip(body.as_chunks().0) {
            *word = u32::from_le_bytes(*bytes) ^ self.poison;
        }
        self.flags[words].fill(WRITTEN);
    }

    pub fn fill(&mut self, range: Range<usize>, byte: u8) {
        let (words, ragged) = split(range);
        ragged.for_each(|at| self.set(at, 1, byte.into()));
        self.words[words.clone()].fill(u32::from_le_bytes([byte; 4]) ^ self.poison);
        self.flags[words].fill(WRITTEN);
    }

    /// Makes the bytes unwritten poison again.
    pub fn forget(&mut self, range: Range<usize>) {
        let (words, ragged) = split(range);
        for at in ragged {
            self.set(at, 1, self.poison >> (at % 4 * 8));
            self.flags[at / 4] &= !byte_flags(at, 1);
        }
        self.words[words.clone()].fill(0);
        self.flags[words].fill(0);
    }

    /// Makes the whole words of this written range unwritten where they hold the poison.
    pub fn forget_poison(&mut self, range: Range<usize>) {
        let words = split(range).0;
        for (flags, &word) in self.flags[words.clone()].iter_mut().zip(&self.words[words]) {
            *flags = if word == 0 { 0 } else { WRITTEN };
        }
    }

    pub fn starts_with(&self, other: &Self) -> bool {
        self.len >= other.len
            && self.poison == other.poison
            && self.words.starts_with(&other.words)
            && self.flags.starts_with(&other.flags)
    }

    pub fn is_written(&self, range: Range<usize>) -> bool {
        let (words, mut ragged) = split(range);
        ragged.all(|at| !self.is_blank(at, 1)) && self.flags[words].iter().all(|&flags| flags == WRITTEN)
    }
}

#[inline(always)]
fn ones(bytes: usize) -> u32 {
    u32::MAX >> (32 - 8 * bytes)
}

#[inline(always)]
fn byte_flags(offset: usize, bytes: usize) -> u8 {
    ((1 << bytes) - 1) << (offset % 4)
}

/// The whole words of a range of bytes, and the bytes left over at its ends.
fn split(bytes: Range<usize>) -> (Range<usize>, impl Iterator<Item = usize>) {
    let first = bytes.start.div_ceil(4);
    let words = first..(bytes.end / 4).max(first);
    let ragged = (bytes.start..(first * 4).min(bytes.end)).chain(words.end * 4..bytes.end);
    (words, ragged)
}
