//! A PTX module.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use crate::decode::decode;
use crate::error::Error;
use crate::kernel::Kernel;
use crate::link::link;
use crate::syntax::Outline;

/// A PTX module, indexed. It is cheap to clone, and any number of threads may share it.
#[derive(Clone)]
pub struct Module(Arc<Indexed>);

struct Indexed {
    id: u64,
    text: String,
    outline: Outline,
    /// One for each kernel of the outline.
    decoded: Vec<OnceLock<Result<Kernel, Error>>>,
}

impl Module {
    /// Indexes the text. A kernel's body is not read until [`kernel`](Self::kernel) asks for it.
    pub fn parse(text: impl Into<String>) -> Result<Self, Error> {
        static PARSED: AtomicU64 = AtomicU64::new(0);
        let text = text.into();
        let outline = Outline::read(&text)?;
        let decoded = outline.kernels.iter().map(|_| OnceLock::new()).collect();
        Ok(Self(Arc::new(Indexed { id: PARSED.fetch_add(1, Ordering::Relaxed), text, outline, decoded })))
    }

    /// In the order of the text.
    pub fn kernel_names(&self) -> impl Iterator<Item = &str> {
        self.0.outline.kernels.iter().map(|(name, _)| name.as_str())
    }

    /// The kernel of this (mangled) name, decoded on first use.
    pub fn kernel(&self, name: &str) -> Result<Kernel, Error> {
        let Indexed { id, text, outline, decoded } = &*self.0;
        let index = self.kernel_names().position(|known| known == name);
        let index = index.ok_or_else(|| Error::NoSuchKernel(name.into()))?;
        let kernel = decoded[index].get_or_init(|| {
            let program = decode(name, link(text, outline, outline.kernels[index].1)?)?;
            Ok(Kernel { program: Arc::new(program), module: *id })
        });
        kernel.clone()
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Module").field("kernels", &self.0.decoded.len()).finish_non_exhaustive()
    }
}
