//! Penalties and constraints: what a request's history and settings do to its logits before the temperature.

use std::collections::BTreeMap;

use crate::Error;

/// One row's history, penalties and constraints. The default changes nothing.
///
/// ```
/// use samplegate_reference::{EditRules, Edits};
///
/// let edits = Edits { output: vec![0, 0, 1], repetition: 2.0, frequency: 0.5, ..Edits::default() };
/// assert_eq!(edits.apply(&[4.0, -4.0, 4.0], &EditRules::default())?.logits, [1.0, -8.5, 4.0]);
/// # Ok::<(), samplegate_reference::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(default, deny_unknown_fields))]
pub struct Edits {
    /// The ids of the prompt.
    pub prompt: Vec<u32>,
    /// The ids that have been generated, oldest first.
    pub output: Vec<u32>,
    /// Divides a seen token's logit if that is positive, and else multiplies it, once however often it was seen.
    /// Above 0, where 1 is off.
    pub repetition: f32,
    /// Is subtracted for each time that a token was seen.
    pub frequency: f32,
    /// Is subtracted once from a token that was seen.
    pub presence: f32,
    /// What is added to the logits of these ids. An id comes at most once.
    pub bias: Vec<(u32, f32)>,
    /// If given, all other ids are banned.
    pub allowed: Option<Vec<u32>>,
    /// The last id of each is banned when the history ends in the ids before it.
    pub bad_words: Vec<Vec<u32>>,
    /// `stop_ids` are banned while the output is shorter than this.
    pub min_tokens: u32,
    /// The ids that end a request.
    pub stop_ids: Vec<u32>,
}

impl Edits {
    /// No history, no penalty and no constraint.
    pub const NONE: Self = Self {
        prompt: Vec::new(),
        output: Vec::new(),
        repetition: 1.0,
        frequency: 0.0,
        presence: 0.0,
        bias: Vec::new(),
        allowed: None,
        bad_words: Vec::new(),
        min_tokens: 0,
        stop_ids: Vec::new(),
    };
}

impl Default for Edits {
    fn default() -> Self {
        Self::NONE
    }
}

/// The ways in which correct samplers differ on [`Edits`]. The default is vLLM's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EditRules {
    /// The order of the arithmetic. A ban holds wherever it comes.
    pub order: EditOrder,
    /// What the repetition penalty sees.
    pub repetition_over: History,
    /// What the frequency and presence penalties see.
    pub frequency_over: History,
    /// What a bad word's first ids are matched against.
    pub bad_words_over: History,
}

impl Default for EditRules {
    fn default() -> Self {
        Self {
            order: EditOrder::default(),
            repetition_over: History::PromptAndOutput,
            frequency_over: History::Output,
            bad_words_over: History::Output,
        }
    }
}

/// A part of a request's tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub enum History {
    /// What has been generated.
    Output,
    /// The prompt, and then that.
    PromptAndOutput,
}

/// One step of the arithmetic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub enum EditStage {
    /// The logit bias.
    Bias,
    /// The repetition penalty.
    Repetition,
    /// The frequency and presence penalties.
    Frequency,
}

/// The order of the three steps, written as a list of them. The default is bias, repetition, frequency. Sums
/// commute, so only their side of the repetition penalty matters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(try_from = "[EditStage; 3]", into = "[EditStage; 3]"))]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct EditOrder {
    /// The bias is added after the repetition penalty.
    pub bias_last: bool,
    /// The frequency and presence penalties come before the repetition penalty.
    pub frequency_first: bool,
}

impl TryFrom<[EditStage; 3]> for EditOrder {
    type Error = &'static str;

    fn try_from(stages: [EditStage; 3]) -> Result<Self, Self::Error> {
        let place = |stage| stages.iter().position(|&s| s == stage).ok_or("each stage must be listed once");
        let repetition = place(EditStage::Repetition)?;
        Ok(Self {
            bias_last: place(EditStage::Bias)? > repetition,
            frequency_first: place(EditStage::Frequency)? < repetition,
        })
    }
}

impl From<EditOrder> for [EditStage; 3] {
    fn from(order: EditOrder) -> Self {
        let mut stages = [EditStage::Bias, EditStage::Repetition, EditStage::Frequency];
        stages.sort_by_key(|stage| match stage {
            EditStage::Bias => 2 * u8::from(order.bias_last),
            EditStage::Repetition => 1,
            EditStage::Frequency => 2 * u8::from(!order.frequency_first),
        });
        stages
    }
}

/// A row after its [`Edits`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Edited {
    /// Each is worked out in f64 and rounded once. A banned token is at -inf.
    pub logits: Vec<f32>,
    /// Each id that arithmetic left finite, ascending, with a bound on the size of every step on its way. Float32
    /// arithmetic rounds at that size, however small the result is.
    pub sizes: Vec<(u32, f32)>,
}

/// What acts on one token.
#[derive(Clone, Copy, Default)]
struct Terms {
    bias: f64,
    is_repeated: bool,
    count: u32,
}

impl Edits {
    /// Applies the penalties and constraints to a row.
    ///
    /// # Errors
    /// Those of [`validate`](Self::validate).
    pub fn apply(&self, logits: &[f32], rules: &EditRules) -> Result<Edited, Error> {
        self.validate(logits.len())?;
        let mut terms = BTreeMap::<u32, Terms>::new();
        for &(id, bias) in &self.bias {
            terms.entry(id).or_default().bias = f64::from(bias);
        }
        for id in self.history(rules.repetition_over).filter(|_| self.repetition != 1.0) {
            terms.entry(id).or_default().is_repeated = true;
        }
        for id in self.history(rules.frequency_over).filter(|_| self.frequency != 0.0 || self.presence != 0.0)
        {
            terms.entry(id).or_default().count += 1;
        }
        let mut edited = Edited { logits: logits.to_vec(), sizes: Vec::new() };
        for (id, terms) in terms {
            let (logit, size) = self.arithmetic(f64::from(logits[id as usize]), terms, rules.order);
            edited.logits[id as usize] = logit as f32;
            edited.sizes.push((id, (size as f32).min(f32::MAX)));
        }
        if let Some(allowed) = &self.allowed {
            let all = std::mem::replace(&mut edited.logits, vec![f32::NEG_INFINITY; logits.len()]);
            allowed.iter().for_each(|&id| edited.logits[id as usize] = all[id as usize]);
        }
        self.banned(rules).for_each(|id| edited.logits[id as usize] = f32::NEG_INFINITY);
        edited.sizes.retain(|&(id, _)| edited.logits[id as usize].is_finite());
        Ok(edited)
    }

    fn arithmetic(&self, mut logit: f64, terms: Terms, order: EditOrder) -> (f64, f64) {
        let factor = if terms.is_repeated { f64::from(self.repetition) } else { 1.0 };
        let frequency = f64::from(self.frequency) * f64::from(terms.count);
        let presence = if terms.count > 0 { f64::from(self.presence) } else { 0.0 };
        let size =
            (logit.abs() + terms.bias.abs() + frequency.abs() + presence.abs()) * factor.max(1.0 / factor);
        for stage in <[EditStage; 3]>::from(order) {
            logit = match stage {
                EditStage::Bias => logit + terms.bias,
                EditStage::Repetition if logit > 0.0 => logit / factor,
                EditStage::Repetition => logit * factor,
                EditStage::Frequency => logit - frequency - presence,
            };
        }
        (logit, size)
    }

    /// The ids that a bad word or the minimum length bans at this step.
    pub fn banned(&self, rules: &EditRules) -> impl Iterator<Item = u32> {
        let history: Vec<u32> = self.history(rules.bad_words_over).collect();
        let words = self.bad_words.iter().filter_map(|word| word.split_last());
        let completing = words.filter(move |(_, start)| history.ends_with(start)).map(|(last, _)| last);
        let is_short = self.output.len() < self.min_tokens as usize;
        completing.chain(self.stop_ids.iter().filter(move |_| is_short)).copied()
    }

    fn history(&self, part: History) -> impl Iterator<Item = u32> {
        let prompt = if part == History::PromptAndOutput { &self.prompt[..] } else { &[] };
        prompt.iter().chain(&self.output).copied()
    }

    /// Checks that every value is in its range, for a row of `vocab` tokens.
    ///
    /// # Errors
    /// Names the first value that is not.
    pub fn validate(&self, vocab: usize) -> Result<(), Error> {
        let mut biased: Vec<u32> = self.bias.iter().map(|&(id, _)| id).collect();
        biased.sort_unstable();
        let lists = [&self.prompt, &self.output, &self.stop_ids, &biased].into_iter();
        let mut ids = lists.chain(&self.allowed).chain(&self.bad_words).flatten();
        let mut terms = self.bias.iter().map(|&(_, bias)| bias).chain([self.frequency, self.presence]);
        if let Some(&id) = ids.find(|&&id| id as usize >= vocab) {
            Err(Error::UnknownId { id, vocab })
        } else if !(self.repetition.is_finite() && self.repetition > 0.0) {
            Err(Error::Repetition(self.repetition))
        } else if let Some(term) = terms.find(|term| !term.is_finite()) {
            Err(Error::Penalty(term))
        } else if let Some(pair) = biased.windows(2).find(|pair| pair[0] == pair[1]) {
            Err(Error::BiasedTwice { id: pair[0] })
        } else if self.bad_words.iter().any(Vec::is_empty) {
            Err(Error::EmptyBadWord)
        } else {
            Ok(())
        }
    }
}
