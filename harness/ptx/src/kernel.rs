//! A decoded kernel.

use std::sync::Arc;

use crate::launch::Dim3;
use crate::source::Location;

/// A parameter's place in the kernel's parameter space, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Param {
    pub offset: usize,
    pub size: usize,
    pub align: usize,
}

/// What a kernel asks of its launches.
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

/// A decoded kernel. It is cheap to clone, and any number of devices and threads may share it.
#[derive(Clone)]
pub struct Kernel(Arc<(String, Signature, Vec<Location>)>);

impl Kernel {
    pub fn name(&self) -> &str {
        &self.0.0
    }

    pub fn signature(&self) -> &Signature {
        &self.0.1
    }

    /// Every location that the kernel has an instruction for, once each.
    pub fn lines(&self) -> &[Location] {
        &self.0.2
    }
}
