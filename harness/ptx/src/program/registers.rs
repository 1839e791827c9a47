//! The register file, and the names of its parts.
//!
//! Slots are indexed without bounds checks, which would take half the time of a simple instruction.
#![allow(unsafe_code)]

use std::sync::Arc;

use super::value::Value;
use crate::lanes::{ALL, Lanes, Mask, WARP};

/// A 32-bit register, or a uniform. A 16-bit value lies in the low half, and the high half is unspecified.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    /// In bytes, from the start of its bank.
    offset: u32,
    pub is_uniform: bool,
}

impl Slot {
    /// Takes what is written to `_`.
    pub const SINK: Self = Self::register(0);
    pub const RESERVED: u32 = 1;
    /// The first uniform of every program.
    pub const ZERO: Self = Self::uniform(0);

    pub const fn register(index: u32) -> Self {
        Self { offset: index * size_of::<Lanes>() as u32, is_uniform: false }
    }

    pub const fn uniform(index: u32) -> Self {
        Self { is_uniform: true, ..Self::register(index) }
    }

    pub const fn index(self) -> u32 {
        self.offset / size_of::<Lanes>() as u32
    }
}

/// An operand of up to 64 bits. The halves are stored separately, so that packing and truncating are plain
/// copies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pair {
    pub low: Slot,
    pub high: Slot,
}

/// A predicate register, perhaps negated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Predicate {
    pub index: u32,
    /// All ones to negate.
    pub flip: Mask,
}

impl Predicate {
    pub const TRUE: Self = Self::register(0);
    pub const SINK: Self = Self::register(1);
    /// The flag of `add.cc` and `addc`.
    pub const CARRY: Self = Self::register(2);
    /// Holds a value within one instruction.
    pub const SCRATCH: Self = Self::register(3);
    pub const RESERVED: u32 = 4;

    pub const fn register(index: u32) -> Self {
        Self { index, flip: 0 }
    }

    pub fn negated_if(self, negate: bool) -> Self {
        Self { flip: if negate { !self.flip } else { self.flip }, ..self }
    }
}

/// One warp's registers, and the launch's uniforms.
///
/// Both banks have room for every slot of the running program. Only its register allocator and its table of
/// uniforms create slots, each below the size that it reports, and `Warp::reset` sizes the banks by those.
#[derive(Clone, Debug, Default)]
pub struct Registers {
    pub slots: Vec<Lanes>,
    pub predicates: Vec<Mask>,
    pub uniforms: Arc<[Lanes]>,
}

impl Registers {
    #[inline(always)]
    pub fn read(&self, slot: Slot) -> &Lanes {
        let bank = std::hint::select_unpredictable(slot.is_uniform, &*self.uniforms, &*self.slots);
        debug_assert!((slot.index() as usize) < bank.len());
        // SAFETY: the offset is that of an element, and the bank has room for every slot of the program.
        unsafe { &*bank.as_ptr().byte_add(slot.offset as usize) }
    }

    #[inline(always)]
    pub fn write(&mut self, slot: Slot, value: &Lanes, mask: Mask) {
        debug_assert!(!slot.is_uniform && (slot.index() as usize) < self.slots.len());
        // SAFETY: as in `read`. The decoder takes only a register or the sink as a destination.
        let register = unsafe { &mut *self.slots.as_mut_ptr().byte_add(slot.offset as usize) };
        if mask == ALL {
            *register = *value;
        } else {
            *register = Lanes::select(mask, value, register);
        }
    }

    #[inline(always)]
    pub fn test(&self, predicate: Predicate) -> Mask {
        self.predicates[predicate.index as usize] ^ predicate.flip
    }

    #[inline(always)]
    pub fn set(&mut self, predicate: Predicate, value: Mask, mask: Mask) {
        let register = &mut self.predicates[predicate.index as usize];
        *register ^= (*register ^ value) & mask;
    }

    /// Each lane's value of an operand.
    #[inline(always)]
    pub fn column<T: Value>(&self, pair: Pair) -> impl Fn(usize) -> T::Item {
        let low = self.read(pair.low);
        let high = if T::WIDE { self.read(pair.high) } else { low };
        #[inline(always)]
        move |lane| T::join(low[lane], high[lane])
    }

    /// The halves of each lane's result, for [`put`](Self::put).
    #[inline(always)]
    pub fn tabulate<T: Value>(result: impl Fn(usize) -> T::Item) -> [Lanes; 2] {
        let (mut low, mut high) = (Lanes::splat(0), Lanes::splat(0));
        for lane in 0..WARP {
            (low[lane], high[lane]) = T::split(result(lane));
        }
        [low, high]
    }

    #[inline(always)]
    pub fn put<T: Value>(&mut self, pair: Pair, [low, high]: &[Lanes; 2], mask: Mask) {
        self.write(pair.low, low, mask);
        if T::WIDE {
            self.write(pair.high, high, mask);
        }
    }
}
