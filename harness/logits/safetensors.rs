//! Hugging Face's safetensors.

use std::fs::File;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use safetensors::Dtype;
use safetensors::tensor::Metadata;

use super::Entry;
use super::tensor::{Element, Extent, Tensor};
use crate::limits;

pub fn entries(file: &Arc<File>) -> Result<Vec<Entry>> {
    let whole = Extent::whole(file.clone())?;
    let length = bytemuck::pod_read_unaligned::<u64>(&whole.head(8)?);
    ensure!(
        length <= limits::HEADER_BYTES as u64,
        "it is not a safetensors file: its header claims {length} bytes"
    );
    let header: Metadata =
        serde_json::from_slice(&whole.after(8).head(length as usize)?).context("its header is damaged")?;
    let entry = |(name, info): (String, &safetensors::tensor::TensorInfo)| {
        let (info, data) = (info.clone(), whole.after(8 + length).after(info.data_offsets.0 as u64));
        Entry::new(name, move || Tensor::new(data, element(info.dtype)?, info.shape, None))
    };
    Ok(header.tensors().into_iter().map(entry).collect())
}

fn element(dtype: Dtype) -> Result<Element> {
    Ok(match dtype {
        Dtype::F16 => Element::F16,
        Dtype::BF16 => Element::Bf16,
        Dtype::F32 => Element::F32,
        Dtype::F64 => Element::F64,
        Dtype::I8 => Element::Int8,
        Dtype::U8 => Element::Uint8,
        Dtype::I16 => Element::Int16,
        Dtype::I32 | Dtype::U32 => Element::Int32,
        Dtype::I64 | Dtype::U64 => Element::Int64,
        other => bail!("its type is {other:?}; save it again as float32"),
    })
}
