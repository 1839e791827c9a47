//! Rounds in which each sampler runs once, in random order, so that drift falls on both alike.

use anyhow::Result;
use evidence::Cache;
use rand::Rng;

use crate::sampler::Timer;

const WARM_UP: usize = 3;
/// The share by which a capped clock may move within a round: a step or two, and well inside the ratio's margin.
const CLOCK_DRIFT: f64 = 0.015;

/// The card at one moment.
#[derive(Clone, Copy, Default)]
pub struct Reading {
    pub clock_mhz: Option<u32>,
    /// The driver holds the clock down, for power or for heat.
    pub is_capped: bool,
    /// The hardware cuts the speed by half or more, which the clock's reading need not show.
    pub is_braked: bool,
}

/// A card at its cap is as fair as any other, so long as its clock is the same for both samplers.
fn is_fair(readings: &[Reading]) -> bool {
    let clocks = readings.iter().map(|reading| reading.clock_mhz);
    // None sorts first, so a clock that was not read is not steady.
    let range = clocks.clone().min().flatten().zip(clocks.max().flatten());
    let is_steady = range.is_some_and(|(low, high)| f64::from(high - low) <= CLOCK_DRIFT * f64::from(high));
    readings.iter().all(|reading| !reading.is_braked && (is_steady || !reading.is_capped))
}

pub struct Samples {
    /// For each sampler, one time in microseconds for each round that was kept.
    pub times: Vec<Vec<f64>>,
    pub throttled: usize,
}

/// Tries up to three times as many rounds as are wanted, since an unfair one is dropped.
pub fn interleave<T: Timer>(
    timers: &mut [&mut T],
    cache: Cache,
    wanted: usize,
    rng: &mut impl Rng,
    read_card: &mut dyn FnMut() -> Reading,
) -> Result<Samples> {
    let mut samples = Samples { times: vec![Vec::new(); timers.len()], throttled: 0 };
    for round in 0..WARM_UP + 3 * wanted {
        let (first, mut times, mut readings) =
            (rng.next_u32() as usize, vec![0.0; timers.len()], vec![read_card()]);
        for turn in 0..timers.len() {
            let side = (first + turn) % timers.len();
            times[side] = timers[side].time(cache)?;
            readings.push(read_card());
        }
        if round >= WARM_UP && !is_fair(&readings) {
            samples.throttled += 1;
        } else if round >= WARM_UP {
            samples.times.iter_mut().zip(times).for_each(|(all, time)| all.push(time));
        }
        if samples.times[0].len() == wanted {
            break;
        }
    }
    Ok(samples)
}
