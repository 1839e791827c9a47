//! What the harness and a worker say to each other, over a socket that is the worker's standard input.
//!
//! A message is a little-endian `u32` length, that many bytes of JSON, and then raw little-endian arrays whose
//! sizes follow from the request:
//!
//! | Request  | Its arrays | Reply | Its arrays |
//! |---|---|---|---|
//! | `open`   | | `ready` | |
//! | `call`   | the batch | `done` | the function's output: f32 `rows × (vocab + padding)`, i64 `rows × draws`, or f64 `rows × (3 + 2 draws)` |
//! | `verify` | the batch | `done` | i64 `requests × (2 steps + 1)` |
//! | `profile` | | `ready`, with what has been compiled since | |
//! | `stage`  | the batch | `staged` | |
//! | `time`   | | `timed` | |
//! | `timed_output` | | `done` | as for `call`, with one draw |
//!
//! The batch is f32 logits `rows × (vocab + padding)`, then one value a row of each of: i32 k, f32 p,
//! f32 temperature, f32 min-p, u64 seed. The header has its dtype and its rows' states.
//! Any request may instead get `fault` or `error`, with no arrays.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};

use bytemuck::Pod;
use evidence::{Cache, Dtype, Function, Options};
use samplegate_reference::Params;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::call::{Batch, Drafts, Fault, RowState, Trace};
use crate::limits;
use crate::sampler::{Device, Profile, Staged};

/// Exit codes for a worker that finds a fault and cannot go on to reply.
pub const EXIT_BOUNDS: i32 = 86;
pub const EXIT_BARRIER: i32 = 87;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum Request {
    Open(Open),
    Call { function: Function, layout: Layout, options: Options, draws: usize },
    Verify { verifier: String, layout: Layout, drafts: Drafts, options: Options },
    Stage { layout: Layout, function: Function },
    Time { cache: Cache },
    TimedOutput,
    Profile,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Open {
    pub engine: String,
    /// The scratch folder that holds the source tree.
    pub root: std::path::PathBuf,
    pub entry: String,
    /// The paths of the source tree.
    pub files: Vec<String>,
    pub device: Device,
    pub python: std::path::PathBuf,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Layout {
    pub rows: usize,
    pub vocab: usize,
    pub padding: usize,
    pub stride: usize,
    pub dtype: Dtype,
    /// By row. A list, since a tagged enum cannot read a map whose keys are numbers.
    pub states: Vec<(usize, RowState)>,
}

impl From<&Batch> for Layout {
    fn from(batch: &Batch) -> Self {
        let Batch { vocab, padding, stride, dtype, .. } = *batch;
        Self {
            rows: batch.rows(),
            vocab,
            padding,
            stride,
            dtype,
            states: batch.states.clone().into_iter().collect(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Reply {
    Ready {
        profile: Box<Profile>,
    },
    /// The worker is compiling. The time limit starts again, and the real reply is still to come.
    Working,
    Done {
        trace: Trace,
    },
    Staged {
        staged: Staged,
    },
    Timed {
        microseconds: f64,
    },
    /// With `restart`, the worker's state is spoiled and it must not be called again.
    Fault {
        fault: Fault,
        trace: Trace,
        restart: bool,
    },
    /// The set-up is at fault, and not the sampler.
    Error {
        message: String,
    },
}

pub fn write_header(to: &mut impl Write, header: &impl Serialize) -> io::Result<()> {
    let json = serde_json::to_vec(header)?;
    to.write_all(&[&(json.len() as u32).to_le_bytes(), &json[..]].concat())
}

pub fn read_header<T: DeserializeOwned>(from: &mut impl Read) -> io::Result<T> {
    let length = read_array::<u32>(from, 1)?[0] as usize;
    if length > limits::REPLY_HEADER_BYTES {
        return Err(io::Error::new(io::ErrorKind::InvalidData, "the message is too long"));
    }
    let json = read_array::<u8>(from, length)?;
    serde_json::from_slice(&json).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
}

fn write_array<T: Pod>(to: &mut impl Write, values: &[T]) -> io::Result<()> {
    to.write_all(bytemuck::cast_slice(values))
}

fn read_array<T: Pod>(from: &mut impl Read, length: usize) -> io::Result<Vec<T>> {
    let mut values = bytemuck::zeroed_vec(length);
    from.read_exact(bytemuck::cast_slice_mut(&mut values))?;
    Ok(values)
}

pub fn write_batch(to: &mut impl Write, batch: &Batch) -> io::Result<()> {
    let column = |field: fn(&Params) -> u32| batch.params.iter().map(field);
    let params: Vec<u32> = column(|p| p.top_k)
        .chain(column(|p| p.top_p.to_bits()))
        .chain(column(|p| p.temperature.to_bits()))
        .chain(column(|p| p.min_p.to_bits()))
        .collect();
    write_array(to, &batch.logits)?;
    write_array(to, &params)?;
    write_array(to, &batch.seeds)
}

pub fn read_batch(from: &mut impl Read, layout: Layout) -> io::Result<Batch> {
    let Layout { rows, vocab, padding, stride, dtype, states } = layout;
    let logits = read_array(from, rows * (vocab + padding))?;
    let top_k = read_array::<u32>(from, rows)?;
    let floats = read_array::<f32>(from, 3 * rows)?;
    let params = (0..rows).map(|row| Params {
        top_k: top_k[row],
        top_p: floats[row],
        temperature: floats[rows + row],
        min_p: floats[2 * rows + row],
    });
    let (seeds, states) = (read_array(from, rows)?, BTreeMap::from_iter(states));
    Ok(Batch { vocab, padding, stride, logits, params: params.collect(), seeds, dtype, states })
}
