//! A decoded kernel.

use std::fmt;
use std::sync::Arc;

use crate::program::Program;
use crate::signature::Signature;
use crate::source::Location;

/// A decoded kernel. It is cheap to clone, and any number of devices and threads may share it.
#[derive(Clone)]
pub struct Kernel {
    pub(crate) program: Arc<Program>,
    /// Kernels of one module share its variables.
    pub(crate) module: u64,
}

impl Kernel {
    pub fn name(&self) -> &str {
        &self.program.name
    }

    pub fn signature(&self) -> &Signature {
        &self.program.signature
    }

    /// Every location that the kernel has an instruction for, once each.
    pub fn lines(&self) -> &[Location] {
        &self.program.locations
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kernel")
            .field("name", &self.name())
            .field("instructions", &self.program.instructions.len())
            .field("registers", &self.program.frame.slots)
            .finish_non_exhaustive()
    }
}
