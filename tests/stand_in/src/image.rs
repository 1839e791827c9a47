//! What `cuModuleLoadData` is given: PTX, or a cubin, which holds its PTX if it was built with line information.

use std::ffi::CStr;

use samplegate_ptx::Module;

use crate::device::{Error, Outcome, card, driver_version};

/// # Safety
/// `image` is a whole ELF file, or text that ends in a NUL.
pub unsafe fn load(image: *const u8) -> Outcome<Module> {
    // SAFETY: an ELF header has a NUL too.
    let start = unsafe { CStr::from_ptr(image.cast()) }.to_string_lossy();
    let is_cubin = start.starts_with("\x7fELF");
    // SAFETY: it is a whole ELF file.
    let embedded =
        is_cubin.then(|| unsafe { section(image, c".nv_debug_ptx_txt") }.ok_or(Error::InvalidImage));
    let text = embedded.transpose()?.map_or(start.into_owned(), |lines| lines.replace('\0', "\n"));
    let directive = |name: &str| {
        let word = text.split_once(name).and_then(|(_, rest)| rest.split_whitespace().next());
        word.and_then(|word| word.replace('.', "").parse::<u32>().ok()).ok_or(Error::InvalidPtx)
    };
    let (version, target) = (directive(".version ")?, directive(".target sm_")?);
    // CUDA 12.8 has PTX 8.7, 12.9 has 8.8, and 13.0 has 9.0.
    let newest = match driver_version() {
        ..12080 => 85,
        12080..12090 => 87,
        12090..13000 => 88,
        _ => 90,
    };
    match is_cubin {
        true if version / 10 > newest / 10 => return Err(Error::InvalidImage),
        true if target != card().architecture() => return Err(Error::NoBinaryForGpu),
        false if version > newest => return Err(Error::UnsupportedPtxVersion),
        false if target > card().architecture() => return Err(Error::InvalidPtx),
        _ => {}
    }
    let rewrite = std::env::var("STAND_IN_REWRITE").unwrap_or_default();
    let text = rewrite.split_once('=').map_or(text.clone(), |(old, new)| text.replace(old, new));
    Module::parse(text).map_err(|_| Error::InvalidPtx)
}

/// # Safety
/// `elf` is a whole ELF64 file.
unsafe fn section(elf: *const u8, name: &CStr) -> Option<String> {
    // SAFETY: every offset comes from the file's own headers.
    unsafe {
        let bytes = |at: usize, length: usize| std::slice::from_raw_parts(elf.add(at), length);
        let number =
            |at, length| bytes(at, length).iter().rfold(0, |high, &byte| high << 8 | usize::from(byte));
        let header = |index: usize| number(0x28, 8) + index * number(0x3a, 2);
        let names = number(header(number(0x3e, 2)) + 0x18, 8);
        let mut headers = (0..number(0x3c, 2)).map(header);
        let found = headers.find(|&at| CStr::from_ptr(elf.add(names + number(at, 4)).cast()) == name)?;
        Some(String::from_utf8_lossy(bytes(number(found + 0x18, 8), number(found + 0x20, 8))).into_owned())
    }
}
