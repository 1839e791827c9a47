//! A failing call as a file, and the tokens around its cut.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bytemuck::{cast_slice, pod_collect_to_vec};
use evidence::{Conventions, CutToken, Recipe, Rules, Variation};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use samplegate_reference::{Params, cut};
use serde::{Deserialize, Serialize};

use crate::call::{Batch, RowState};
use crate::cases::aim;
use crate::limits;
use crate::logits::Logits;
use crate::tree::read_limited;

/// The key of the header in the file's metadata, which is also its version.
const KEY: &str = "samplegate.example/v2";
/// Its header lacks only what has a default.
const KEY_OF_VERSION_1: &str = "samplegate.example/v1";

/// More than any case has.
const MOST_LOGITS: usize = 1 << 27;

pub struct Saved {
    pub batch: Batch,
    /// The row that fails.
    pub row: usize,
    pub recipe: Recipe,
    pub rules: Rules,
}

#[derive(Serialize, Deserialize)]
struct Header {
    row: usize,
    padding: usize,
    stride: usize,
    recipe: Recipe,
    rules: Rules,
    /// Where equal rows are stored once: the stored row of each slot of the batch.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    slots: Vec<usize>,
    /// The type that the sampler got the logits in. They are stored as float32.
    #[serde(default)]
    dtype: evidence::Dtype,
    /// By slot.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    states: BTreeMap<usize, RowState>,
}

impl Saved {
    pub fn with(&self, batch: Batch, row: usize) -> Self {
        Self { batch, row, recipe: self.recipe.clone(), rules: self.rules }
    }

    /// A safetensors file that `--logits` and other tools read too. If the batch has over `most` logits, equal rows
    /// are stored once. None if that still leaves too many.
    pub fn to_bytes(&self, most: usize) -> Result<Option<Vec<u8>>> {
        let (whole, mut stored, mut slots) = (&self.batch, Vec::new(), Vec::new());
        let bits = |row: usize| (cast_slice::<f32, u32>(whole.row(row)), whole.params[row]);
        let is_large = whole.rows() * whole.vocab > most;
        for row in 0..whole.rows() {
            let twin = stored.iter().position(|&other| is_large && bits(other) == bits(row));
            slots.extend(is_large.then_some(twin.unwrap_or(stored.len())));
            stored.extend(twin.is_none().then_some(row));
            if stored.len() * whole.vocab > most {
                return Ok(None);
            }
        }
        let batch = &whole.select(stored);
        let logits: Vec<f32> = (0..batch.rows()).flat_map(|row| batch.row(row)).copied().collect();
        let column = |field: fn(&Params) -> u32| batch.params.iter().map(field).collect::<Vec<_>>();
        let columns = [
            ("k", Dtype::I32, column(|params| params.top_k)),
            ("p", Dtype::F32, column(|params| params.top_p.to_bits())),
            ("temperature", Dtype::F32, column(|params| params.temperature.to_bits())),
            ("min_p", Dtype::F32, column(|params| params.min_p.to_bits())),
        ];
        let mut tensors = vec![
            ("logits", TensorView::new(Dtype::F32, vec![batch.rows(), batch.vocab], cast_slice(&logits))?),
            ("seeds", TensorView::new(Dtype::U64, vec![whole.rows()], cast_slice(&whole.seeds))?),
        ];
        for (name, dtype, values) in &columns {
            tensors.push((name, TensorView::new(*dtype, vec![batch.rows()], cast_slice(values))?));
        }
        let header = Header {
            row: self.row,
            padding: batch.padding,
            stride: batch.stride,
            recipe: self.recipe.clone(),
            rules: self.rules,
            slots,
            dtype: whole.dtype,
            states: whole.states.clone(),
        };
        Ok(Some(safetensors::serialize(
            tensors,
            Some(HashMap::from([(KEY.to_owned(), serde_json::to_string(&header)?)])),
        )?))
    }

    pub fn read(path: &Path) -> Result<Self> {
        let (logits, bytes) =
            (Logits::open(path, Some("logits"))?, read_limited(path, limits::SOURCE_BYTES)?);
        let parse = || -> Result<Self> {
            let metadata = SafeTensors::read_metadata(&bytes)?.1;
            for key in metadata.metadata().iter().flat_map(HashMap::keys) {
                evidence::ensure_known("it", key)?;
            }
            let header = metadata
                .metadata()
                .as_ref()
                .and_then(|entries| entries.get(KEY).or(entries.get(KEY_OF_VERSION_1)))
                .context("it has no example's header")?;
            let Header { row, padding, stride, recipe, rules, mut slots, dtype, states } =
                serde_json::from_str(header)?;
            if slots.is_empty() {
                slots.extend(0..logits.rows);
            }
            let seeds: Vec<u64> =
                pod_collect_to_vec(SafeTensors::deserialize(&bytes)?.tensor("seeds")?.data());
            let queues_too_many =
                recipe.variations.iter().any(|way| matches!(way, Variation::Queued(10_001..)));
            let fits = padding <= 4096
                && stride < 1 << 31
                && recipe.draws <= 4096
                && recipe.options.queued == 0
                && states.iter().all(|(&slot, state)| slot < slots.len() && state.position < 1 << 48)
                && !queues_too_many
                && slots.iter().all(|&slot| slot < logits.rows)
                && slots.len() * (logits.vocab + padding) <= MOST_LOGITS;
            ensure!(
                fits && row < slots.len() && seeds.len() == slots.len() && stride >= logits.vocab + padding,
                "its header is damaged"
            );
            states.values().try_for_each(|state| state.edits.validate(logits.vocab))?;
            let mut batch = Batch { stride, states, ..Batch::new(logits.vocab, padding) };
            let values = logits.read(0..logits.rows)?;
            for (slot, seed) in slots.into_iter().zip(seeds) {
                batch.push(
                    &values[slot * logits.vocab..][..logits.vocab],
                    logits.params(slot, Params::OFF),
                    seed,
                );
            }
            batch.set_dtype(dtype);
            Ok(Self { batch, row, recipe, rules })
        };
        parse().with_context(|| format!("cannot use {} as an example from a bundle", path.display()))
    }
}

/// The best token, those on each side of the expected cut, and those around the first and last disagreement.
pub fn tokens_around_cut(
    saved: &Saved,
    conventions: Conventions,
    observed: Option<&[bool]>,
) -> Vec<CutToken> {
    let edited = saved.batch.edited_row(saved.row, conventions);
    let (row, params, semantics) = (&*edited, saved.batch.params[saved.row], saved.rules.semantics);
    let Ok(exact) = cut(row, &params, &semantics) else { return Vec::new() };
    let mut ids: Vec<_> = (0..row.len()).collect();
    ids.sort_by(|&a, &b| (row[b] + 0.0).total_cmp(&(row[a] + 0.0)));
    let expected = |rank: usize| exact.keeps(ids[rank], row[ids[rank]]);
    let mut disagreements =
        (0..row.len()).filter(|&rank| observed.is_some_and(|kept| kept[ids[rank]] != expected(rank)));
    let centres = [Some(exact.kept()), disagreements.next(), disagreements.next_back()];
    let near =
        centres.into_iter().flatten().flat_map(|centre| centre.saturating_sub(3)..row.len().min(centre + 3));
    let shares = aim::shares(row, params, semantics);
    let token = |rank: usize| CutToken {
        rank: rank + 1,
        id: ids[rank],
        logit: Some(row[ids[rank]]).filter(|logit| logit.is_finite()),
        probability: shares.get(rank).copied().unwrap_or(0.0),
        cumulative: shares.iter().take(rank + 1).sum(),
        expected: expected(rank),
        observed: observed.map(|kept| kept[ids[rank]]),
    };
    near.chain([0]).collect::<BTreeSet<_>>().into_iter().map(token).collect()
}
