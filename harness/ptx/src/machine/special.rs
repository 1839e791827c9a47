//! Special registers.

use super::geometry::point;
use super::turn::Turn;
use crate::check::Taint;
use crate::lanes::{ALL, Lanes, Mask, WARP};
use crate::program::{Pair, Special};

impl Turn<'_, '_> {
    pub fn special(&mut self, output: Pair, special: Special, active: Mask) {
        let (geometry, block) = (&self.run.geometry, &*self.block);
        let low = match special {
            Special::Thread(0) if geometry.block[1..] == [1, 1] => {
                Lanes::from_fn(|lane| self.thread(lane) as u32)
            }
            Special::Thread(axis) => {
                Lanes::from_fn(|lane| point(self.thread(lane) as u64, geometry.block)[axis])
            }
            Special::Lane => Lanes::from_fn(|lane| lane as u32),
            Special::LaneMask([lower, own, higher]) => Lanes::from_fn(|lane| {
                u32::from(lower) * !(ALL << lane)
                    + u32::from(own) * (1 << lane)
                    + u32::from(higher) * (ALL << lane << 1)
            }),
            Special::BlockSize(axis) => Lanes::splat(geometry.block[axis]),
            Special::Block(axis) => Lanes::splat(block.index[axis]),
            Special::GridSize(axis) => Lanes::splat(geometry.grid[axis]),
            Special::Cluster(axis) => Lanes::splat(block.index[axis] / geometry.cluster[axis]),
            Special::Clusters(axis) => Lanes::splat(geometry.clusters()[axis]),
            Special::BlockInCluster(axis) => Lanes::splat(block.index[axis] % geometry.cluster[axis]),
            Special::ClusterSize(axis) => Lanes::splat(geometry.cluster[axis]),
            Special::Rank => Lanes::splat(block.rank as u32),
            Special::Ranks => Lanes::splat(geometry.ranks()),
            Special::Warp => Lanes::splat(self.warp.index as u32),
            Special::Warps => Lanes::splat(geometry.threads().div_ceil(WARP) as u32),
            Special::ActiveMask => Lanes::splat(active),
            Special::Sm => Lanes::splat(block.serial % geometry.sm_count),
            Special::Sms => Lanes::splat(geometry.sm_count),
            Special::DynamicShared => Lanes::splat(geometry.dynamic_shared),
            Special::TotalShared => {
                Lanes::splat(self.run.program.signature.static_shared + geometry.dynamic_shared)
            }
            Special::Clock => Lanes::splat(self.run.counts.warp_instructions as u32),
        };
        let high =
            if special == Special::Clock { (self.run.counts.warp_instructions >> 32) as u32 } else { 0 };
        self.warp.registers.put::<u64>(output, &[low, Lanes::splat(high)], active);
        self.warp.taints.set(output.low, Taint::NONE, active);
        self.warp.taints.set(output.high, Taint::NONE, active);
    }
}
