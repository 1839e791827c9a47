//! `torch.save` files, through candle's reader of pickles, which runs no code.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use candle_core::DType;
use candle_core::pickle::{Object, TensorInfo};

use super::archive::Archive;
use super::names::{is_nested_parameter, parameter};
use super::tensor::{Element, Tensor};
use super::{Entry, pickle};
use crate::limits;

pub const ADVICE: &str =
    "save it again with `safetensors.torch.save_file({\"logits\": logits.float().contiguous()}, FILE)`";

pub fn entries(archive: &Archive, folder: &str) -> Result<Vec<Entry>> {
    let read = || {
        let member = archive.member(&format!("{folder}/data.pkl"))?;
        ensure!(member.bytes <= limits::HEADER_BYTES as u64, "its pickle is too large");
        let mut reader = Reader { archive, folder, is_big_endian: false, entries: Vec::new() };
        reader.is_big_endian = archive
            .member(&format!("{folder}/byteorder"))
            .and_then(|order| order.head(3))
            .is_ok_and(|order| order == b"big");
        reader.collect(pickle::load(&member.head(member.bytes as usize)?)?, String::new());
        let entries = reader.entries;
        ensure!(!entries.is_empty(), "it holds no plain tensor");
        Ok(entries)
    };
    read().map_err(|error: anyhow::Error| anyhow!("{error:#}; {ADVICE}"))
}

struct Reader<'r> {
    archive: &'r Archive,
    folder: &'r str,
    is_big_endian: bool,
    entries: Vec<Entry>,
}

#[derive(Clone)]
struct Stored {
    info: TensorInfo,
    is_int32: bool,
    is_big_endian: bool,
}

impl Reader<'_> {
    /// Adds each tensor under its dotted path. Returns the object's own, if it is a tensor.
    fn collect(&mut self, object: Object, name: String) -> Option<Stored> {
        let below = |key: &str| if name.is_empty() { key.to_owned() } else { format!("{name}.{key}") };
        match object {
            Object::Dict(items) => {
                let text = |key: Object| {
                    number(&key).map_or_else(|| key.unicode().unwrap_or_default(), |key| key.to_string())
                };
                // A `ModelOutput` has each field twice: as an item, and as an attribute.
                let items: BTreeMap<_, _> =
                    items.into_iter().map(|(key, value)| (text(key), value)).collect();
                items.into_iter().for_each(|(key, value)| _ = self.collect(value, below(&key)));
            }
            Object::List(items) | Object::Tuple(items) if items.iter().any(|item| number(item).is_none()) => {
                let start = self.entries.len();
                let each = items
                    .into_iter()
                    .enumerate()
                    .map(|(index, item)| self.collect(item, below(&index.to_string())));
                let tensors: Option<Vec<_>> = each.collect::<Vec<_>>().into_iter().collect();
                let kind = |Stored { info, is_int32, .. }: &Stored| {
                    (
                        info.dtype.as_str(),
                        *is_int32,
                        info.layout.dims().len(),
                        info.layout.dims().last().copied(),
                    )
                };
                match tensors.filter(|tensors| tensors.iter().map(kind).collect::<BTreeSet<_>>().len() == 1) {
                    Some(steps) => {
                        self.entries[start..].iter_mut().for_each(|entry| entry.is_part = true);
                        let archive = self.archive.clone();
                        self.entries.push(Entry::stacked(name, move || {
                            steps.iter().map(|step| step.load(&archive)).collect()
                        }));
                    }
                    None => self.refuse_parameter(name),
                }
            }
            Object::None => {}
            leaf => return self.leaf(leaf, name),
        }
        None
    }

    fn leaf(&mut self, mut object: Object, name: String) -> Option<Stored> {
        let numbers: Option<Vec<_>> = match &object {
            Object::List(items) | Object::Tuple(items) => items.iter().map(number).collect(),
            other => number(other).map(|value| vec![value]),
        };
        if let Some(numbers) = numbers {
            if parameter(&name).is_some() || is_nested_parameter(&name) || super::names::is_ids(&name) {
                self.entries.push(Entry::new(name, move || super::spool::of(&numbers)));
            }
            return None;
        }
        let (is_int32, data) = (disguise_int32(&mut object), Path::new(self.folder).join("data"));
        match pickle::guarded(|| object.into_tensor_info(Object::Unicode(name.clone()), &data)) {
            Ok(Some(info)) => {
                let stored = Stored { info, is_int32, is_big_endian: self.is_big_endian };
                let (own, archive) = (stored.clone(), self.archive.clone());
                self.entries.push(Entry::new(name, move || own.load(&archive)));
                return Some(stored);
            }
            Ok(None) => self.refuse_parameter(name),
            Err(error) => self.entries.push(Entry::new(name, move || bail!("{error}; {ADVICE}"))),
        }
        None
    }

    /// A parameter that cannot be read must not pass for one that is not there.
    fn refuse_parameter(&mut self, name: String) {
        if parameter(&name).is_some() {
            self.entries
                .push(Entry::new(name, || bail!("it is neither a tensor nor plain numbers; {ADVICE}")));
        }
    }
}

fn number(object: &Object) -> Option<f32> {
    match *object {
        Object::Int(value) => Some(value as f32),
        Object::Long(value) => Some(value as f32),
        Object::Float(value) => Some(value as f32),
        _ => None,
    }
}

/// candle knows no int32, which is how k is usually kept. It is read as float32, which is as wide.
fn disguise_int32(object: &mut Object) -> bool {
    match object {
        Object::Class { class_name, .. } if class_name == "IntStorage" => {
            *class_name = "FloatStorage".into();
            true
        }
        Object::Tuple(items) => items.iter_mut().any(disguise_int32),
        Object::Reduce { args: inner, .. } | Object::PersistentLoad(inner) => disguise_int32(inner),
        _ => false,
    }
}

impl Stored {
    fn load(&self, archive: &Archive) -> Result<Tensor> {
        let element = match self.info.dtype {
            DType::F32 if self.is_int32 => Element::Int32,
            DType::F32 => Element::F32,
            DType::F64 => Element::F64,
            DType::F16 => Element::F16,
            DType::BF16 => Element::Bf16,
            DType::I64 => Element::Int64,
            DType::U8 => Element::Uint8,
            other => bail!("its type is {other:?}; {ADVICE}"),
        };
        // candle gives this offset in bytes.
        let layout = &self.info.layout;
        let data = archive.member(&self.info.path)?.after(layout.start_offset() as u64);
        let mut tensor = Tensor::new(data, element, layout.dims().to_vec(), Some(layout.stride().to_vec()))?;
        tensor.big_endian = self.is_big_endian;
        Ok(tensor)
    }
}
