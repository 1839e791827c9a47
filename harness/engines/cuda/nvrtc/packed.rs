//! Precompiled objects that travel beside the binary to a machine with no NVRTC. NVRTC itself is over 100 MiB.

use std::collections::BTreeMap;
use std::io::{Cursor, Read, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::library::Product;
use super::{Installed, Needs, Nvrtc, Program};
use crate::digest::{hex, sha256};
use crate::sampler::{Build, Host, cache};
use crate::source::Source;
use crate::tree::{Tree, read_limited};
use crate::{json, limits};

const FOLDER: &str = "nvrtc";

/// One source for one architecture.
pub struct Packed {
    folder: PathBuf,
    record: Record,
}

#[derive(Serialize, Deserialize)]
struct Record {
    nvrtc: (i32, i32),
    /// By extension: ptxas's log, and the build with the object's hash.
    objects: BTreeMap<String, (String, Build)>,
}

fn stem(source_sha256: &str, architecture: u32) -> String {
    format!("{}-sm_{architecture}", &source_sha256[..32])
}

impl Packed {
    /// None if the binary has no pack. An error if the pack lacks this source, or the driver is too old for it.
    pub fn find(needs: Needs) -> Result<Option<Self>> {
        let Some((folder, source)) = cache::packed(FOLDER).zip(needs.source) else { return Ok(None) };
        let file = folder.join(stem(&hex(&source), needs.architecture)).with_extension("json");
        ensure!(file.is_file(), "the pack does not have this source for sm_{}", needs.architecture);
        let record: Record = json::read(&file)?;
        let (major, minor) = record.nvrtc;
        if needs.driver.is_some_and(|driver| major > driver) {
            bail!("the pack was made with NVRTC {major}.{minor}, which is newer than the driver");
        }
        Ok(Some(Self { folder, record }))
    }

    pub fn version(&self) -> (i32, i32) {
        self.record.nvrtc
    }

    pub fn object(
        &self,
        program: &Program,
        architecture: u32,
        product: Product,
    ) -> Result<(Vec<u8>, String, Build)> {
        let name = format!("{}.{}.zip", stem(&sha256(&program.text), architecture), product.extension());
        let file = self.folder.join(name);
        // An archive that cannot be unzipped fails the hash check below, and is reported as damaged.
        let object = unzipped(read_limited(&file, limits::SOURCE_BYTES)?).unwrap_or_default();
        let is_its = |(_, build): &&(String, Build)| build.reused.values().eq([&sha256(&object)]);
        let recorded = self.record.objects.get(product.extension()).filter(is_its);
        let (log, build) =
            recorded.with_context(|| format!("{} is damaged: make the pack again", file.display()))?;
        Ok((object, log.clone(), build.clone()))
    }
}

/// Where a packed source is to run.
#[derive(Clone, Copy)]
pub enum Runs {
    Anywhere,
    /// For instrumented builds: a GPU has no `probe` instruction, so they get PTX only.
    OnTheExecutor,
}

/// The PTX of a CUDA file and its cubin, by their paths in a pack's `packed` folder.
pub fn pack(
    source: &Source,
    runs: Runs,
    architecture: u32,
    driver: Option<i32>,
    host: &Host,
) -> Result<Tree> {
    let program = Program::read(source)?;
    let installed = Installed::find(program.needs(architecture, driver), host)?;
    let mut record = Record { nvrtc: installed.version, objects: BTreeMap::new() };
    let (nvrtc, mut files) = (Nvrtc::Installed(installed), Tree::new());
    let stem = format!("{FOLDER}/{}", stem(&sha256(&program.text), architecture));
    let cubin = matches!(runs, Runs::Anywhere).then_some(Product::Cubin);
    for product in cubin.into_iter().chain([Product::Ptx]) {
        let (object, log, mut build) = nvrtc.object(&program, architecture, product)?;
        // A run from the pack compiles nothing, so its receipt lists every object as reused.
        build.reused.append(&mut build.rebuilt);
        record.objects.insert(product.extension().into(), (log, build));
        files.insert(format!("{stem}.{}.zip", product.extension()), zipped(product.extension(), &object)?);
    }
    files.insert(format!("{stem}.json"), json::pretty(&record)?);
    Ok(files)
}

/// Instrumented PTX runs to megabytes and compresses well.
fn zipped(name: &str, object: &[u8]) -> Result<Vec<u8>> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    archive.start_file(
        name,
        zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Deflated),
    )?;
    archive.write_all(object)?;
    Ok(archive.finish()?.into_inner())
}

fn unzipped(archive: Vec<u8>) -> Result<Vec<u8>> {
    let mut object = Vec::new();
    zip::ZipArchive::new(Cursor::new(archive))?
        .by_index(0)?
        .take(limits::SOURCE_BYTES)
        .read_to_end(&mut object)?;
    Ok(object)
}
