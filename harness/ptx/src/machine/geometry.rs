//! The shape of a launch, validated against the GPU's limits and the kernel's own.

use crate::card::{Card, Footprint};
use crate::launch::{Dim3, Launch, Refusal};
use crate::signature::Signature;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    pub grid: Dim3,
    pub block: Dim3,
    pub cluster: Dim3,
    pub dynamic_shared: u32,
    pub sm_count: u32,
    /// How many clusters the card holds at once.
    pub resident_clusters: u64,
}

/// Saturates, so that an oversized shape fails validation and does not wrap.
pub fn volume(extents: Dim3) -> u64 {
    extents.iter().fold(1, |volume, &extent| volume.saturating_mul(extent.into()))
}

/// The point with this linear index, x fastest.
pub fn point(index: u64, [x, y, _]: Dim3) -> Dim3 {
    let (x, y) = (u64::from(x), u64::from(y));
    [(index % x) as u32, (index / x % y) as u32, (index / x / y) as u32]
}

impl Geometry {
    pub fn new(card: &Card, signature: &Signature, launch: &Launch) -> Result<Self, Refusal> {
        let &Launch { grid, block, dynamic_shared, .. } = launch;
        let within =
            |extents: Dim3, limits: Dim3| (0..3).all(|axis| (1..=limits[axis]).contains(&extents[axis]));
        if signature.target > card.architecture() {
            return Err(Refusal::Architecture { target: signature.target, card: card.architecture() });
        }
        if !within(grid, Card::MAX_GRID) {
            return Err(Refusal::Grid(grid));
        }
        if !within(block, Card::MAX_BLOCK) || volume(block) > Card::THREADS_PER_BLOCK.into() {
            return Err(Refusal::Block(block));
        }
        let broken = signature.required_block.filter(|&required| required != block);
        if let Some(bounds) = broken.or(signature.max_block.filter(|&most| volume(most) < volume(block))) {
            return Err(Refusal::LaunchBounds { block, bounds });
        }
        let (expected, given) =
            (signature.params.iter().map(|param| param.size), launch.params.iter().map(Vec::len));
        if !expected.clone().eq(given.clone()) {
            return Err(Refusal::Params { expected: expected.collect(), given: given.collect() });
        }
        let shared_bytes = shared_bytes(card, signature, launch)?;
        let cluster = cluster(card, signature, launch)?;
        let resident = card.resident_blocks(Footprint { threads: volume(block) as u32, shared_bytes });
        if launch.cooperative && volume(grid) > resident {
            return Err(Refusal::Cooperative { blocks: volume(grid), resident });
        }
        if resident < volume(cluster) {
            return Err(Refusal::Cluster { cluster, reason: "does not fit on the card" });
        }
        let resident_clusters = resident / volume(cluster);
        Ok(Self { grid, block, cluster, dynamic_shared, sm_count: card.sm_count, resident_clusters })
    }

    pub fn threads(&self) -> usize {
        volume(self.block) as usize
    }

    /// The blocks of a cluster.
    pub fn ranks(&self) -> u32 {
        volume(self.cluster) as u32
    }

    /// The grid, in clusters.
    pub fn clusters(&self) -> Dim3 {
        std::array::from_fn(|axis| self.grid[axis] / self.cluster[axis])
    }

    /// The `blockIdx` of a rank of the cluster with this linear index.
    pub fn block_index(&self, cluster: u64, rank: u32) -> Dim3 {
        let (cluster, within) = (point(cluster, self.clusters()), point(rank.into(), self.cluster));
        std::array::from_fn(|axis| cluster[axis] * self.cluster[axis] + within[axis])
    }
}

fn shared_bytes(card: &Card, signature: &Signature, launch: &Launch) -> Result<u32, Refusal> {
    let with_static = |dynamic: u32| u64::from(signature.static_shared) + u64::from(dynamic);
    let allowed = launch.max_dynamic_shared.map_or(Card::SHARED_PER_BLOCK.into(), with_static);
    let (asked, limit) =
        (with_static(launch.dynamic_shared), allowed.min(card.shared_per_block_opt_in.into()));
    if signature.static_shared > Card::SHARED_PER_BLOCK {
        return Err(Refusal::SharedMemory { asked: with_static(0), limit: Card::SHARED_PER_BLOCK.into() });
    }
    if asked > limit { Err(Refusal::SharedMemory { asked, limit }) } else { Ok(asked as u32) }
}

fn cluster(card: &Card, signature: &Signature, launch: &Launch) -> Result<Dim3, Refusal> {
    let named = launch.cluster.or(signature.required_cluster);
    let cluster = named.unwrap_or([1; 3]);
    let most =
        if launch.non_portable_cluster { card.cluster_blocks_opt_in } else { Card::PORTABLE_CLUSTER_BLOCKS };
    let reason = if named.is_none() && signature.explicit_cluster {
        "was not asked for, and the kernel needs an explicit one"
    } else if signature.required_cluster.is_some_and(|required| required != cluster) {
        "is not the one that the kernel requires"
    } else if !(1..=most.min(signature.max_cluster_blocks.unwrap_or(most)).into()).contains(&volume(cluster))
    {
        "is empty or too large"
    } else if (0..3).any(|axis| !launch.grid[axis].is_multiple_of(cluster[axis])) {
        "does not divide the grid"
    } else {
        return Ok(cluster);
    };
    Err(Refusal::Cluster { cluster, reason })
}
