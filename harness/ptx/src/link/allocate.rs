//! Linear-scan register allocation.
//!
//! PTX is nearly in SSA form, with thousands of registers, and each costs 128 bytes in every warp. Packed,
//! a block's registers stay in cache. Writes are masked by lane, so scalar liveness holds under divergence.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Argument, Class, FAIL_ASSERTION, Home, Operation};
use crate::program::{Pair, Predicate, RegisterFrame, Slot};

pub fn allocate(
    operations: &[Operation<'_>],
    labels: &[u32],
    classes: &[Class],
) -> (Vec<Home>, RegisterFrame) {
    let lives = lives(operations, &basic_blocks(operations, labels), classes.len());
    let mut order: Vec<usize> = (0..classes.len()).filter(|&register| lives[register].is_used()).collect();
    order.sort_by_key(|&register| lives[register].start);

    let (mut slots, mut predicates) = (Bank::new(Slot::RESERVED), Bank::new(Predicate::RESERVED));
    let mut homes = vec![Home::Predicate(Predicate::SINK); classes.len()];
    let mut read_first = Vec::new();
    for register in order {
        let life = &lives[register];
        let mut slot = || {
            let slot = Slot::register(slots.take(life));
            read_first.extend(life.is_read_first.then_some(slot));
            slot
        };
        homes[register] = match classes[register] {
            Class::Predicate => Home::Predicate(Predicate::register(predicates.take(life))),
            Class::Narrow => Home::Narrow(Pair { low: slot(), high: Slot::ZERO }),
            Class::Wide => Home::Wide(Pair { low: slot(), high: slot() }),
        };
    }
    (homes, RegisterFrame { slots: slots.size as usize, predicates: predicates.size as usize, read_first })
}

/// A register's live interval, with both ends included.
#[derive(Clone)]
struct Life {
    start: usize,
    end: usize,
    is_read_first: bool,
}

impl Life {
    const UNUSED: Self = Self { start: usize::MAX, end: 0, is_read_first: false };

    fn cover(&mut self, at: usize) {
        (self.start, self.end) = (self.start.min(at), self.end.max(at));
    }

    fn is_used(&self) -> bool {
        self.start <= self.end
    }
}

struct Bank {
    size: u32,
    /// The most recently freed is on top, and likeliest to be in cache.
    free: Vec<u32>,
    taken: BinaryHeap<Reverse<(usize, u32)>>,
}

impl Bank {
    fn new(reserved: u32) -> Self {
        Self { size: reserved, free: Vec::new(), taken: BinaryHeap::new() }
    }

    fn take(&mut self, life: &Life) -> u32 {
        while let Some(&Reverse((end, index))) = self.taken.peek()
            && end < life.start
        {
            self.taken.pop();
            self.free.push(index);
        }
        let index = self.free.pop().unwrap_or(self.size);
        self.size = self.size.max(index + 1);
        self.taken.push(Reverse((life.end, index)));
        index
    }
}

struct BasicBlock {
    first: usize,
    last: usize,
    predecessors: Vec<usize>,
}

fn basic_blocks(operations: &[Operation<'_>], labels: &[u32]) -> Vec<BasicBlock> {
    let targets = |at: usize| {
        let tables = operations[at].arguments.iter().filter_map(|argument| match argument {
            Argument::Labels(table) => Some(table),
            _ => None,
        });
        tables.flatten().map(|&label| labels[label] as usize)
    };
    let leaves = |at: usize| {
        matches!(operations[at].mnemonic(), "bra" | "brx" | "ret" | "exit" | "trap" | FAIL_ASSERTION)
    };

    let mut firsts = vec![0, operations.len()];
    for at in (0..operations.len()).filter(|&at| leaves(at)) {
        firsts.extend(targets(at).chain([at + 1]));
    }
    firsts.sort_unstable();
    firsts.dedup();
    let mut blocks: Vec<_> = firsts
        .windows(2)
        .map(|pair| BasicBlock { first: pair[0], last: pair[1] - 1, predecessors: Vec::new() })
        .collect();
    for block in 0..blocks.len() {
        let last = blocks[block].last;
        let falls_through = !leaves(last) || operations[last].guard.is_some();
        for successor in targets(last).chain(falls_through.then_some(last + 1)) {
            if let Some(successor) =
                firsts.binary_search(&successor).ok().and_then(|index| blocks.get_mut(index))
            {
                successor.predecessors.push(block);
            }
        }
    }
    blocks
}

/// Liveness analysis: from each upward-exposed read, walks back through predecessors to the writes.
fn lives(operations: &[Operation<'_>], blocks: &[BasicBlock], registers: usize) -> Vec<Life> {
    let mut lives = vec![Life::UNUSED; registers];
    let mut exposed_in = vec![Vec::new(); registers];
    let mut killed_in = vec![Vec::new(); registers];
    for (index, block) in blocks.iter().enumerate() {
        for (at, operation) in operations.iter().enumerate().take(block.last + 1).skip(block.first) {
            let (written, read) = operation.arguments.split_at(usize::from(has_destination(operation)));
            visit(read.iter().chain(&operation.guard), &mut |register| {
                lives[register].cover(at);
                if killed_in[register].last() != Some(&index) && exposed_in[register].last() != Some(&index) {
                    exposed_in[register].push(index);
                }
            });
            visit(written.iter(), &mut |register| {
                lives[register].cover(at);
                // A guarded write may leave the old value.
                killed_in[register].extend(operation.guard.is_none().then_some(index));
            });
        }
    }
    let mut visited_by = vec![usize::MAX; blocks.len()];
    for (register, mut live_into) in exposed_in.into_iter().enumerate() {
        let life = &mut lives[register];
        while let Some(block) = live_into.pop() {
            if std::mem::replace(&mut visited_by[block], register) == register {
                continue;
            }
            life.cover(blocks[block].first);
            life.is_read_first |= block == 0;
            for &predecessor in &blocks[block].predecessors {
                life.cover(blocks[predecessor].last);
                live_into
                    .extend(killed_in[register].binary_search(&predecessor).is_err().then_some(predecessor));
            }
        }
    }
    lives
}

fn has_destination(operation: &Operation<'_>) -> bool {
    match (operation.mnemonic(), operation.arguments.first()) {
        ("bar" | "barrier", Some(_)) => operation.opcode.contains(".red"),
        ("brx" | "nanosleep", _) | (_, None | Some(Argument::Address(..))) => false,
        _ => true,
    }
}

fn visit<'a>(arguments: impl Iterator<Item = &'a Argument>, register: &mut dyn FnMut(usize)) {
    for argument in arguments {
        match argument {
            Argument::Register(index, _) => register(*index),
            Argument::Address(base, _) => visit(std::slice::from_ref(&**base).iter(), register),
            Argument::List(items) => visit(items.iter(), register),
            _ => {}
        }
    }
}
