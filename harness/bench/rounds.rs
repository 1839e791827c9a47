//! Rounds in which each sampler runs once, in random order, so that drift falls on both alike.

use anyhow::Result;
use evidence::Cache;
use rand::Rng;

use crate::sampler::Timer;

const WARM_UP: usize = 3;

pub struct Samples {
    /// For each sampler, one time in microseconds for each round that was kept.
    pub times: Vec<Vec<f64>>,
    pub throttled: usize,
}

/// Tries up to three times as many rounds as are wanted, since a throttled one is dropped.
pub fn interleave<T: Timer>(
    timers: &mut [&mut T],
    cache: Cache,
    wanted: usize,
    rng: &mut impl Rng,
    is_throttled: &mut dyn FnMut() -> bool,
) -> Result<Samples> {
    let mut samples = Samples { times: vec![Vec::new(); timers.len()], throttled: 0 };
    for round in 0..WARM_UP + 3 * wanted {
        let (first, mut times, mut throttled) = (rng.next_u32() as usize, vec![0.0; timers.len()], false);
        for turn in 0..timers.len() {
            let side = (first + turn) % timers.len();
            times[side] = timers[side].time(cache)?;
            throttled |= is_throttled();
        }
        if round >= WARM_UP && throttled {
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
