//! Zip files: NumPy's `.npz`, and the container of `torch.save`.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use zip::{CompressionMethod, ZipArchive};

use super::tensor::Extent;
use super::{Entry, npy, spool, torch};
use crate::limits;

#[derive(Clone)]
pub struct Archive {
    file: Arc<File>,
    zip: Rc<RefCell<ZipArchive<BufReader<Arc<File>>>>>,
    /// Many tensors may be views of one member.
    checked: Rc<RefCell<HashMap<String, Extent>>>,
}

impl Archive {
    /// A member's bytes, checked against its checksum. One that is compressed is unpacked to a temporary file.
    pub fn member(&self, name: &str) -> Result<Extent> {
        if let Some(extent) = self.checked.borrow().get(name) {
            return Ok(extent.clone());
        }
        let mut archive = self.zip.borrow_mut();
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
                .map(|bytes| Extent { file: self.file.clone(), start, bytes })
                .map_err(Into::into),
            None => spool::copy(member).and_then(|file| Extent::whole(Arc::new(file))),
        };
        let extent = extent.with_context(|| format!("cannot unpack `{name}`"))?;
        ensure!(extent.bytes == bytes, "`{name}` is not of its stated size");
        self.checked.borrow_mut().insert(name.to_owned(), extent.clone());
        Ok(extent)
    }

    /// Reads an array's header alone, so that gigabytes are not unpacked only to be refused.
    fn screen_array(&self, name: &str) -> Result<()> {
        let mut archive = self.zip.borrow_mut();
        let member = archive.by_name(name)?;
        let bytes = member.size();
        let file = Arc::new(spool::copy(member.take(npy::HEADER_BYTES as u64))?);
        let array = npy::read(Extent { file, start: 0, bytes }).with_context(|| format!("`{name}`"))?;
        let needed = array.shape.iter().product::<usize>() * array.element.bytes();
        ensure!(
            bytes - needed as u64 <= npy::HEADER_BYTES as u64,
            "`{name}` holds far more than its shape needs"
        );
        let fits = array.shape.len() < 2
            || array.rows() <= limits::ROWS && array.shape.last() <= Some(&limits::VOCAB);
        ensure!(
            fits && array.shape.iter().all(|&size| size <= limits::ROWS),
            "its shape, {:?}, is over the limit",
            array.shape
        );
        Ok(())
    }
}

pub fn entries(file: &Arc<File>) -> Result<Vec<Entry>> {
    let mut opened =
        ZipArchive::new(BufReader::new(file.clone())).context("its zip archive is damaged or cut short")?;
    ensure!(opened.len() <= limits::TREE_FILES, "it has over {} members", limits::TREE_FILES);
    let members = 0..opened.len();
    let name = |index| Ok(String::from_utf8_lossy(opened.by_index_raw(index)?.name_raw()).into_owned());
    let names = members.map(name).collect::<Result<Vec<_>>>()?;
    let archive = Archive { file: file.clone(), zip: Rc::new(opened.into()), checked: Rc::default() };
    if let Some(folder) = names.iter().find_map(|name| name.strip_suffix("/data.pkl")) {
        return torch::entries(&archive, folder);
    }
    let entry = |name: String| {
        let (archive, short) = (archive.clone(), name.strip_suffix(".npy")?.to_owned());
        Some(Entry::new(short, move || {
            archive.screen_array(&name)?;
            npy::read(archive.member(&name)?)
        }))
    };
    Ok(names.into_iter().filter(|name| !name.starts_with("__MACOSX/")).filter_map(entry).collect())
}
