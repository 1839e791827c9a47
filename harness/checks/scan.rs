//! Vectorised passes over a row. Sums run in fixed lanes, so they have the same bits on every CPU.

const LANES: usize = 16;

#[inline(always)]
fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    pulp::Arch::new().dispatch(work)
}

/// The sum of `term(value, weight)`.
#[inline(always)]
pub fn sum(values: &[f32], weights: &[f64], term: impl Fn(f32, f64) -> f64) -> f64 {
    let ((value_groups, last_values), (weight_groups, last_weights)) =
        (values.as_chunks::<LANES>(), weights.as_chunks::<LANES>());
    let lanes = vectorised(
        #[inline(always)]
        || {
            let mut lanes = [0.0; LANES];
            for (values, weights) in value_groups.iter().zip(weight_groups) {
                for lane in 0..LANES {
                    lanes[lane] += term(values[lane], weights[lane]);
                }
            }
            lanes
        },
    );
    lanes.iter().sum::<f64>()
        + last_values.iter().zip(last_weights).map(|(&value, &weight)| term(value, weight)).sum::<f64>()
}

#[inline(always)]
pub fn count(first: &[f32], second: &[f32], test: impl Fn(f32, f32) -> bool) -> usize {
    vectorised(
        #[inline(always)]
        || {
            first.iter().zip(second).map(|(&first, &second)| u32::from(test(first, second))).sum::<u32>()
                as usize
        },
    )
}

/// The largest `pick(first, second)`, which must not be NaN. Integer maxima vectorise where those of floats do not.
#[inline(always)]
pub fn highest(first: &[f32], second: &[f32], pick: impl Fn(f32, f32) -> f32) -> f32 {
    let flip = |bits: i32| bits ^ ((bits >> 31) & i32::MAX);
    let key = |value: f32| flip(value.to_bits() as i32);
    let best = vectorised(
        #[inline(always)]
        || {
            first
                .iter()
                .zip(second)
                .fold(key(f32::NEG_INFINITY), |best, (&first, &second)| best.max(key(pick(first, second))))
        },
    );
    f32::from_bits(flip(best) as u32)
}

/// `weight` if `wanted`, else 0, without a branch.
#[inline(always)]
pub fn only(wanted: bool, weight: f64) -> f64 {
    f64::from_bits(weight.to_bits() & u64::from(wanted).wrapping_neg())
}
