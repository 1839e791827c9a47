//! Reads and writes the JSON documents, all in one format.

use std::path::Path;

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::limits;
use crate::tree::read_limited;

pub fn pretty(document: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = serde_json::to_vec_pretty(document)?;
    bytes.push(b'\n');
    Ok(bytes)
}

pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let bytes = read_limited(path, limits::DOCUMENT_BYTES)?;
    serde_json::from_str(&crate::text::decode(&bytes))
        .with_context(|| format!("cannot read {}", path.display()))
}
