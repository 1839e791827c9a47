//! Zip files: NumPy's `.npz`, and the container of `torch.save`.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use zip::{CompressionMethod, ZipArchive};

use super::tensor::Extent;
use super::{Entry, npy, spool, torch};
use crate::limits;

#[derive(Clone)]
pub struct Archive(Arc<File>);

impl Archive {
    fn open(&self) -> Result<ZipArchive<BufReader<&File>>> {
        ZipArchive::new(BufReader::new(&*self.0)).context("its zip archive is damaged or cut short")
    }

    /// A member's bytes, checked against its checksum. One that is compressed is unpacked to a temporary file.
    pub fn member(&self, name: &str) -> Result<Extent> {
        let mut archive = self.open()?;
        let member = archive.by_name(name).with_context(|| format!("cannot read its member `{name}`"))?;
        let bytes = member.size();
        let start = member.data_start().filter(|_| member.compression() == CompressionMethod::Stored);
        ensure!(
            start.is_some() || bytes <= limits::UNPACKED_BYTES,
            "`{name}` unpacks to {bytes} bytes, over the limit"
        );
        let mut member = member.take(bytes.saturating_add(1));
        let extent = match start {
            Some(start) => io::copy(&mut member, &mut io::sink())
                .map(|bytes| Extent { file: self.0.clone(), start, bytes })
                .map_err(Into::into),
            None => spool::copy(member).and_then(|file| Extent::whole(Arc::new(file))),
        };
        let extent = extent.with_context(|| format!("cannot unpack `{name}`"))?;
        ensure!(extent.bytes == bytes, "`{name}` is not of its stated size");
        Ok(extent)
    }

    /// Whether a member starts as an array does, so that gigabytes are not unpacked to find that it is none.
    fn starts_as_array(&self, name: &str) -> Result<bool> {
        let mut magic = [0; 6];
        Ok(self.open()?.by_name(name)?.read_exact(&mut magic).is_ok() && magic == *b"\x93NUMPY")
    }
}

pub fn entries(file: &Arc<File>) -> Result<Vec<Entry>> {
    let archive = Archive(file.clone());
    let mut opened = archive.open()?;
    ensure!(opened.len() <= limits::TREE_FILES, "it has over {} members", limits::TREE_FILES);
    let name = |index| Ok(String::from_utf8_lossy(opened.by_index_raw(index)?.name_raw()).into_owned());
    let names = (0..archive.open()?.len()).map(name).collect::<Result<Vec<_>>>()?;
    if let Some(folder) = names.iter().find_map(|name| name.strip_suffix("/data.pkl")) {
        return torch::entries(&archive, folder);
    }
    let entry = |name: String| {
        let (archive, short) = (archive.clone(), name.strip_suffix(".npy")?.to_owned());
        Some(Entry::new(short, move || {
            ensure!(archive.starts_as_array(&name)?, "`{name}` is not an npy array");
            npy::read(archive.member(&name)?)
        }))
    };
    Ok(names.into_iter().filter(|name| !name.starts_with("__MACOSX/")).filter_map(entry).collect())
}
