//! The operands of a probe: every pair of edge values, and then seeded random ones.

use rand::Rng;

use super::probes::{BLOCKS, INPUTS, OPERANDS, THREADS};
use crate::digest::seeded_rng;

const EDGES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Float {
    exponent_bits: u32,
    fraction_bits: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Predicate,
    Integer(u32),
    /// A format, and how many of them are packed.
    Float(Float, u32),
    /// A 32-bit integer in this inclusive range.
    Small(i32, i32),
}

impl Float {
    pub const F16: Self = Self { exponent_bits: 5, fraction_bits: 10 };
    pub const BF16: Self = Self { exponent_bits: 8, fraction_bits: 7 };
    pub const F32: Self = Self { exponent_bits: 8, fraction_bits: 23 };
    pub const F64: Self = Self { exponent_bits: 11, fraction_bits: 52 };

    pub fn bits(self) -> u32 {
        1 + self.exponent_bits + self.fraction_bits
    }

    fn bias(self) -> i64 {
        (1 << (self.exponent_bits - 1)) - 1
    }

    pub fn least_normal(self) -> f64 {
        self.value(1 << self.fraction_bits)
    }

    /// The value that the low bits of `bits` encode.
    pub fn value(self, bits: u64) -> f64 {
        let (fraction, exponent) =
            (bits & ones(self.fraction_bits), bits >> self.fraction_bits & ones(self.exponent_bits));
        let scaled = |whole: u64, exponent: u64| {
            libm::scalbn(whole as f64, (exponent as i64 - self.bias() - i64::from(self.fraction_bits)) as i32)
        };
        let magnitude = match exponent {
            0 => scaled(fraction, 1),
            _ if exponent < ones(self.exponent_bits) => scaled(fraction | 1 << self.fraction_bits, exponent),
            _ if fraction == 0 => f64::INFINITY,
            _ => f64::NAN,
        };
        if bits >> (self.bits() - 1) & 1 == 0 { magnitude } else { -magnitude }
    }

    /// The value's ordinal within its format, so that the difference of two ranks is their distance in ulps.
    pub fn rank(self, bits: u64) -> i128 {
        let magnitude = i128::from(bits & ones(self.bits() - 1));
        if bits >> (self.bits() - 1) & 1 == 0 { magnitude } else { -magnitude }
    }

    /// Encodes a normal number. An exponent outside the format's range is clamped.
    fn normal(self, power: i64, fraction: u64) -> u64 {
        ((power + self.bias()).clamp(1, 2 * self.bias()) as u64) << self.fraction_bits | fraction
    }

    fn edge(self, index: usize) -> u64 {
        let (full, half) = (ones(self.fraction_bits), 1 << (self.fraction_bits - 1));
        let infinity = ones(self.exponent_bits) << self.fraction_bits;
        let magnitudes = [
            // Zero, the subnormals and the least normal.
            0,
            1,
            full,
            full + 1,
            // One and its neighbours, then ties between whole numbers.
            self.normal(-1, full),
            self.normal(0, 0),
            self.normal(0, 1),
            self.normal(-1, 0),
            self.normal(0, half),
            self.normal(1, half / 2),
            // The limits of integers, and of the format.
            self.normal(31, 0),
            self.normal(63, 0),
            infinity - 1,
            infinity,
            infinity | half,
            infinity | 1,
        ];
        magnitudes[index / 2] | (index as u64 % 2) << (self.bits() - 1)
    }

    /// Random bit patterns mostly overflow or underflow, so most values get a moderate exponent. Some have trailing
    /// zeros, to produce rounding ties.
    fn random(self, rng: &mut impl Rng) -> u64 {
        let (raw, choice) = (rng.next_u64() & ones(self.bits()), rng.next_u32());
        let spread = [4, 12, 70][choice as usize % 3];
        let power = i64::from(rng.next_u32() % (2 * spread + 1)) - i64::from(spread);
        let cut = if choice & 16 == 0 { 0 } else { rng.next_u32() % self.fraction_bits };
        let moderate =
            raw & 1 << (self.bits() - 1) | self.normal(power, raw & ones(self.fraction_bits) >> cut << cut);
        if choice >> 8 & 3 == 0 { raw } else { moderate }
    }
}

pub fn ones(bits: u32) -> u64 {
    u64::MAX >> (64 - bits)
}

impl Kind {
    pub fn named(name: &str) -> Option<Self> {
        let (scalar, count) = name.strip_suffix("x2").map_or((name, 1), |scalar| (scalar, 2));
        Some(match scalar {
            "pred" => Self::Predicate,
            "amount" => Self::Small(0, 70),
            "lane" => Self::Small(0, 31),
            "nth" => Self::Small(-33, 33),
            "f16" => Self::Float(Float::F16, count),
            "bf16" => Self::Float(Float::BF16, count),
            "f32" => Self::Float(Float::F32, count),
            "f64" => Self::Float(Float::F64, count),
            _ => Self::Integer(name.strip_prefix(['b', 's', 'u'])?.parse().ok()?),
        })
    }

    pub fn register_bits(self) -> u32 {
        match self {
            Self::Predicate | Self::Small(..) => 32,
            Self::Integer(bits) => bits.max(16),
            Self::Float(format, count) => format.bits() * count,
        }
    }

    /// An edge value, or a random one for None.
    fn value(self, edge: Option<usize>, rng: &mut impl Rng) -> u64 {
        match (self, edge) {
            // The first edge values come in runs of four, so that a whole block's predicates agree.
            (Self::Predicate, Some(edge)) => (if edge < 16 { edge / 4 } else { edge }) as u64 % 2,
            (Self::Predicate, None) => rng.next_u64() % 2,
            (Self::Small(least, most), _) => {
                let step = edge.map_or(rng.next_u32(), |edge| edge as u32) % (most.abs_diff(least) + 1);
                least.wrapping_add_unsigned(step).cast_unsigned().into()
            }
            (Self::Integer(bits), Some(edge)) => {
                let small = [
                    0,
                    1,
                    2,
                    3,
                    8,
                    15,
                    16,
                    31,
                    32,
                    33,
                    64,
                    127,
                    255,
                    0x100_0001,
                    1 << (bits / 2),
                    ones(bits - 1),
                ];
                (if edge % 2 == 0 { small[edge / 2] } else { !small[edge / 2] }) & ones(bits)
            }
            (Self::Integer(bits), None) => {
                let shift = rng.next_u32() % 2 * (rng.next_u32() % bits);
                (rng.next_u64().cast_signed() >> (64 - bits + shift)).cast_unsigned() & ones(bits)
            }
            (Self::Float(format, count), _) => (0..count).fold(0, |packed, element| {
                let edge = edge.map(|edge| if element == 0 { edge } else { rng.next_u32() as usize % EDGES });
                packed
                    | edge.map_or_else(|| format.random(rng), |edge| format.edge(edge))
                        << (element * format.bits())
            }),
        }
    }
}

/// For each thread, its inputs and then zeros for its outputs.
pub fn slots(inputs: [Kind; INPUTS]) -> Vec<[u64; OPERANDS.len()]> {
    let rng = &mut seeded_rng(0, &format!("{inputs:?}"));
    let slot = |thread: usize| {
        let edges = [
            thread % EDGES,
            thread / EDGES,
            rng.next_u32() as usize % EDGES,
            rng.next_u32() as usize % EDGES,
        ];
        let value =
            |operand: usize| inputs[operand].value((thread < EDGES * EDGES).then_some(edges[operand]), rng);
        let [a, b, c, d] = std::array::from_fn(value);
        [a, b, c, d, 0, 0, 0, 0]
    };
    (0..(THREADS * BLOCKS) as usize).map(slot).collect()
}
