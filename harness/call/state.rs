//! What a call may carry besides float32 logits and filters: a narrower type, and the state of each row's request.

use std::borrow::Cow;

use evidence::{Abilities, Conventions, Dtype, Feature, Features, Function};
use half::{bf16, f16};
use samplegate_reference::{Edited, Edits};
use serde::{Deserialize, Serialize};

use super::Batch;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RowState {
    pub edits: Edits,
    /// The request has no seed, so its draws may differ from call to call, and must.
    pub unseeded: bool,
    /// The place of the row's first draw in its seed's stream.
    pub position: u64,
}

static FRESH: RowState = RowState { edits: Edits::NONE, unseeded: false, position: 0 };

impl RowState {
    pub fn features(&self) -> Features {
        let edits = &self.edits;
        let used = [
            (Feature::Repetition, edits.repetition != 1.0),
            (Feature::Frequency, edits.frequency != 0.0),
            (Feature::Presence, edits.presence != 0.0),
            (Feature::Bias, !edits.bias.is_empty()),
            (Feature::Allowed, edits.allowed.is_some()),
            (Feature::BadWords, !edits.bad_words.is_empty()),
            (Feature::MinTokens, edits.min_tokens > 0),
            (Feature::Unseeded, self.unseeded),
            (Feature::Positions, self.position > 0),
        ];
        used.into_iter()
            .filter_map(|(feature, is_used)| is_used.then_some(feature))
            .collect::<Vec<_>>()
            .into()
    }

    /// With every other penalty and constraint off.
    pub fn limited_to(mut self, taken: Features) -> Self {
        let (edits, lacks) = (&mut self.edits, |feature| !taken.has(feature));
        for (feature, penalty, off) in [
            (Feature::Repetition, &mut edits.repetition, 1.0),
            (Feature::Frequency, &mut edits.frequency, 0.0),
            (Feature::Presence, &mut edits.presence, 0.0),
        ] {
            *penalty = if lacks(feature) { off } else { *penalty };
        }
        edits.bias.retain(|_| taken.has(Feature::Bias));
        edits.allowed.take_if(|_| lacks(Feature::Allowed));
        edits.bad_words.retain(|_| taken.has(Feature::BadWords));
        edits.min_tokens *= u32::from(taken.has(Feature::MinTokens));
        self
    }

    /// The same request on a row that keeps only these ids, which ascend and are numbered afresh.
    pub fn on_tokens(&self, ids: &[usize]) -> Self {
        let renumbered = |id: &u32| ids.binary_search(&(*id as usize)).ok().map(|place| place as u32);
        let (old, kept) = (&self.edits, |list: &Vec<u32>| list.iter().filter_map(renumbered).collect());
        let edits = Edits {
            prompt: kept(&old.prompt),
            output: kept(&old.output),
            bias: old.bias.iter().filter_map(|(id, bias)| Some((renumbered(id)?, *bias))).collect(),
            allowed: old.allowed.as_ref().map(kept),
            bad_words: old
                .bad_words
                .iter()
                .filter_map(|word| word.iter().map(renumbered).collect())
                .collect(),
            stop_ids: kept(&old.stop_ids),
            ..*old
        };
        Self { edits, ..*self }
    }
}

/// The nearest value of this type.
pub fn rounded(logit: f32, dtype: Dtype) -> f32 {
    match dtype {
        Dtype::Float32 => logit,
        Dtype::Bfloat16 => bf16::from_f32(logit).to_f32(),
        Dtype::Float16 => f16::from_f32(logit).to_f32(),
    }
}

impl Batch {
    pub fn state(&self, row: usize) -> &RowState {
        self.states.get(&row).unwrap_or(&FRESH)
    }

    pub fn state_mut(&mut self, row: usize) -> &mut RowState {
        self.states.entry(row).or_default()
    }

    /// Rounds the rows that it holds to this type, in which a sampler that declares it gets them.
    pub fn set_dtype(&mut self, dtype: Dtype) {
        self.dtype = dtype;
        if dtype != Dtype::Float32 {
            let (width, vocab) = (self.width(), self.vocab);
            let logits = self.logits.chunks_mut(width).flat_map(|row| &mut row[..vocab]);
            logits.for_each(|logit| *logit = rounded(*logit, dtype));
        }
    }

    /// The optional inputs that it uses.
    pub fn features(&self) -> Features {
        self.states.values().fold(self.dtype.features(), |all, state| all | state.features())
    }

    /// None for a row with no penalty and no constraint.
    pub fn edited(&self, row: usize, conventions: Conventions) -> Option<Edited> {
        let state = self.states.get(&row).filter(|state| !(state.features() & Features::EDITS).is_empty())?;
        Some(state.edits.apply(self.row(row), &conventions.edit_rules()).expect("a batch's edits are valid"))
    }

    /// The logits that the temperature and the filters act on.
    pub fn edited_row(&self, row: usize, conventions: Conventions) -> Cow<'_, [f32]> {
        self.edited(row, conventions).map_or(Cow::Borrowed(self.row(row)), |edited| Cow::Owned(edited.logits))
    }

    /// The batch as this function can take it. The harness does first what the function leaves to its caller.
    pub fn fitted(&self, abilities: Abilities, function: Function) -> Cow<'_, Self> {
        let mut sent = Cow::Borrowed(self);
        if !abilities.takes(function).covers(self.features()) {
            sent.to_mut().reduce_to(abilities.takes(function), abilities.conventions);
        }
        if !abilities.takes_temperature(function)
            && self.params.iter().any(|params| params.temperature != 1.0)
        {
            sent.to_mut().apply_temperature();
            if self.params.iter().any(|params| ![0.0, 1.0].contains(&params.temperature)) {
                sent.to_mut().dtype = Dtype::Float32;
            }
        }
        sent
    }

    /// Does away with every other feature. Penalties do not commute, so they are applied together or not at all.
    pub fn reduce_to(&mut self, taken: Features, conventions: Conventions) {
        if !taken.covers(self.features() & Features::EDITS) {
            for row in self.states.keys().copied().collect::<Vec<_>>() {
                let (logits, start) = (self.edited_row(row, conventions).into_owned(), row * self.width());
                self.logits[start..][..logits.len()].copy_from_slice(&logits);
                self.state_mut(row).edits = Edits::NONE;
            }
            // As in a server, the result of any arithmetic is float32.
            self.dtype = Dtype::Float32;
        }
        if !taken.covers(self.dtype.features()) {
            self.dtype = Dtype::Float32;
        }
        for state in self.states.values_mut() {
            state.unseeded &= taken.has(Feature::Unseeded);
            state.position *= u64::from(taken.has(Feature::Positions));
        }
        self.states.retain(|_, state| *state != FRESH);
    }
}
