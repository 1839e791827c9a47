//! `torch.save` files, through candle's reader of pickles, which runs no code.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use candle_core::DType;
use candle_core::pickle::{Object, Stack};

use super::Entry;
use super::archive::Archive;
use super::tensor::{Element, Tensor};
use crate::limits;

pub const ADVICE: &str =
    "save it again with `safetensors.torch.save_file({\"logits\": logits.float().contiguous()}, FILE)`";

pub fn entries(archive: &Archive, folder: &str) -> Result<Vec<Entry>> {
    let read = || {
        let member = archive.member(&format!("{folder}/data.pkl"))?;
        ensure!(member.bytes <= limits::HEADER_BYTES as u64, "its pickle is too large");
        let pickle = member.head(member.bytes as usize)?;
        screen(&pickle)?;
        let mut entries = Vec::new();
        collect(
            guarded(|| {
                let mut stack = Stack::empty();
                stack.read_loop(&mut &pickle[..]).and_then(|()| stack.finalize())
            })?,
            String::new(),
            &mut |name, object| entries.extend(entry(archive, folder, name, object)),
        );
        ensure!(!entries.is_empty(), "it holds no plain tensor");
        Ok(entries)
    };
    read().map_err(|error: anyhow::Error| anyhow!("{error:#}; {ADVICE}"))
}

/// candle panics on some damaged pickles.
fn guarded<T>(read: impl FnOnce() -> candle_core::Result<T>) -> Result<T> {
    let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(read))
        .map_err(|_| anyhow!("its pickle is damaged"))?;
    result.map_err(|error| anyhow!("{}", error.to_string().lines().next().unwrap_or_default()))
}

/// Refuses what would make candle allocate without bound: it trusts lengths, and copies what a pickle shares.
fn screen(mut pickle: &[u8]) -> Result<()> {
    // The length of the string or name in each slot of the memo, and of the one on top of the stack.
    let (mut simple, mut top) = (HashMap::new(), None);
    let (whole, mut shared, mut built, mut copied) = (pickle.len(), 0, 0, 0);
    ensure!(!matches!(pickle, [0x80, 4 | 5, ..]), "its pickle's protocol is over 3");
    while let Some((&code, rest)) = pickle.split_first() {
        let line_end =
            |from: usize| Some(from + rest.get(from..)?.iter().position(|&byte| byte == b'\n')? + 1);
        let length = match code {
            0x80 | b'K' | b'q' | b'h' => Some(1),
            b'M' => Some(2),
            b'J' | b'r' | b'j' => Some(4),
            b'G' => Some(8),
            0x8a => rest.first().filter(|&&bytes| bytes <= 8).map(|&bytes| 1 + usize::from(bytes)),
            b'X' => rest.first_chunk().map(|&length| 4 + u32::from_le_bytes(length) as usize),
            b'c' => line_end(0).and_then(line_end),
            _ => Some(0),
        };
        let (argument, rest) = length
            .and_then(|length| rest.split_at_checked(length))
            .context("its pickle is damaged, or holds an integer of over 64 bits")?;
        let slot = argument.iter().rev().fold(0_u64, |slot, &byte| slot << 8 | u64::from(byte));
        match code {
            b'q' | b'r' => {
                // A pickler stores an object once, right after it makes it.
                built += usize::from(top.is_none());
                simple.insert(slot, top);
            }
            b'h' | b'j' => match simple.get(&slot).copied().flatten() {
                Some(length) => copied += length,
                None => shared += 1,
            },
            _ => built += usize::from(argument.is_empty()),
        }
        // Each object that is stored or shared is copied whole, with all that was copied into it.
        let at_most = (whole + copied).saturating_mul(1 + shared);
        ensure!(
            shared <= 8 && built <= 3000 && at_most <= limits::HEADER_BYTES,
            "its pickle holds too many objects"
        );
        (pickle, top) = (rest, matches!(code, b'X' | b'c').then_some(argument.len()));
    }
    Ok(())
}

/// Visits each leaf under its dotted path.
fn collect(object: Object, name: String, found: &mut impl FnMut(String, Object)) {
    let below = |key: &str| if name.is_empty() { key.to_owned() } else { format!("{name}.{key}") };
    match object {
        Object::Dict(items) => {
            for (key, value) in items {
                let key =
                    number(&key).map_or_else(|| key.unicode().unwrap_or_default(), |key| key.to_string());
                collect(value, below(&key), found);
            }
        }
        Object::List(items) | Object::Tuple(items) if items.iter().any(|item| number(item).is_none()) => {
            for (index, item) in items.into_iter().enumerate() {
                collect(item, below(&index.to_string()), found);
            }
        }
        leaf => found(name, leaf),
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

fn entry(archive: &Archive, folder: &str, name: String, mut object: Object) -> Option<Entry> {
    let numbers = match &object {
        Object::List(items) | Object::Tuple(items) => items.iter().map(number).collect(),
        other => number(other).map(|value| vec![value]),
    };
    if let Some(numbers) = numbers {
        return super::parameter(&name).map(|_| Entry::new(name, move || super::spool::of(&numbers)));
    }
    let is_int32 = disguise_int32(&mut object);
    let data = Path::new(folder).join("data");
    let is_none = object == Object::None;
    let info = guarded(|| object.into_tensor_info(Object::Unicode(name.clone()), &data)).transpose();
    // A parameter that cannot be read must not pass for one that is not there.
    let info = info.or_else(|| {
        super::parameter(&name)
            .filter(|_| !is_none)
            .map(|_| Err(anyhow!("it is neither a tensor nor plain numbers")))
    })?;
    let archive = archive.clone();
    Some(Entry::new(name, move || {
        let info = info.map_err(|error| anyhow!("{error}; {ADVICE}"))?;
        let element = match info.dtype {
            DType::F32 if is_int32 => Element::Int32,
            DType::F32 => Element::F32,
            DType::F64 => Element::F64,
            DType::F16 => Element::F16,
            DType::BF16 => Element::Bf16,
            DType::I64 => Element::Int64,
            DType::U8 => Element::Uint8,
            other => bail!("its type is {other:?}; {ADVICE}"),
        };
        // candle gives this offset in bytes.
        let data = archive.member(&info.path)?.after(info.layout.start_offset() as u64);
        Tensor::new(data, element, info.layout.dims().to_vec(), Some(info.layout.stride().to_vec()))
    }))
}
