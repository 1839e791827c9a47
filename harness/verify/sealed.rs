//! Checks a bundle's files against its seal, and its reviews against their signatures.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use evidence::identity::{self, PENDING, with_review};
use evidence::review::{self, Review, Signed};
use evidence::seal::{self, Seal};
use serde::de::DeserializeOwned;

use super::Checklist;
use crate::digest::{sha256, sha256_file};
use crate::review::signature;
use crate::tree::{list_files, read_limited};
use crate::{json, limits};

pub struct Sealed {
    pub folder: PathBuf,
    pub seal: Seal,
    pub reviews: Vec<Signed>,
}

impl Sealed {
    /// None if anything is missing, changed or extra.
    pub(super) fn open(folder: &Path, checklist: &mut Checklist) -> Result<Option<Self>> {
        let (mut present, before) = (BTreeSet::new(), checklist.problems.len());
        for (path, entry) in list_files(folder, |_| false)? {
            checklist.require(
                entry.file_type().is_file(),
                &path,
                "changed: it is a link, or not a plain file",
            );
            present.extend(entry.file_type().is_file().then_some(path));
        }
        let read = |path: &str| read_limited(&folder.join(path), limits::DOCUMENT_BYTES);
        // Check the version first: a later release may seal differently, which must not be reported as
        // damage.
        let is_document =
            |path: &&String| path.ends_with(".json") && (!path.contains('/') || path.starts_with("reviews/"));
        for path in present.iter().filter(is_document) {
            evidence::version_of(path, &read(path)?)?;
        }
        if !present.remove(seal::FILE) {
            checklist.require(false, seal::FILE, "missing");
            return Ok(None);
        }
        let stored = read(seal::FILE)?;
        let seal = serde_json::from_slice::<Seal>(&stored).ok();
        let Some(seal) = seal
            .filter(|seal| seal.files.keys().all(|path| seal::can_list(path)))
            .filter(|seal| json::pretty(&Seal::over(seal.files.clone())).is_ok_and(|whole| whole == stored))
        else {
            checklist.require(false, seal::FILE, "changed: it does not match its own digest and version");
            return Ok(None);
        };

        let known = checklist.problems.len();
        let reviews = reviews(&seal, &mut present, &read, checklist)?;
        let reviews_hold = checklist.problems.len() == known;
        for (path, hash) in &seal.files {
            if !present.remove(path) {
                checklist.require(false, path, "missing");
            } else if path == identity::FILE {
                let stored = read(path)?;
                checklist.require(
                    with_review(&stored, PENDING).is_some_and(|pending| sha256(pending) == *hash),
                    path,
                    "changed",
                );
                let follows =
                    with_review(&stored, &review::summary(&reviews)).is_none_or(|derived| derived == stored);
                let problem = format!(
                    "changed, or {} and its .sig are missing: `independent_review` does not follow from the signatures",
                    review::paths(reviews.len() + 1)[0]
                );
                checklist.require(follows || !reviews_hold, path, &problem);
            } else {
                checklist.require(
                    sha256_file(&folder.join(path)).with_context(|| format!("cannot read {path}"))? == *hash,
                    path,
                    "changed",
                );
            }
        }
        present.iter().for_each(|path| checklist.require(false, path, "extra"));
        Ok((checklist.problems.len() == before).then(|| Self { folder: folder.to_owned(), seal, reviews }))
    }

    /// A sealed file, checked once more as it is read.
    pub fn bytes(&self, path: &str) -> Result<Vec<u8>> {
        let hash = self.seal.files.get(path).with_context(|| format!("{path}: missing"))?;
        let bytes = read_limited(&self.folder.join(path), limits::DOCUMENT_BYTES)?;
        let bytes =
            if path == identity::FILE { with_review(&bytes, PENDING).unwrap_or(bytes) } else { bytes };
        ensure!(sha256(&bytes) == *hash, "{path}: changed");
        Ok(bytes)
    }

    pub fn document<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        serde_json::from_slice(&self.bytes(path)?).with_context(|| format!("{path}: cannot be read"))
    }
}

/// Reads the reviews, and removes their files from `present`.
fn reviews(
    seal: &Seal,
    present: &mut BTreeSet<String>,
    read: &dyn Fn(&str) -> Result<Vec<u8>>,
    checklist: &mut Checklist,
) -> Result<Vec<Signed>> {
    let mut reviews = Vec::new();
    for number in 1.. {
        let paths = review::paths(number);
        let [file, signature] = &paths;
        let found = paths.each_ref().map(|path| present.remove(path));
        if found == [false; 2] && !review::paths(number + 1).iter().any(|next| present.contains(next)) {
            break;
        }
        paths.iter().zip(found).for_each(|(path, found)| checklist.require(found, path, "missing"));
        if found == [true; 2] {
            let stored = read(file)?;
            match (signature::check(&stored, &read(signature)?), serde_json::from_slice::<Review>(&stored)) {
                (Err(cause), _) => {
                    checklist.require(false, signature, &format!("{cause}, so it or {file} has changed"))
                }
                (Ok(key), Ok(review)) if review.schema == review::SCHEMA && review.number == number => {
                    checklist.require(
                        review.bundle_digest == seal.digest,
                        file,
                        "it signs another digest than that of seal.json",
                    );
                    reviews.push(Signed { review, key });
                }
                _ => checklist.require(false, file, "it is not this bundle's review of that number"),
            }
        }
    }
    Ok(reviews)
}
