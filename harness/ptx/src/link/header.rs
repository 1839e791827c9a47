//! A kernel's parameters and directives.

use crate::error::{Error, Result};
use crate::signature::{Param, Signature};
use crate::syntax::ast::{Function, StateSpace};

/// The most that CUDA passes to a kernel.
const MAX_PARAM_BYTES: u64 = 32_764;

pub fn signature(kernel: &Function<'_>, target: u32) -> Result<Signature> {
    let mut signature = Signature { target, ..Signature::default() };
    let mut end = 0_u64;
    for param in &kernel.params {
        let offset = end.next_multiple_of(param.align.into());
        end = offset + param.bytes();
        if param.space != StateSpace::Param || end > MAX_PARAM_BYTES {
            return Err(Error::malformed(param.line, "this does not fit in a kernel's parameter space"));
        }
        signature.params.push(Param {
            offset: offset as usize,
            size: param.bytes() as usize,
            align: param.align as usize,
        });
    }
    for directive in &kernel.directives {
        let extent = |axis: usize| directive.values.get(axis).copied().unwrap_or(1);
        let extents = Some([extent(0), extent(1), extent(2)]);
        match directive.name {
            "reqntid" => signature.required_block = extents,
            "maxntid" => signature.max_block = extents,
            "minnctapersm" => signature.min_blocks_per_sm = Some(extent(0)),
            "reqnctapercluster" => signature.required_cluster = extents,
            "maxclusterrank" => signature.max_cluster_blocks = Some(extent(0)),
            "explicitcluster" => signature.explicit_cluster = true,
            // This only affects ptxas.
            "maxnreg" => {}
            other => return Err(Error::not_modelled(directive.line, format!("`.{other}`"))),
        }
    }
    Ok(signature)
}
