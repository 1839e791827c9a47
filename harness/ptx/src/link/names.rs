//! Name resolution within one function's nested scopes.

use std::collections::HashMap;

use super::{Argument, Class};
use crate::program::Special;
use crate::syntax::ast::{Literal, Variable};

#[derive(Default)]
pub struct Scope<'a> {
    pub names: HashMap<&'a str, Argument>,
    /// `%r<8>`: the class and size of the family `%r`. Its members join `names` when they are first used.
    pub families: HashMap<&'a str, (Class, u32)>,
    /// Variables that have no address yet.
    pub unplaced: HashMap<&'a str, Variable<'a>>,
}

impl Scope<'_> {
    /// The class of `name`, if it belongs to a family.
    pub fn member(&self, name: &str) -> Option<Class> {
        let prefix = name.trim_end_matches(|c: char| c.is_ascii_digit());
        let &(class, size) = self.families.get(prefix)?;
        (name[prefix.len()..].parse::<u32>().ok()? < size).then_some(class)
    }
}

/// The names that PTX itself defines.
pub fn predefined(name: &str) -> Option<Argument> {
    let special = match name {
        "_" => return Some(Argument::Sink),
        "WARP_SZ" => return Some(Argument::Literal(Literal::Integer(32))),
        "%laneid" => Special::Lane,
        "%warpid" => Special::Warp,
        "%nwarpid" => Special::Warps,
        "%lanemask_eq" => Special::LaneMask([false, true, false]),
        "%lanemask_lt" => Special::LaneMask([true, false, false]),
        "%lanemask_le" => Special::LaneMask([true, true, false]),
        "%lanemask_gt" => Special::LaneMask([false, false, true]),
        "%lanemask_ge" => Special::LaneMask([false, true, true]),
        "%cluster_ctarank" => Special::Rank,
        "%cluster_nctarank" => Special::Ranks,
        "%smid" => Special::Sm,
        "%nsmid" => Special::Sms,
        "%dynamic_smem_size" => Special::DynamicShared,
        "%total_smem_size" => Special::TotalShared,
        "%clock" | "%clock64" | "%globaltimer" | "%globaltimer_lo" => Special::Clock,
        _ => {
            let (vector, axis) = name.split_once('.')?;
            let axis = ["x", "y", "z"].iter().position(|&known| known == axis)?;
            match vector {
                "%tid" => Special::Thread(axis),
                "%ntid" => Special::BlockSize(axis),
                "%ctaid" => Special::Block(axis),
                "%nctaid" => Special::GridSize(axis),
                "%clusterid" => Special::Cluster(axis),
                "%nclusterid" => Special::Clusters(axis),
                "%cluster_ctaid" => Special::BlockInCluster(axis),
                "%cluster_nctaid" => Special::ClusterSize(axis),
                _ => return None,
            }
        }
    };
    Some(Argument::Special(special))
}

/// Whether this is one of PTX's special registers that [`predefined`] lacks.
pub fn is_unmodelled_register(name: &str) -> bool {
    const PREFIXES: [&str; 9] = [
        "%envreg",
        "%pm",
        "%gridid",
        "%clock_hi",
        "%globaltimer_hi",
        "%is_explicit_cluster",
        "%reserved_smem",
        "%aggr_smem_size",
        "%current_graph_exec",
    ];
    PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}
