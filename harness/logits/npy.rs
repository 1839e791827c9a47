//! NumPy's `.npy`.

use anyhow::{Context, Result, bail, ensure};
use npyz::{DType, Endianness, NpyHeader, TypeChar};

use super::tensor::{Element, Extent, Tensor};

/// Far more than a plain array's header needs.
pub const HEADER_BYTES: usize = 1 << 16;

pub fn read(file: Extent) -> Result<Tensor> {
    let length = match file.head(12).or_else(|_| file.head(10))?[6..] {
        [1, _, low, high, ..] => 10 + usize::from(u16::from_le_bytes([low, high])),
        [2 | 3, _, a, b, c, d] => 12 + u32::from_le_bytes([a, b, c, d]) as usize,
        _ => bail!("it is not an npy array of a known version"),
    };
    ensure!(length <= HEADER_BYTES, "its header claims {length} bytes");
    let text = file.head(length)?;
    // The parser's time grows steeply with nesting, and a plain array has one brace and one parenthesis.
    let brackets = text.iter().skip(10).filter(|byte| b"([{".contains(byte)).count();
    ensure!(brackets <= 3, "it holds records, or its header is damaged; save a plain array of floats");
    let header = std::panic::catch_unwind(|| NpyHeader::from_reader(&text[..])).ok();
    let header =
        header.context("its shape is too large")?.map_err(|_| anyhow::anyhow!("its header is damaged"))?;
    let DType::Plain(kind) = header.dtype() else { bail!("it holds records; save a plain array of floats") };
    let element = match (kind.type_char(), kind.size_field()) {
        (TypeChar::Float, 2) => Element::F16,
        (TypeChar::Float, 4) => Element::F32,
        (TypeChar::Float, 8) => Element::F64,
        (TypeChar::Int, 1) => Element::Int8,
        (TypeChar::Int, 2) => Element::Int16,
        (TypeChar::Uint, 1) => Element::Uint8,
        // Read as signed, the largest values are -1, which is off for top-k as they are.
        (TypeChar::Int | TypeChar::Uint, 4) => Element::Int32,
        (TypeChar::Int | TypeChar::Uint, 8) => Element::Int64,
        _ => bail!("its type is `{kind}`; save it again with `.astype(numpy.float32)`"),
    };
    let sizes = |sizes: &[u64]| sizes.iter().map(|&size| size as usize).collect();
    let mut tensor = Tensor::new(
        file.after(length as u64),
        element,
        sizes(header.shape()),
        Some(sizes(header.strides())),
    )?;
    tensor.big_endian = kind.endianness() == Endianness::Big;
    Ok(tensor)
}
