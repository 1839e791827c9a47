//! Compiled kernels, kept between runs. The cache is only an optimisation: a damaged entry is rebuilt, and a failed
//! write is ignored.

use std::env::var_os;
use std::fs;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use evidence::build::Module;

use crate::digest::sha256;
use crate::sampler::Build;

pub fn folder() -> Option<PathBuf> {
    let general =
        var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".cache")));
    var_os("SAMPLEGATE_CACHE").map(PathBuf::from).or_else(|| Some(general?.join("samplegate")))
}

/// The read-only folder that `samplegate pack` puts beside the binary.
pub const PACKED: &str = "packed";

/// A folder in [`PACKED`].
pub fn packed(name: &str) -> Option<PathBuf> {
    Some(std::env::current_exe().ok()?.with_file_name(PACKED).join(name)).filter(|folder| folder.is_dir())
}

/// The object for this source and recipe, noted in `build` as reused or rebuilt.
pub fn object(
    source: &str,
    recipe: &str,
    extension: &str,
    build: &mut Build,
    compile: impl FnOnce() -> Result<Vec<u8>>,
) -> Result<Vec<u8>> {
    let key = format!("{}-{}.{extension}", &sha256(source)[..32], &sha256(recipe)[..16]);
    let (object, ledger) = match read(&key) {
        Some(object) => (object, &mut build.reused),
        None => {
            let object = compile()?;
            let _ = write(&key, &object);
            (object, &mut build.rebuilt)
        }
    };
    ledger.insert(key.clone(), sha256(&object));
    build.modules.insert("sampler".into(), Module { path: key, sha256: sha256(&object) });
    Ok(object)
}

/// An entry is the object, then its hash in hex.
fn read(key: &str) -> Option<Vec<u8>> {
    let mut object = fs::read(folder()?.join(key)).ok()?;
    let hash = object.split_off(object.len().checked_sub(64)?);
    (sha256(&object).as_bytes() == hash).then_some(object)
}

fn write(key: &str, object: &[u8]) -> Option<()> {
    let folder = folder()?;
    fs::create_dir_all(&folder).ok()?;
    // The rename is atomic, so a concurrent run never sees a partial entry.
    let mut file = tempfile::NamedTempFile::new_in(&folder).ok()?;
    file.write_all(&[object, sha256(object).as_bytes()].concat()).ok()?;
    file.persist(folder.join(key)).ok().map(drop)
}
