//! Which version a document is of. Its `schema` says so, as in `samplegate.results/v1`.

use serde::Deserialize;

use crate::Error;

/// The newest version that this release reads.
pub const NEWEST: u32 = 2;

/// None for a file that is not one of samplegate's documents. A version from a later release is an error.
pub fn version_of(file: &str, stored: &[u8]) -> Result<Option<u32>, Error> {
    #[derive(Deserialize)]
    struct Head {
        schema: String,
    }
    serde_json::from_slice::<Head>(stored).map_or(Ok(None), |head| ensure_known(file, &head.schema))
}

/// The same, of a schema's name.
pub fn ensure_known(file: &str, schema: &str) -> Result<Option<u32>, Error> {
    let version = schema.strip_prefix("samplegate.").and_then(|rest| rest.rsplit_once("/v")?.1.parse().ok());
    match version {
        Some(version) if version > NEWEST => Err(Error::Newer { file: file.into(), version }),
        _ => Ok(version),
    }
}
