//! The candidate as a kernel folder, with the `metadata.json` of Hugging Face's `kernels`.

use std::collections::BTreeMap;

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use evidence::kernel::{Builder, Commit, Digest, FILE, Metadata, is_uncovered};
use sha2::{Digest as _, Sha256};

use super::Provenance;
use crate::engines;
use crate::json::pretty;
use crate::source::Source;
use crate::tree::{Tree, tree_sha256};

pub fn folder(source: &Source, files: &Tree, provenance: &Provenance) -> Result<Tree> {
    let stem = source
        .entry
        .rsplit('/')
        .next()
        .and_then(|name| name.split('.').next())
        .filter(|stem| !stem.is_empty());
    let words: Vec<_> = stem
        .unwrap_or(&source.name)
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    let name = words.join("-").to_lowercase();
    // The reader wants two or more characters, and a letter first.
    let name =
        if name.len() > 1 && name.starts_with(char::is_alphabetic) { name } else { format!("sampler{name}") };
    let backend = engines::of(source).backend();
    let covered = files.iter().filter(|(path, _)| !is_uncovered(path));
    let commit = provenance.repository_revision.clone().zip(provenance.repository_is_dirty);
    let metadata = Metadata {
        id: format!("_{}_{backend}_{}", name.replace('-', "_"), &tree_sha256(files)[..7]),
        name,
        version: 1,
        license: provenance.declared.license.clone().unwrap_or("NOASSERTION".into()),
        python_depends: Vec::new(),
        backend: BTreeMap::from([("type".into(), backend.into())]),
        digest: Digest {
            algorithm: "sha256".into(),
            files: covered
                .map(|(path, bytes)| (path.clone(), STANDARD.encode(Sha256::digest(bytes))))
                .collect(),
        },
        provenance: commit.map(|(sha, dirty)| Builder {
            kernel_builder: BTreeMap::from([(
                "version".into(),
                format!("samplegate {}", env!("CARGO_PKG_VERSION")),
            )]),
            kernel: Commit { sha, dirty },
        }),
    };
    let mut folder = files.clone();
    folder.insert(FILE.into(), pretty(&metadata)?);
    Ok(folder)
}
