//! A PTX module.

use crate::error::Error;
use crate::kernel::Kernel;

/// A PTX module, indexed. It is cheap to clone, and any number of threads may share it.
#[derive(Clone)]
pub struct Module(Vec<String>);

impl Module {
    /// Indexes the text. A kernel's body is not read until [`kernel`](Self::kernel) asks for it.
    pub fn parse(_text: impl Into<String>) -> Result<Self, Error> {
        Err(Error::not_modelled(1, "any instruction"))
    }

    /// In the order of the text.
    pub fn kernel_names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    /// The kernel of this (mangled) name, decoded on first use.
    pub fn kernel(&self, name: &str) -> Result<Kernel, Error> {
        Err(Error::NoSuchKernel(name.into()))
    }
}
