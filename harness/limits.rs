//! Every limit on size. docs/inputs.md lists them; each is checked before memory is taken.

/// Tokens in a row.
pub const VOCAB: usize = 1 << 22;

/// Bytes of a source file or a patch.
pub const SOURCE_BYTES: u64 = 64 << 20;

/// Bytes of the header of a worker's reply.
pub const REPLY_HEADER_BYTES: usize = 4 << 20;

/// Bytes that a sampler may print during one call.
pub const PRINTED_BYTES: u64 = 256 << 20;

/// Lines of a patch.
pub const PATCH_LINES: usize = 2_000_000;

/// Files of a source tree, a wheel or a bundle.
pub const TREE_FILES: usize = 200_000;

/// Bytes of a source tree, or of what is unpacked from a wheel.
pub const TREE_BYTES: u64 = 2 << 30;

/// Bytes of scratch that a CUDA plan may ask for.
pub const SCRATCH_BYTES: u64 = 16 << 30;

/// Rows of a logits file.
pub const ROWS: usize = 1 << 26;

/// Bytes of a logits file that is JSON or CSV, and of an array that is unpacked from an archive.
pub const UNPACKED_BYTES: u64 = 16 << 30;

/// Bytes of the part of a logits file that describes its tensors.
pub const HEADER_BYTES: usize = 16 << 20;

/// Bytes of a gate file.
pub const GATE_FILE_BYTES: u64 = 1 << 20;

/// Bytes of a JSON document that `verify` reads.
pub const DOCUMENT_BYTES: u64 = 1 << 30;

/// Draws of one row in one test.
pub const DRAWS: usize = 1 << 26;

/// Batches that a gate makes of one logits file.
pub const BATCHES: usize = 1 << 15;

/// Requests in one step of a serving profile.
pub const SERVING_BATCH: usize = 1 << 16;
/// Its draft tokens for each step.
pub const SERVING_DRAFTS: usize = 32;
/// The combinations of its lists.
pub const SERVING_SETTINGS: usize = 256;

/// Rows in one timed or counted batch.
pub const BENCH_ROWS: usize = 4096;
/// Logits in one such batch: a gibibyte.
pub const BENCH_LOGITS: usize = 1 << 28;
