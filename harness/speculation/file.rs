//! A case as a safetensors file, which holds all that is needed to run it again.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use bytemuck::{cast_slice, pod_collect_to_vec};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use samplegate_reference::{Params, Semantics};
use serde::{Deserialize, Serialize};

use super::cases::{MOST_CALL_LOGITS, MOST_STEPS};
use super::request::Proposals;
use super::{Request, Test, Verification};

/// The key of the header in the file's metadata, which is also its version.
const KEY: &str = "samplegate.verification/v2";
/// More than any case has.
const MOST_OUTCOMES: usize = 1 << 20;
const MOST_ROUNDS: usize = 4;

#[derive(Serialize, Deserialize)]
struct Header {
    name: String,
    verifier: String,
    steps: usize,
    rounds: usize,
    semantics: Semantics,
    calls: Vec<usize>,
    /// A string, since many JSON readers would round it.
    seed: String,
    alpha: f64,
    tests: Vec<Test>,
    requests: Vec<Settings>,
}

#[derive(Serialize, Deserialize)]
struct Settings {
    params: Params,
    drafts: usize,
    /// None where the drafts are drawn from the tensor `draft`.
    fixed: Option<Vec<u32>>,
}

/// The rows of each request in a tensor of this shape.
fn rows_of(file: &SafeTensors, name: &str, requests: usize, positions: usize) -> Result<Vec<Vec<Vec<f32>>>> {
    let tensor = file.tensor(name)?;
    let vocab = tensor.shape().last().copied().unwrap_or(0);
    ensure!(
        tensor.dtype() == Dtype::F32 && tensor.shape() == [requests, positions, vocab] && vocab > 0,
        "`{name}` is not float32 [{requests}, {positions}, V]"
    );
    let values: Vec<f32> = pod_collect_to_vec(tensor.data());
    Ok(values
        .chunks(positions * vocab)
        .map(|rows| rows.chunks(vocab).map(<[f32]>::to_vec).collect())
        .collect())
}

impl Verification {
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let (mut target, mut draft, mut requests) = (Vec::<f32>::new(), Vec::<f32>::new(), Vec::new());
        for request in &self.requests {
            target.extend(request.target.iter().flatten());
            let fixed = match &request.proposals {
                Proposals::Fixed(ids) => Some(ids.clone()),
                Proposals::Sampled(rows) => {
                    draft.extend(rows.iter().flatten());
                    None
                }
            };
            requests.push(Settings { params: request.params, drafts: request.drafts, fixed });
        }
        let mut tensors = Vec::new();
        for (name, values) in
            [("target", &target), ("draft", &draft)].into_iter().filter(|one| !one.1.is_empty())
        {
            let shape = vec![requests.len(), values.len() / requests.len() / self.vocab(), self.vocab()];
            tensors.push((name, TensorView::new(Dtype::F32, shape, cast_slice(values))?));
        }
        let header = Header {
            name: self.name.clone(),
            verifier: self.verifier.clone(),
            steps: self.steps,
            rounds: self.rounds,
            semantics: self.semantics,
            calls: self.calls.clone(),
            seed: self.seed.to_string(),
            alpha: self.alpha,
            tests: self.tests.clone(),
            requests,
        };
        let metadata = HashMap::from([(KEY.to_owned(), serde_json::to_string(&header)?)]);
        Ok(safetensors::serialize(tensors, Some(metadata))?)
    }

    /// None if the bytes are not a file of this kind.
    pub fn from_bytes(bytes: &[u8]) -> Result<Option<Self>> {
        let metadata = SafeTensors::read_metadata(bytes).ok().and_then(|(_, file)| file.metadata().clone());
        let Some(header) = metadata.as_ref().and_then(|entries| entries.get(KEY)) else { return Ok(None) };
        let Header { name, verifier, steps, rounds, semantics, calls, seed, alpha, tests, requests } =
            serde_json::from_str(header)?;
        let fits = (1..=MOST_STEPS).contains(&steps)
            && (1..=MOST_ROUNDS).contains(&rounds)
            && calls.iter().all(|size| (1..=MOST_OUTCOMES).contains(size))
            && (1..=MOST_OUTCOMES).contains(&calls.iter().sum())
            && (alpha > 0.0 && alpha < 1.0)
            && tests.starts_with(&[Test::Form, Test::Support])
            && !requests.is_empty();
        ensure!(fits, "its header is damaged");

        let (file, positions) = (SafeTensors::deserialize(bytes)?, rounds * (steps + 1));
        let targets = rows_of(&file, "target", requests.len(), positions)?;
        let (is_sampled, vocab) = (requests[0].fixed.is_none(), targets[0][0].len());
        let drafts =
            is_sampled.then(|| rows_of(&file, "draft", requests.len(), positions - 1)).transpose()?;
        let mut drafts = drafts.into_iter().flatten().filter(|rows| rows[0].len() == vocab);
        let request = |(Settings { params, drafts: count, fixed }, target)| {
            let are_ids = |ids: &Vec<u32>| {
                !is_sampled && ids.len() == positions - 1 && ids.iter().all(|&id| (id as usize) < vocab)
            };
            let proposals = match fixed {
                None => Proposals::Sampled(drafts.next()?),
                fixed => Proposals::Fixed(fixed.filter(are_ids)?),
            };
            (count <= steps).then_some(Request { params, target, proposals, drafts: count })
        };
        let requests = requests.into_iter().zip(targets).map(request).collect::<Option<Vec<_>>>();
        let is_small = |&size: &usize| size == 1 || size * (2 * steps + 1) * vocab <= MOST_CALL_LOGITS;
        let requests = requests.filter(|_| calls.iter().all(is_small)).context("its header is damaged")?;
        for request in &requests {
            request.laws(&semantics)?;
        }
        let seed = seed.parse().context("its seed is not a 64-bit number")?;
        Ok(Some(Self {
            name,
            purpose: "",
            verifier,
            requests,
            steps,
            rounds,
            semantics,
            calls,
            seed,
            alpha,
            tests,
        }))
    }
}
