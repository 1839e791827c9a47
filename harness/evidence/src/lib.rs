//! The documents that samplegate stores, and the rules that derive a verdict from them.
//!
//! Each version of the formats is a module, and a released one is never edited: people have signed bundles whose
//! verdict `verify` must derive again. The crate's root exports the version that is written today.

pub mod v1;
pub mod v2;
mod version;
pub mod words;

use serde::de::DeserializeOwned;

pub use v2::*;
pub use version::{NEWEST, ensure_known, version_of};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "{file} is of format version {version}, which is newer than this samplegate: it reads up to version {NEWEST}. \
         Upgrade samplegate to open it"
    )]
    Newer { file: String, version: u32 },
    #[error("{file}: its version is not known to this release")]
    Unknown { file: String },
    #[error("{file}: cannot be read")]
    Unreadable { file: String, source: serde_json::Error },
}

/// A stored run, compared with what the rule of its own version derives from it.
#[derive(Clone, Debug)]
pub struct Rederived {
    pub version: u32,
    pub stored: Verdict,
    pub derived: Verdict,
    /// The stored labels, counts and verdict equal the derived ones.
    pub follows: bool,
    /// The results belong to this plan.
    pub is_of_plan: bool,
    /// Every planned case and test ran, or is listed as not run.
    pub covers_plan: bool,
    /// The hardware, in the words that identity.json must use.
    pub where_it_ran: String,
    pub baseline_sha256: Option<String>,
    pub candidate_sha256: Option<String>,
}

/// Takes the bytes of results.json and plan.json, of any released version.
pub fn rederive(results: &[u8], plan: &[u8]) -> Result<Rederived, Error> {
    const FILE: &str = "results.json";
    match version_of(FILE, results)? {
        Some(1) => v1::rederive::rederive(results, plan),
        Some(2) => v2::rederive::rederive(results, plan),
        _ => Err(Error::Unknown { file: FILE.into() }),
    }
}

fn parse<T: DeserializeOwned>(file: &str, stored: &[u8]) -> Result<T, Error> {
    serde_json::from_slice(stored).map_err(|source| Error::Unreadable { file: file.into(), source })
}
