//! Every limit on size. docs/limits.md lists them; each is checked before memory is taken.

/// Tokens in a row.
pub const VOCAB: usize = 1 << 22;

/// Bytes of a source file or a patch.
pub const SOURCE_BYTES: u64 = 64 << 20;

/// Bytes of the header of a worker's reply.
pub const REPLY_HEADER_BYTES: usize = 4 << 20;

/// Bytes that a sampler may print during one call.
pub const PRINTED_BYTES: u64 = 256 << 20;
