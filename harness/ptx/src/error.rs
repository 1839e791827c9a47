//! Why PTX cannot be run.

/// Why a module cannot be indexed, or a kernel decoded. Lines are those of the PTX text, from 1.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The text is not PTX.
    #[error("line {line} of the PTX is malformed: {reason}")]
    Malformed { line: u32, reason: String },
    /// The PTX may be valid and the kernel correct, but the executor does not implement `what`.
    #[error("line {line} of the PTX uses {what}, which the executor does not model")]
    NotModelled { line: u32, what: String },
    #[error("the PTX has no kernel named {0}")]
    NoSuchKernel(String),
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn malformed(line: u32, reason: impl Into<String>) -> Self {
        Self::Malformed { line, reason: reason.into() }
    }

    pub(crate) fn not_modelled(line: u32, what: impl Into<String>) -> Self {
        Self::NotModelled { line, what: what.into() }
    }
}
