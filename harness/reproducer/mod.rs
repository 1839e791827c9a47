//! A failure as a short Python script that needs the engine and NumPy, and not samplegate.
//!
//! An engine writes the script's function `call`. The inputs and the rule that judges its answer are written here.

mod literal;
mod rule;

use anyhow::Result;
use askama::Template;
use evidence::{Abilities, Check, Failure, Function, Options, Rules, Variation};
pub use literal::{array, floats, quoted};
use rule::Rule;

use crate::call::Batch;
use crate::text::printable;
use crate::tree::Tree;

/// What an engine must know to write `call(logits, k, p, temperature, min_p, seeds, n)`.
///
/// That function takes NumPy arrays, and returns one with a row for each of the batch's. Where the batch has padding,
/// `logits` includes it and `VOCAB` is the length without.
#[derive(Clone, Copy)]
pub struct Subject<'s> {
    pub function: Function,
    /// None for a sampler with no routes.
    pub route: Option<&'s str>,
    pub abilities: Abilities,
    /// As the function gets it.
    pub batch: &'s Batch,
    pub options: &'s Options,
    /// The folder of the sampler's files, relative to the script.
    pub sources: &'s str,
}

impl Subject<'_> {
    pub fn draws(&self) -> bool {
        self.function == Function::Sample
    }

    pub fn has_top_k(&self) -> bool {
        self.batch.params.iter().any(|params| (params.top_k as usize) < self.batch.vocab)
    }

    pub fn has_top_p(&self) -> bool {
        self.batch.params.iter().any(|params| params.top_p < 1.0)
    }

    pub fn has_min_p(&self) -> bool {
        self.batch.params.iter().any(|params| params.min_p > 0.0)
    }

    pub fn has_temperature(&self) -> bool {
        self.batch.params.iter().any(|params| params.temperature != 1.0)
    }

    /// The Python that takes the padding off an array of logits.
    pub fn without_padding(&self) -> &'static str {
        if self.batch.padding > 0 { "[:, :VOCAB]" } else { "" }
    }

    /// torch's name for the type of the logits.
    pub fn dtype(&self) -> &'static str {
        self.batch.dtype.name()
    }
}

/// What went wrong, and where.
pub struct Defect<'d> {
    pub sampler: &'d str,
    pub seen_on: String,
    pub failure: &'d Failure,
    pub row: usize,
    pub rules: Rules,
    /// For each row of a call.
    pub draws: usize,
    /// Every row is the same, and the draws of this many calls are judged together.
    pub pooled_calls: Option<usize>,
}

#[derive(Template)]
#[template(path = "reproducer/script.py.j2", escape = "none")]
struct Script<'s> {
    notes: Vec<String>,
    driver: &'s str,
    inputs: String,
    /// The Python for the logits that the filters act on.
    judged_row: String,
    defect: &'s Defect<'s>,
    /// The Python for the rows of each call after the first.
    later_calls: Option<String>,
    /// A call on other logits comes between the first and the later ones.
    has_decoy: bool,
    /// One comes first, since a changed logit may be left over from an earlier call.
    starts_with_decoy: bool,
    rule: Rule,
}

/// The script as `STEM.py`, and `STEM.npy` if the logits are too many to write in it.
///
/// None where a script cannot make the call or judge its answer.
pub fn files(stem: &str, subject: Subject, driver: &str, defect: &Defect) -> Result<Option<Tree>> {
    let (batch, failure) = (subject.batch, defect.failure);
    let later_calls = match failure.variation {
        None | Some(Variation::Threads(_)) => None,
        Some(Variation::Again | Variation::AfterAnotherCall) => Some("[every]".into()),
        Some(Variation::Queued(count)) => Some(format!("[every] * {count}")),
        Some(Variation::RowsReversed) => Some("[every[::-1]]".into()),
        Some(Variation::LastAlone) => Some("[every[-1:]]".into()),
        Some(Variation::InTurn) => Some("[[one] for one in every]".into()),
        Some(Variation::Crowded) => Some(format!("[(every * {0})[:max({0}, len(every))]]", Variation::CROWD)),
        Some(_) => return Ok(None),
    };
    // A request's state is written for the batch in its own order.
    let has_states = (0..batch.rows()).any(|row| batch.edited(row, subject.abilities.conventions).is_some());
    if batch.stride != batch.width() || has_states && later_calls.is_some() {
        return Ok(None);
    }
    let edited = batch.edited_row(defect.row, subject.abilities.conventions);
    let Some(rule) = Rule::of(subject, &edited, defect) else { return Ok(None) };
    let name = stem.rsplit('/').next().unwrap_or(stem);
    let Some((inputs, array)) = literal::inputs(batch, &format!("{name}.npy"))? else { return Ok(None) };

    let observed = failure.observed.lines().last().unwrap_or_default();
    let mut notes = vec![
        format!("Sampler:  {}", defect.sampler),
        format!("Symptom:  {}", failure.symptom),
        format!("Expected: {}", failure.expected),
        format!("Observed: {observed}"),
        format!("Ran on:   {}", defect.seen_on),
    ];
    if matches!(failure.variation, Some(Variation::Threads(_))) {
        notes.push("It showed under another order of threads, which a script cannot force.".into());
    }
    if matches!(failure.check, Check::Bounds | Check::Barrier) {
        notes.push("A card may not report it: run the script under compute-sanitizer.".into());
    }
    let script = Script {
        notes: notes.iter().map(|note| printable(note).replace('\n', " ")).collect(),
        driver: driver.trim_end(),
        inputs,
        judged_row: literal::changed_row(batch.row(defect.row), &edited, subject.without_padding()),
        defect,
        later_calls,
        has_decoy: failure.variation == Some(Variation::AfterAnotherCall),
        starts_with_decoy: matches!(rule, Rule::Values) && subject.batch.padding == 0,
        rule,
    };
    let script = (format!("{stem}.py"), format!("{}\n", script.render()?.trim_end()).into_bytes());
    Ok(Some(array.map(|bytes| (format!("{stem}.npy"), bytes)).into_iter().chain([script]).collect()))
}
