//! A serving profile from a model's config.json and generation_config.json.

use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::serving;
use crate::limits;
use crate::text::decode;
use crate::tree::read_limited;

/// Where config.json keeps the language model's keys. A multimodal model nests them.
const TEXT_CONFIGS: [&str; 5] =
    ["/text_config", "/llm_config", "/language_config", "/thinker_config/text_config", ""];

/// Each key, an example of its value, and what it means.
const KEYS: [(&str, &str, &str); 11] = [
    ("temperature", "[0.0, 0.7]", "a number or a list; the lists are used in every combination"),
    ("top_k", "20", "0 is off"),
    ("top_p", "0.95", "1 is off"),
    ("min_p", "0.05", "0 is off"),
    ("vocab", "151936", "the width of the logits"),
    ("dtype", "\"bfloat16\"", "the type of the logits"),
    ("max_batch", "128", "the most requests in one step"),
    ("grammar", "true", "some requests have structured output or tool calls"),
    ("seeded", "true", "some requests give a seed"),
    ("penalties", "true", "some have a repetition, frequency or presence penalty"),
    ("speculative_tokens", "3", "draft tokens for each step"),
];

/// The lines of a profile. Keys that `model` does not settle are comments.
///
/// `model` is the model's folder, or one of the two files in it.
pub fn profile_text(model: Option<&Path>) -> Result<String> {
    let found = model.map(values).transpose()?.unwrap_or_default();
    let mut text = String::new();
    for (key, example, meaning) in KEYS {
        let line = match found.iter().find(|(name, _)| *name == key) {
            Some((_, value)) => format!("{key} = {value}"),
            None => format!("# {key} = {example}"),
        };
        writeln!(text, "{line:31} # {meaning}")?;
    }
    if let Some(model) = model {
        serving::parse(text.as_bytes())
            .with_context(|| format!("cannot make a profile from {}", model.display()))?;
    }
    Ok(text)
}

fn values(model: &Path) -> Result<Vec<(&'static str, Value)>> {
    const NAMES: [&str; 2] = ["config.json", "generation_config.json"];
    let is_named = NAMES.iter().any(|name| model.ends_with(name));
    ensure!(
        model.is_dir() || is_named && model.is_file(),
        "--model takes a folder on this machine that holds config.json, and {} is not one",
        model.display()
    );
    let folder = if model.is_dir() { model } else { model.parent().unwrap_or(Path::new("")) };
    let [config, generation] = NAMES.map(|name| read(&folder.join(name)));
    let (config, generation) = (config?, generation?);
    ensure!(
        !config.is_null() || !generation.is_null(),
        "{} has neither config.json nor generation_config.json",
        folder.display()
    );
    let configured = |keys: [&str; 2]| {
        let mut places = TEXT_CONFIGS.iter().filter_map(|pointer| config.pointer(pointer));
        places.find_map(|place| keys.iter().map(|key| &place[key]).find(|value| !value.is_null())).cloned()
    };
    // Older models keep their defaults for generation in config.json.
    let defaults = if generation.is_null() { &config } else { &generation };
    let is_set = |key: &str, off: f64| defaults[key].as_f64().is_some_and(|value| value != off);
    let temperature = match &defaults["temperature"] {
        // transformers then decodes greedily, and vLLM samples all the same.
        given if defaults["do_sample"] == false && *given != 0.0 => {
            Value::from_iter([0.0.into(), if given.is_null() { 1.0.into() } else { given.clone() }])
        }
        given => given.clone(),
    };
    let has_penalties = is_set("repetition_penalty", 1.0)
        || is_set("frequency_penalty", 0.0)
        || is_set("presence_penalty", 0.0);
    let mut values = vec![("temperature", temperature)];
    values.extend(["top_k", "top_p", "min_p"].map(|key| (key, defaults[key].clone())));
    values.extend(configured(["padded_vocab_size", "vocab_size"]).map(|vocab| ("vocab", vocab)));
    values.extend(configured(["dtype", "torch_dtype"]).map(|dtype| ("dtype", dtype)));
    values.extend(has_penalties.then_some(("penalties", true.into())));
    values.retain(|(_, value)| !value.is_null());
    Ok(values)
}

/// Null for a file that is not there.
fn read(path: &Path) -> Result<Value> {
    if path.symlink_metadata().is_err() {
        return Ok(Value::Null);
    }
    let bytes = read_limited(path, limits::SOURCE_BYTES)?;
    // Python's json module writes these words, which JSON lacks.
    let text = ["-Infinity", "Infinity", "NaN"]
        .into_iter()
        .fold(decode(&bytes).into_owned(), |text, word| text.replace(word, "null"));
    let keys: serde_json::Map<_, _> =
        serde_json::from_str(&text).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(keys.into())
}
