//! Checks an identity, a manifest, a build receipt or kernel metadata against a tree. Parsing is lenient,
//! since other tools write them too.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use evidence::build::{Module, REUSE_FILE};
use evidence::kernel;
use evidence::manifest::{ComposedFile, LOCK_FILE, Scope};
use evidence::seal::listing_sha256;
use serde::Deserialize;
use serde_json::Value;
use sha2::{Digest as _, Sha256, Sha512};

use super::{Checklist, Root};
use crate::digest::sha256_file;
use crate::text::plural;
use crate::tree::read_limited;

/// `path` is the document to check.
pub fn check(path: &Path, root: Option<&Root>, checklist: &mut Checklist) -> Result<()> {
    let mut document: Value = crate::json::read(path)?;
    evidence::ensure_known(&path.display().to_string(), document["schema"].as_str().unwrap_or_default())?;
    let has = |key| document.get(key).is_some();
    let kind = match () {
        () if has("runtime") => "an identity",
        () if has("steps") && has("files") => "a composition manifest",
        () if has("modules") || has("source_tree_sha256") => "a build receipt",
        () if has("digest") && has("name") => "a kernel's metadata",
        () => bail!(
            "{} is not an identity, a composition manifest, a build receipt or a kernel's metadata",
            path.display()
        ),
    };
    let beside = |name, hash: &Value| {
        path.parent().and_then(|folder| sha256_file(&folder.join(name)).ok()).map(|own| *hash == *own)
    };
    for (key, name) in [("inputs_lock_sha256", LOCK_FILE), ("reuse_manifest_sha256", REUSE_FILE)] {
        match document.get(key).map(|hash| beside(name, hash)) {
            Some(Some(holds)) => checklist.require(holds, name, "changed"),
            Some(None) => {
                checklist.unchecked.push(format!("{key}, as there is no {name} beside the document"))
            }
            None => {}
        }
    }
    let Some(root) = root else {
        checklist.unchecked.push(format!("all that it says of files: it is {kind}, and needs --root DIR"));
        return Ok(());
    };
    let own = path.canonicalize()?;
    let is_evidence = |file: &Path| {
        file.canonicalize().is_ok_and(|file| file == own || file == own.with_file_name(LOCK_FILE))
    };
    let checked = match kind {
        "an identity" => {
            // These keys are free-form, and their shape differs between tools.
            document
                .as_object_mut()
                .map(|keys| (keys.remove("configured_model"), keys.remove("candidate_requests")));
            super::identity::check(&serde_json::from_value(document)?, None, root, checklist)
        }
        "a composition manifest" => manifest(document, root, &is_evidence, checklist),
        "a build receipt" => receipt(document, root, checklist),
        _ => kernel_metadata(document, root, checklist).map(|()| {
            let itself = root
                .files
                .iter()
                .filter(|(_, file)| is_evidence(file))
                .map(|(path, _)| format!("{path}: extra"));
            itself.for_each(|problem| checklist.problems.retain(|other| *other != problem));
        }),
    };
    checked.with_context(|| format!("cannot check {}, which is {kind}", path.display()))
}

fn manifest(
    document: Value,
    root: &Root,
    is_evidence: &dyn Fn(&Path) -> bool,
    checklist: &mut Checklist,
) -> Result<()> {
    #[derive(Deserialize)]
    struct Listing {
        files: Vec<ComposedFile>,
        #[serde(default)]
        scope: Scope,
    }
    let Listing { files, scope } = serde_json::from_value(document)?;
    let mut matching = 0;
    for file in &files {
        matching += usize::from(root.expect(root.place(&file.path), &file.sha256, checklist)?);
    }
    checklist
        .confirmed
        .extend((matching > 0).then(|| format!("{} of the composed tree match", plural(matching, "file"))));
    let listed: BTreeSet<_> = files.iter().map(|file| root.place(&file.path)).collect();
    for (path, file) in
        root.files.iter().filter(|(path, _)| scope == Scope::Tree && !listed.contains(path.as_str()))
    {
        checklist.require(
            is_evidence(file) || path.split('/').any(|part| part == "__pycache__"),
            path,
            "extra",
        );
    }
    checklist
        .unchecked
        .push("the steps, the donor and the base hashes, which need the patches and the base tree".into());
    Ok(())
}

fn receipt(document: Value, root: &Root, checklist: &mut Checklist) -> Result<()> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Claims {
        schema: Option<String>,
        modules: BTreeMap<String, Module>,
        source_tree_sha256: BTreeMap<String, String>,
        compiler_wheels: BTreeMap<String, String>,
    }
    let others: Vec<_> = document
        .as_object()
        .into_iter()
        .flat_map(|keys| keys.keys())
        .filter(|key| key.ends_with("_source_sha256"))
        .cloned()
        .collect();
    let claims: Claims = serde_json::from_value(document)?;
    let modules = claims
        .modules
        .iter()
        .map(|(name, module)| (format!("the module {name}"), &module.path, &module.sha256, true));
    let wheels = claims
        .compiler_wheels
        .iter()
        .map(|(name, hash)| (format!("the compiler's file {name}"), name, hash, false));
    for (what, path, hash, is_module) in modules.chain(wheels) {
        // The root may correspond to `/` or to any ancestor of the file, so try each suffix of its path.
        let mut tails =
            std::iter::once(path.as_str()).chain(path.match_indices('/').map(|(at, _)| &path[at + 1..]));
        let name = path.rsplit('/').next().unwrap_or(path);
        match tails
            .find(|tail| root.files.contains_key(*tail))
            .or(root.ending_in(name).first().map(|path| path.as_str()))
        {
            Some(place) => {
                if root.expect(place, hash, checklist)? {
                    checklist.confirmed.push(format!("{what} matches"));
                }
            }
            // Only another tool's modules are required. samplegate's own are in the compile cache, and in no
            // tree.
            None if is_module && claims.schema.is_none() => checklist.require(false, path, "missing"),
            None => checklist.unchecked.push(format!("{what}, which is not in the tree")),
        }
    }
    for (name, hash) in &claims.source_tree_sha256 {
        let files = root.hashes_below(name)?;
        let is_whole_root = files.is_empty() && listing_sha256(&root.hashes_below("")?) == *hash;
        if is_whole_root || listing_sha256(&files) == *hash {
            checklist.confirmed.push(format!("the source tree {name} matches"));
        } else if files.is_empty() {
            checklist
                .unchecked
                .push(format!("the source tree {name}, which is neither the root nor a folder of it"));
        } else {
            checklist.require(false, name, "changed: the folder has another tree hash");
        }
    }
    checklist.unchecked.extend(others);
    checklist.unchecked.push(
        "the toolchain's versions and the counts of objects, which cannot be checked against files".into(),
    );
    Ok(())
}

pub fn kernel_metadata(document: Value, root: &Root, checklist: &mut Checklist) -> Result<()> {
    let kernel::Digest { algorithm, files } = serde_json::from_value(document["digest"].clone())?;
    let hash: fn(Vec<u8>) -> String = match algorithm.to_lowercase().as_str() {
        "sha256" => |bytes| STANDARD.encode(Sha256::digest(bytes)),
        "sha512" => |bytes| STANDARD.encode(Sha512::digest(bytes)),
        other => bail!("its digest is {other}, not sha256 or sha512"),
    };
    let mut matching = 0;
    for (path, expected) in &files {
        let file = root.files.get(path).filter(|file| file.is_file());
        let own = file.map(|file| read_limited(file, crate::limits::TREE_BYTES)).transpose()?.map(hash);
        checklist.require(
            own.as_ref() == Some(expected),
            path,
            if own.is_some() { "changed" } else { "missing" },
        );
        matching += usize::from(own.as_ref() == Some(expected));
    }
    root.files.keys().for_each(|path| {
        checklist.require(files.contains_key(path) || kernel::is_uncovered(path), path, "extra")
    });
    let backends = document.as_object().into_iter().flat_map(|keys| keys.values()).chain([&document]);
    for (variant, used) in backends.filter_map(|backend| backend.get("variants")?.as_object()).flatten() {
        for path in used.as_array().into_iter().flatten().filter_map(Value::as_str) {
            checklist.require(
                files.contains_key(path),
                path,
                &format!("the variant {variant} uses it, and the digest does not cover it"),
            );
        }
    }
    checklist.confirmed.extend(
        (matching > 0).then(|| format!("{} of the kernel match its digest", plural(matching, "file"))),
    );
    checklist.unchecked.push("the provenance and the licence, which cannot be checked against files".into());
    Ok(())
}
