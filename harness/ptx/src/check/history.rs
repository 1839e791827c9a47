//! The happens-before edges that block-wide barriers do not cover, as a DAG that is searched only when two
//! accesses conflict.
//!
//! A vector clock would need an entry for each thread of the grid, and a copy at each atomic. Here a release
//! or a join adds one node, and a thread's view is a node from which all that happens before it is reachable.

use std::collections::{BinaryHeap, HashMap};
use std::hash::{BuildHasherDefault, Hasher};

use super::stamp::{Packing, Stamp};
use crate::lanes::{self, Mask, WARP};

/// A node of the graph, which stands for every fact reachable from it. Later nodes have greater numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct View(u32);

impl View {
    pub const EMPTY: Self = Self(0);
}

/// Which accesses of one block happen before a release: those earlier than these times.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fact {
    pub serial: u32,
    pub block_time: u32,
    pub warp: u32,
    pub warp_time: u32,
    pub lanes: Mask,
    pub lane_time: u32,
}

impl Fact {
    fn covers(&self, thread: usize, time: u32) -> bool {
        let in_lanes = lanes::has(self.lanes, thread % WARP);
        let warp_time = if in_lanes { self.lane_time } else { self.warp_time };
        time < self.block_time || thread / WARP == self.warp as usize && time < warp_time
    }
}

#[derive(Clone, Copy)]
enum Node {
    Join([View; 2]),
    Release(u32, View),
}

/// An address that threads synchronise through. Shared memory carries its block's serial number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Word {
    pub owner: Option<u32>,
    pub address: u64,
}

/// What the releases at one address have published.
#[derive(Clone, Copy, Debug, Default)]
pub struct Published {
    /// Released at device scope.
    pub wide: View,
    /// Released at any scope, and so visible only to the cluster that starts at this serial number.
    pub near: (View, u32),
}

pub type Publications = HashMap<Word, Published, BuildHasherDefault<WordHasher>>;

/// Fibonacci hashing. Every lane of every atomic looks its word up, and SipHash would cost more than the rest.
#[derive(Default)]
pub struct WordHasher(u64);

impl Hasher for WordHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u64(byte.into()));
    }

    fn write_u64(&mut self, word: u64) {
        self.0 = (self.0 ^ word).wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(26);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

const MEMO: usize = 1024;
/// Caps the graph at a few hundred megabytes. A kernel that loops for ever over releases would otherwise
/// exhaust memory.
const MAX_NODES: usize = 1 << 23;

#[derive(Default)]
pub struct History {
    pub packing: Packing,
    nodes: Vec<Node>,
    facts: Vec<Fact>,
    /// For each block, the first node that can refer to it.
    births: Vec<View>,
    /// In global and in shared memory.
    published: [Publications; 2],
    /// A cache of joins. Lanes repeat each other's joins, and need the same node to hit in `witnesses`.
    joins: Vec<[View; 3]>,
    /// A cache: the fact that answered the last query from this view about this warp.
    witnesses: Vec<(View, Fact)>,
    frontier: BinaryHeap<View>,
}

impl History {
    pub fn reset(&mut self, blocks: u64) {
        self.packing = Packing::new(blocks);
        if self.nodes.len() != 1 {
            self.nodes = vec![Node::Join([View::EMPTY; 2])];
            self.joins = vec![Default::default(); MEMO];
            self.witnesses = vec![Default::default(); MEMO];
        }
        self.facts = Vec::new();
        self.births.clear();
        self.published.iter_mut().for_each(HashMap::clear);
    }

    /// Whether nothing has been released yet.
    pub fn is_empty(&self) -> bool {
        self.facts.is_empty()
    }

    pub fn has_published(&self, in_shared: bool) -> bool {
        !self.published[usize::from(in_shared)].is_empty()
    }

    /// The table that `word` belongs in.
    pub fn published(&mut self, word: Word) -> &mut Publications {
        &mut self.published[usize::from(word.owner.is_some())]
    }

    /// Blocks start in the order of their serial numbers.
    pub fn start_block(&mut self) {
        self.births.push(View(self.nodes.len() as u32));
    }

    /// Once the history is full, every access counts as ordered, which avoids false positives.
    pub fn is_full(&self) -> bool {
        self.nodes.len() == MAX_NODES
    }

    fn push(&mut self, node: Node) -> View {
        if !self.is_full() {
            self.nodes.push(node);
        }
        View(self.nodes.len() as u32 - 1)
    }

    pub fn release(&mut self, fact: Fact, seen: View) -> View {
        if !self.is_full() {
            self.facts.push(fact);
        }
        self.push(Node::Release(self.facts.len() as u32 - 1, seen))
    }

    pub fn join(&mut self, a: View, b: View) -> View {
        let (older, newer) = (a.min(b), a.max(b));
        let is_implied = match self.nodes[newer.0 as usize] {
            Node::Join(parents) => parents.contains(&older),
            Node::Release(_, parent) => parent == older,
        };
        if is_implied || older == View::EMPTY || older == newer {
            return newer;
        }
        let slot = (older.0 as usize * 31 + newer.0 as usize) % MEMO;
        if self.joins[slot][..2] != [older, newer] {
            self.joins[slot] = [older, newer, self.push(Node::Join([older, newer]))];
        }
        self.joins[slot][2]
    }

    /// Whether `access` happens before a thread with this view.
    pub fn knows(&mut self, view: View, access: Stamp) -> bool {
        if self.is_full() {
            return true;
        }
        let (serial, thread, time) =
            (self.packing.serial(access), access.thread(), self.packing.time(access));
        let birth = self.births[serial as usize];
        if view < birth {
            return false;
        }
        let slot = (view.0 as usize * 97 + serial as usize * 33 + thread / WARP) % MEMO;
        let (asker, witness) = self.witnesses[slot];
        if asker == view && witness.serial == serial && witness.covers(thread, time) {
            return true;
        }
        // Newest first, so that all paths to a node meet in the heap and it is visited once.
        self.frontier.clear();
        self.frontier.push(view);
        let mut visited = View::EMPTY;
        while let Some(next) = self.frontier.pop().filter(|&next| next >= birth) {
            if std::mem::replace(&mut visited, next) == next {
                continue;
            }
            match self.nodes[next.0 as usize] {
                Node::Join(parents) => self.frontier.extend(parents),
                Node::Release(fact, parent) => {
                    let fact = self.facts[fact as usize];
                    if fact.serial == serial && fact.covers(thread, time) {
                        self.witnesses[slot] = (view, fact);
                        return true;
                    }
                    if fact.serial == serial && fact.lane_time <= time {
                        // This node and all the remaining ones predate the access.
                        return false;
                    }
                    self.frontier.push(parent);
                }
            }
        }
        false
    }
}
