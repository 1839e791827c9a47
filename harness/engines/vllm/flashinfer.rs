//! The FlashInfer that a vLLM draws with. Its files join the sampler's tree, so they are hashed, stored and compared.

use std::path::Path;

use anyhow::{Context, Result, bail};

use crate::digest::sha256;
use crate::engines::flashinfer::{PACKAGE, tree, version};
use crate::engines::{Location, spec};
use crate::sampler::Host;
use crate::setup::{has_modules, release};
use crate::source::Source;
use crate::tree::{Tree, hashes};

pub const PREFIX: &str = "flashinfer-python/";
const SAMPLER: &str = "vllm/v1/worker/gpu/sample/sampler.py";

/// `path` is where vLLM came from. A FlashInfer that the user did not name and that cannot be had is no error: the
/// adapter then leaves its route out, and says why.
pub fn attach(source: &mut Source, path: &Path, host: &Host) -> Result<()> {
    let found = match &host.flashinfer {
        Some((text, folder)) => {
            Ok(named(text, folder, &host.python).context("cannot use the FlashInfer that is named")?)
        }
        // Only the mask will run, so nothing is fetched.
        None if !source.tree.contains_key(SAMPLER) || !has_modules(&host.python, &["torch"]) => return Ok(()),
        None => pinned(path, &host.python),
    };
    let (key, value) = match found {
        Ok(files) => {
            source.tree.extend(files.into_iter().map(|(path, bytes)| (format!("{PREFIX}{path}"), bytes)));
            ("flashinfer_prefix", PREFIX.into())
        }
        Err(error) => ("no_flashinfer", crate::text::without_paths(&format!("{error:#}"), path)),
    };
    source.notes.insert(key.into(), value);
    Ok(())
}

/// For the identity: the release, and one hash over all its files.
pub fn identity(source: &Source) -> Option<(String, String)> {
    let ours = source
        .tree
        .iter()
        .filter_map(|(path, bytes)| Some((path.strip_prefix(PREFIX)?.into(), bytes.clone())));
    let files = Some(ours.collect::<Tree>()).filter(|files| !files.is_empty())?;
    let listing: String = hashes(&files).iter().map(|(path, hash)| format!("{hash}  {path}\n")).collect();
    let release = version(&files).map_or(String::new(), |version| format!("=={version}"));
    Some((format!("{}{release}", PACKAGE.project), sha256(listing)))
}

fn named(text: &str, folder: &Path, python: &Path) -> Result<Tree> {
    let location = match spec::parse(text, folder) {
        Ok((engine, location)) if engine.name() == PACKAGE.name => location,
        _ => bail!("`{text}` is not a FlashInfer; give flashinfer==VERSION, flashinfer:PATH or flashinfer"),
    };
    tree(&PACKAGE.find(&location, python)?.1)
}

fn pinned(vllm: &Path, python: &Path) -> Result<Tree> {
    let installed = PACKAGE.installed(python).and_then(|folder| tree(&folder));
    let Some(pin) = release::pinned(vllm, PACKAGE.project)? else {
        return installed.ok().context(
            "this vLLM pins no FlashInfer release, and none is installed; name one with --flashinfer",
        );
    };
    match installed {
        Ok(files) if version(&files).as_ref() == Some(&pin) => Ok(files),
        _ => tree(&PACKAGE.find(&Location::Release(pin), python)?.1),
    }
}
