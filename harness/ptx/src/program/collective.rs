//! Instructions that threads run together.

use super::registers::{Pair, Predicate, Slot};
use crate::lanes::{Lanes, Mask, ballot};
use crate::numeric::{canonical, max, min};

/// `bar` or `barrier`, within a block.
#[derive(Clone, Debug)]
pub struct Barrier {
    pub id: Slot,
    /// `None` is the whole block.
    pub threads: Option<Slot>,
    /// False for `bar.arrive`.
    pub waits: bool,
    /// Whether every thread must arrive by this same instruction.
    pub aligned: bool,
    /// `bar.red`: how `input` is combined, into `count` or `flag`.
    pub vote: Option<Vote>,
    pub input: Predicate,
    pub count: Slot,
    pub flag: Predicate,
}

/// An instruction that waits for the lanes of `members`, and then exchanges values among them.
#[derive(Clone, Debug)]
pub struct Collective {
    pub exchange: Exchange,
    pub members: Slot,
    pub value: Pair,
    pub input: Predicate,
    /// A shuffle's lane, and its clamp and segment mask.
    pub selectors: [Slot; 2],
    /// Worked out once, where both selectors are literals.
    pub route: Option<Route>,
    pub result: Slot,
    pub flag: Predicate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exchange {
    /// `bar.warp.sync`
    Nothing,
    Shuffle(Shuffle),
    Vote(Vote),
    Reduce(Reduction),
    MatchAny,
    MatchAll,
    Elect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shuffle {
    Up,
    Down,
    Butterfly,
    Index,
}

/// The lane that each lane of a shuffle reads, and the lanes whose source is in range. The rest read their own.
#[derive(Clone, Copy, Debug)]
pub struct Route {
    pub sources: Lanes,
    pub in_range: Mask,
}

impl Shuffle {
    #[inline(always)]
    pub fn route(self, lane_operand: &Lanes, bounds: &Lanes) -> Route {
        let segment = |lane: usize| bounds[lane] >> 8 & 31;
        let base = |lane: usize| lane as u32 & segment(lane);
        let limit = |lane: usize| (base(lane) | bounds[lane] & 31 & !segment(lane)) as i32;
        let by = |lane: usize| lane_operand[lane] & 31;
        let wanted = match self {
            Self::Up => Lanes::from_fn(|lane| (lane as u32).wrapping_sub(by(lane))),
            Self::Down => Lanes::from_fn(|lane| lane as u32 + by(lane)),
            Self::Butterfly => Lanes::from_fn(|lane| lane as u32 ^ by(lane)),
            Self::Index => Lanes::from_fn(|lane| base(lane) | by(lane) & !segment(lane)),
        };
        let in_range = match self {
            Self::Up => ballot(|lane| wanted[lane] as i32 >= limit(lane)),
            _ => ballot(|lane| wanted[lane] as i32 <= limit(lane)),
        };
        Route { sources: Lanes::select(in_range, &wanted, &Lanes::from_fn(|lane| lane as u32)), in_range }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vote {
    All,
    Any,
    Uniform,
    /// A ballot in a warp, and a count in a block.
    Tally,
}

impl Vote {
    /// The result of the vote, when `ayes` of `voters` are true.
    pub fn carries(self, ayes: u32, voters: u32) -> bool {
        match self {
            Self::All => ayes == voters,
            Self::Any | Self::Tally => ayes > 0,
            Self::Uniform => ayes == 0 || ayes == voters,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    Add,
    Min { signed: bool },
    Max { signed: bool },
    FloatMin { keeps_nan: bool },
    FloatMax { keeps_nan: bool },
    And,
    Or,
    Xor,
}

impl Reduction {
    #[inline(always)]
    pub fn combine(self, a: u32, b: u32) -> u32 {
        let (x, y) = (f32::from_bits(a), f32::from_bits(b));
        match self {
            Self::Add => a.wrapping_add(b),
            Self::Min { signed: true } => (a as i32).min(b as i32) as u32,
            Self::Max { signed: true } => (a as i32).max(b as i32) as u32,
            Self::Min { signed: false } => a.min(b),
            Self::Max { signed: false } => a.max(b),
            Self::FloatMin { keeps_nan: true } | Self::FloatMax { keeps_nan: true }
                if x.is_nan() || y.is_nan() =>
            {
                canonical(f32::NAN)
            }
            Self::FloatMin { .. } => canonical(min(x, y)),
            Self::FloatMax { .. } => canonical(max(x, y)),
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
        }
    }
}
