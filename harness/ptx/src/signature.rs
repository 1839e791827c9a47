//! A kernel's parameters and launch constraints.

use crate::launch::Dim3;

/// A parameter's place in the kernel's parameter space, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Param {
    pub offset: usize,
    pub size: usize,
    pub align: usize,
}

/// A kernel's parameters and launch constraints.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Signature {
    pub params: Vec<Param>,
    /// In bytes.
    pub static_shared: u32,
    /// In bytes, for each thread.
    pub local: u32,
    /// The number in `.target sm_120`.
    pub target: u32,
    /// `.reqntid`
    pub required_block: Option<Dim3>,
    /// `.maxntid`, which bounds the product of the extents.
    pub max_block: Option<Dim3>,
    /// `.minnctapersm`
    pub min_blocks_per_sm: Option<u32>,
    /// `.reqnctapercluster`
    pub required_cluster: Option<Dim3>,
    /// `.maxclusterrank`
    pub max_cluster_blocks: Option<u32>,
    /// `.explicitcluster`
    pub explicit_cluster: bool,
}
